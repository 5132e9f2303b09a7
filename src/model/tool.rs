//! Tools that a routine allows beyond its `access`, and those that an agent was denied.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::text::quoted;

/// An entry of `allow`. It goes into command lines and settings, so its characters are few.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum ToolName {
    /// One tool of an MCP server, or all of them.
    Mcp { server: String, tool: Option<String> },
    /// By the agent's own name for it, such as `WebSearch` or `Bash(gh pr *)`.
    Own(String),
}

impl ToolName {
    pub fn server(&self) -> Option<&str> {
        if let Self::Mcp { server, .. } = self { Some(server) } else { None }
    }

    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Mcp { server, tool: None }, Self::Mcp { server: theirs, .. }) => is_same_server(server, theirs),
            _ => self == other,
        }
    }
}

/// Agents turn the other characters of a server's name into `_`, each by rules of its own.
pub fn is_same_server(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    plain(one) == plain(other)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
}

impl FromStr for ToolName {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let name = match text.strip_prefix("mcp__") {
            Some(rest) => {
                let (server, tool) = rest.split_once("__").map_or((rest, None), |(server, it)| (server, Some(it)));
                let tool = tool.filter(|tool| *tool != "*");
                (is_name(server) && tool.is_none_or(is_name))
                    .then(|| Self::Mcp { server: server.to_owned(), tool: tool.map(str::to_owned) })
            }
            None => {
                let with_rule = text.strip_suffix(')').and_then(|rest| rest.split_once('('));
                let (name, rule) = with_rule.unwrap_or((text, ""));
                let is_plain = !rule.contains(|c: char| c.is_control() || c == '(' || c == ')');
                (is_name(name) && is_plain).then(|| Self::Own(text.to_owned()))
            }
        };
        name.ok_or_else(|| {
            Diagnostic::new(
                format!("{} is not a tool's name", quoted(text)),
                "write one to an entry, such as allow = [\"mcp__github\", \"mcp__sentry__get_issue\", \"WebSearch\"]",
            )
        })
    }
}

impl TryFrom<String> for ToolName {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self, Diagnostic> {
        text.parse()
    }
}

impl From<ToolName> for String {
    fn from(name: ToolName) -> Self {
        name.to_string()
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mcp { server, tool: Some(tool) } => write!(f, "mcp__{server}__{tool}"),
            Self::Mcp { server, tool: None } => write!(f, "mcp__{server}"),
            Self::Own(name) => f.write_str(name),
        }
    }
}

/// As it would stand in a routine.
pub fn allow_line<'a>(tools: impl IntoIterator<Item = &'a ToolName>) -> String {
    format!("allow = {}", toml::Value::from(tools.into_iter().map(ToString::to_string).collect::<Vec<_>>()))
}

/// How a run's reason starts to tell what was denied.
pub const DENIED: &str = "denied under access";

/// All that one agent process was denied, with secrets masked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denied {
    /// For the run's reason.
    pub remark: String,
    /// What would allow it.
    pub remedy: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_a_server_one_of_its_tools_or_a_tool_of_the_agent() {
        let read = |text: &str| text.parse::<ToolName>();
        for text in ["mcp__my-server", "mcp__sentry__get__issue", "WebSearch", "Bash(gh pr list, *)"] {
            assert_eq!(read(text).unwrap().to_string(), text);
        }
        assert_eq!(read("mcp__a__*"), read("mcp__a"));
        assert!(read("mcp__my_server").unwrap().covers(&read("mcp__my-server__x").unwrap()));
        assert!(!read("mcp__a__x").unwrap().covers(&read("mcp__a__y").unwrap()));
        for text in ["", "*", "--help", "mcp__", "mcp__a__", "mcp__a\"b", "Read, Write", "Bash(a) Edit(b)", "Bash(a\n)"]
        {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
