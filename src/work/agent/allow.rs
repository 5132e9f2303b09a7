//! What `allow` means to each agent, and what to say when a tool is denied.

use std::collections::BTreeSet;
use std::path::Path;

use super::route::Variables;
use crate::model::agent::{Access, AgentKind, Profile};
use crate::model::tool::{DENIED, Denied, ToolName, allow_line, is_same_server};

/// The tools that most agents have, whatever each calls them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Common {
    Shell,
    Search,
    Fetch,
    /// `access` alone decides these.
    Writing,
}

impl Common {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "Bash" | "bash" | "run_shell_command" => Self::Shell,
            "WebSearch" | "websearch" | "web_search" | "web__run" | "google_web_search" => Self::Search,
            "WebFetch" | "webfetch" | "web_fetch" => Self::Fetch,
            "Edit" | "Write" | "NotebookEdit" | "EnterWorktree" | "edit" | "write" | "apply_patch" | "replace"
            | "write_file" | "edit_file" | "enter_plan_mode" | "exit_plan_mode" => Self::Writing,
            _ => return None,
        })
    }
}

/// An entry's name for an agent that calls the common tools so. `None` for what `allow` cannot give it.
pub fn own_name<'a>(name: &'a str, [shell, search, fetch]: [&'a str; 3]) -> Option<&'a str> {
    match Common::of(name) {
        Some(Common::Shell) => Some(shell),
        Some(Common::Search) => Some(search),
        Some(Common::Fetch) => Some(fetch),
        Some(Common::Writing) => None,
        // A rule in brackets is Claude Code's.
        None => Some(name).filter(|name| !name.contains('(')),
    }
}

/// The server's name as the agent's settings spell it.
pub fn spelled<'a>(server: &str, servers: &'a [String]) -> Option<&'a String> {
    servers.iter().find(|known| is_same_server(known, server))
}

/// The servers that `allowed` names and the agent does not have.
pub fn lacking(allowed: &[ToolName], servers: &[String]) -> Vec<Denial> {
    let named: BTreeSet<_> = allowed.iter().filter_map(ToolName::server).collect();
    named.into_iter().filter(|it| spelled(it, servers).is_none()).map(|it| Denial::Server(it.to_owned())).collect()
}

/// Why `allow` cannot give an agent this entry.
fn cannot_allow(kind: AgentKind, entry: &ToolName, access: Access, servers: &[String]) -> Option<String> {
    match entry {
        _ if kind == AgentKind::Command => Some("a `command` agent is only told, in LOOPD_ALLOW".to_owned()),
        _ if kind.is_built_in() => Some(format!("the `{kind}` agent has no MCP, and `access` decides its own tools")),
        ToolName::Mcp { server, .. } => (super::of(kind).facts().lists_its_servers
            && spelled(server, servers).is_none())
        .then(|| format!("`{kind}` has no MCP server of that name; `{kind} mcp add` adds one")),
        ToolName::Own(name) if Common::of(name) == Some(Common::Writing) => {
            (access == Access::Read).then(|| "`access` decides what may be written".to_owned())
        }
        ToolName::Own(name) => super::of(kind).cannot_allow(name).map(str::to_owned),
    }
}

/// Where `allow` cannot do what it says, and where the work seems to need what it leaves out.
pub fn doubts(profile: &Profile, access: Access, work: &str, variables: Variables<'_>, dir: &Path) -> Vec<String> {
    let (agent, kind) = (super::of(profile.kind), profile.kind);
    let servers = agent.mcp_servers(variables, dir);
    let why_not = |entry| cannot_allow(kind, entry, access, &servers);
    let idle = profile.allow.iter().filter_map(|it| Some(format!("`allow` cannot give it {it}: {}", why_not(it)?)));

    let words = work.to_lowercase();
    let is_mentioned = |server: &str| {
        words.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|word| word == server.to_lowercase())
    };
    let is_open = |server: &str| access == Access::Full || agent.opens_server(server, access, variables, dir);
    let is_allowed =
        |server: &str| profile.allow.iter().filter_map(ToolName::server).any(|it| is_same_server(it, server));
    let needed = BTreeSet::from_iter(&servers)
        .into_iter()
        .filter(|server| is_mentioned(server) && !is_allowed(server) && !is_open(server));
    let lacking = needed.map(|server| {
        let entry = ToolName::Mcp { server: server.clone(), tool: None };
        let line = allow_line(profile.allow.iter().chain([&entry]));
        format!("its work names the MCP server `{server}`, whose tools may be denied; to allow them, add {line}")
    });
    idle.chain(lacking).collect()
}

/// One thing that an agent could not do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    /// With the call, in words.
    Tool(ToolName, String),
    /// What only a wider `access` allows.
    Access(String),
    /// A server that `allow` names, and that the agent did not have or could not start.
    Server(String),
}

impl Denial {
    pub fn of(name: &str, call: String) -> Self {
        match name.parse().ok().filter(|_| Common::of(name) != Some(Common::Writing)) {
            Some(tool) => Self::Tool(tool, call),
            None => Self::Access(call),
        }
    }

    pub fn is_of_mcp(&self) -> bool {
        matches!(self, Self::Tool(ToolName::Mcp { .. }, _) | Self::Server(_))
    }
}

/// `mask` hides secrets, and cuts a call to a line.
pub fn denied(denials: &[Denial], profile: &Profile, access: Access, mask: impl Fn(&str) -> String) -> Option<Denied> {
    let (mut calls, mut tools, mut remedies) = (Vec::new(), Vec::new(), Vec::new());
    for denial in denials {
        let is_given = |tool: &ToolName| match tool {
            _ if profile.allow.iter().any(|entry| entry.covers(tool)) => true,
            ToolName::Own(name) => access != Access::Read && Common::of(name).is_some(),
            ToolName::Mcp { .. } => false,
        };
        let wider = |to: Access| format!("If it should be able to, give the routine this line:\naccess = \"{to}\"");
        let (call, remedy) = match denial {
            Denial::Tool(tool, call) if !is_given(tool) => {
                tools.extend((!tools.contains(&tool)).then_some(tool));
                (mask(call), None)
            }
            // Claude Code keeps a command that it knows to write from a reader, whatever is allowed.
            Denial::Tool(ToolName::Own(name), call) if access == Access::Read && name == "Bash" => {
                (mask(call), Some(wider(Access::Edit)))
            }
            Denial::Access(call) if access == Access::Read => (mask(call), Some(wider(Access::Edit))),
            Denial::Access(call) if access == Access::Edit => (mask(call), Some(wider(Access::Full))),
            Denial::Tool(_, call) | Denial::Access(call) => {
                (mask(call), Some(format!("`{}`'s own settings deny it; change it there.", profile.kind)))
            }
            Denial::Server(server) => (
                format!("mcp__{server} (not connected)"),
                Some(format!("`{0}` could not use the MCP server `{server}`; see `{0} mcp list`.", profile.kind)),
            ),
        };
        calls.push(call);
        remedies.extend(remedy.filter(|remedy| !remedies.contains(remedy)));
    }
    let line = allow_line(profile.allow.iter().chain(tools.iter().copied()));
    let allowing = (!tools.is_empty()).then(|| format!("To allow it, give the routine this line:\n{line}"));
    (!calls.is_empty()).then(|| Denied {
        remark: format!("{DENIED} = \"{access}\": {}", calls.join(", ")),
        remedy: allowing.into_iter().chain(remedies).collect::<Vec<_>>().join("\n\n"),
    })
}
