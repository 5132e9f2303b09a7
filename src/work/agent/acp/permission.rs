//! Answering an agent's requests for permission from `access` and `allow`.

use std::path::{Component, Path, PathBuf};

use agent_client_protocol::v1::schema::{ToolCallContent, ToolCallUpdateFields, ToolKind};

use crate::model::agent::Access;
use crate::model::tool::ToolName;
use crate::work::agent::allow::{Common, Denial};

pub struct Permissions {
    pub access: Access,
    pub allow: Vec<ToolName>,
    /// Where `access = "edit"` may write. A relative path is from the first.
    pub folders: Vec<PathBuf>,
}

impl Permissions {
    /// `call` is the same in words.
    pub fn refusal(&self, tool: &ToolCallUpdateFields, call: String) -> Option<Denial> {
        let common = |kind, name: &str| {
            let is_it = |entry: &ToolName| matches!(entry, ToolName::Own(own) if Common::of(own) == Some(kind));
            (self.access == Access::Read && !self.allow.iter().any(is_it)).then(|| Denial::of(name, call.clone()))
        };
        let name = tool.name.as_deref().or(tool.title.as_deref()).unwrap_or_default();
        match tool.kind.unwrap_or_default() {
            _ if self.access == Access::Full => None,
            ToolKind::Read | ToolKind::Search | ToolKind::Think => None,
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => (self.access == Access::Read
                || !paths(tool).all(|path| self.is_inside(path)))
            .then_some(Denial::Access(call)),
            // Its title is the model's own text, so no name in it counts.
            ToolKind::Execute => common(Common::Shell, "Bash"),
            ToolKind::Fetch => common(Common::Fetch, "WebFetch").and(common(Common::Search, "WebFetch")),
            // Another mode may ask no more.
            ToolKind::SwitchMode => (self.access == Access::Read).then_some(Denial::Access(call)),
            _ if self.allow.iter().any(|entry| names(entry, &words(name))) => None,
            _ => Some(Denial::of(&entry_for(name), call)),
        }
    }

    fn is_inside(&self, path: &Path) -> bool {
        let path = self.folders.first().map_or(path.to_owned(), |dir| dir.join(path));
        // A file that is yet to be made is where its nearest folder really is.
        let real = path.ancestors().find_map(|it| Some((it.canonicalize().ok()?, path.strip_prefix(it).ok()?)));
        let real = real.filter(|(_, rest)| !rest.components().any(|part| part == Component::ParentDir));
        real.is_some_and(|(real, _)| {
            self.folders.iter().flat_map(|it| it.canonicalize()).any(|it| real.starts_with(it))
        })
    }
}

fn paths(tool: &ToolCallUpdateFields) -> impl Iterator<Item = &Path> {
    let diffs = tool
        .content
        .iter()
        .flatten()
        .filter_map(|it| if let ToolCallContent::Diff(diff) = it { Some(&*diff.path) } else { None });
    tool.locations.iter().flatten().map(|it| &*it.path).chain(diffs)
}

/// Each agent joins a server's name to its tool's in a way of its own.
fn words(name: &str) -> String {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("_").to_lowercase()
}

fn names(entry: &ToolName, name: &str) -> bool {
    let (server, tool) = match entry {
        ToolName::Own(own) => return words(own) == name,
        ToolName::Mcp { server, tool } => (words(server), tool.as_deref().map(words)),
    };
    let after = name.strip_prefix("mcp_").unwrap_or(name).strip_prefix(&format!("{server}_"));
    let before = name.strip_suffix(&format!("_{server}_mcp_server"));
    after.into_iter().chain(before).any(|own| tool.as_ref().is_none_or(|tool| tool == own))
}

/// What would allow it.
fn entry_for(name: &str) -> String {
    match name.strip_suffix(" MCP Server)").and_then(|rest| rest.rsplit_once(" (")) {
        Some((tool, server)) => format!("mcp__{server}__{tool}"),
        None if name.parse::<ToolName>().is_ok() && !name.contains('(') => name.to_owned(),
        None => words(name),
    }
}
