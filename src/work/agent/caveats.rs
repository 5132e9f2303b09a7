//! What loopd cannot promise for each kind of agent, as `check` and `show` say it.

use crate::model::agent::{Access, AgentKind, Meter};

pub fn meter_caveat(kind: AgentKind, meter: Meter) -> String {
    let unseen = match (meter, kind) {
        (Meter::Proxy, AgentKind::Command) => "calls that the program does not send to LOOPD_BASE_URL are unseen",
        (Meter::Proxy, _) if kind.is_built_in() => "",
        (Meter::Proxy, _) => "it cannot bound what a provider's own tools add, such as web search",
        (_, AgentKind::Claude) => "title and compaction calls are unseen until the pass ends",
        (_, AgentKind::Codex) => "title and compaction calls that Codex does not record are unseen",
        (_, AgentKind::Gemini) => "router and compaction calls are unseen until the pass ends",
        (_, AgentKind::Opencode) => "sub-agents, and title and compaction calls, are unseen",
        (_, AgentKind::Anthropic | AgentKind::Openai) => "",
        (_, AgentKind::Command) => {
            "it sees only the usage lines that the program prints; with none, usage is estimated from the text when the \
             pass ends"
        }
    };
    let promise = match meter {
        Meter::Proxy => "a call goes out only if its worst case fits",
        Meter::Stream => "a run can go over by the calls in flight",
    };
    if unseen.is_empty() { promise.to_owned() } else { format!("{promise}; {unseen}") }
}

/// Where this kind of agent cannot enforce the level.
pub fn access_caveat(kind: AgentKind, access: Access) -> Option<&'static str> {
    match (kind, access) {
        (_, Access::Full) | (AgentKind::Codex, _) => None,
        (AgentKind::Command, _) => {
            Some("loopd cannot enforce this on a `command` agent, which is told in LOOPD_ACCESS")
        }
        (AgentKind::Claude, Access::Read) => {
            Some("commands that Claude Code's own settings allow still run, and may write")
        }
        (AgentKind::Gemini | AgentKind::Opencode, Access::Read) => {
            Some("it runs no commands; tools that its own settings add may still write")
        }
        (AgentKind::Anthropic | AgentKind::Openai, Access::Read) => None,
        (_, Access::Edit) => Some("its file tools stay in the folder; the commands it runs are not confined"),
    }
}
