//! The schema of a routine.

use serde_json::{Value, json};
use strum::VariantNames;

use super::{
    agent_name, budget, count, document, either, flag, like, list, map, period, profile, scalar, table, text, words,
};
use crate::model::agent::{Access, Context};
use crate::model::limit::Window;
use crate::model::metric::Goal;
use crate::model::routine::{Missed, Overlap};
use crate::model::run::Outcome;

/// Wrapped, as draft 7 ignores a description that stands beside a `$ref`.
fn defined(name: &str) -> Value {
    json!({ "allOf": [{ "$ref": format!("#/definitions/{name}") }] })
}

fn count_or(word: &str) -> Value {
    either(count(1), words(&[word]))
}

fn hours() -> Value {
    list(like(&["08:00-22:00", "mon-fri 9:00-17:30"]))
}

#[rustfmt::skip]
pub fn routine() -> Value {
    let worktree = table([
        ("base", text(), "Where the branch starts. Default: what is checked out"),
        ("setup", text(), "A command to run there first"),
        ("copy", list(text()), "Untracked files or folders to copy in"),
    ]);
    let top = table([
        ("name", text(), "Default: the file's stem"),
        ("description", text(), "Shown with its status"),
        ("dir", text(), "Where the work and the checks run. Default: the file's folder"),
        ("prompt", text(), "The work, as text for the agent"),
        ("prompt_file", text(), "The work, from a file that is read anew for each pass"),
        ("checklist", like(&["HEARTBEAT.md"]), "The work, as a Markdown checklist"),
        ("shell", text(), "The work, as a script. No model is called"),
        ("agent", defined("agent"), "A built-in name, a profile of config.toml, or a table"),
        ("model", text(), "The model's name"),
        ("fallback", list(defined("agent")), "The agents that carry on while its own waits for a provider or a quota"),
        ("access", words(Access::VARIANTS), "What the agent may touch. Default: edit"),
        ("allow", list(like(&["mcp__github", "WebSearch"])), "MCP servers and tools that it may use beyond that"),
        ("context", words(Context::VARIANTS), "Whether a pass takes up the last one's conversation. Default: fresh"),
        ("every", like(&["10m", "1h", "1d", "auto"]), "An interval, or auto to let the agent pick each delay"),
        ("pace", list(period()), "The shortest and the longest delay of auto"),
        ("cron", like(&["0 2 * * mon-fri", "@daily"]), "Five fields, or six with leading seconds"),
        ("at", like(&["2027-01-05 09:00", "in 2h"]), "One moment"),
        ("on", list(defined("event")), "The events that wake it"),
        ("timezone", like(&["UTC", "Europe/Helsinki"]), "An IANA name"),
        ("active_hours", hours(), "When a run may start"),
        ("jitter", period(), "The most by which each run is delayed"),
        ("missed", words(Missed::VARIANTS), "What follows downtime. Default: once"),
        ("late_limit", period(), "A time that is missed by more than this is skipped. Default: 24h"),
        ("overlap", words(Overlap::VARIANTS), "For a time that falls due during a run. Default: skip"),
        ("when", defined("check"), "A free check. If it does not hold, the run is skipped"),
        ("until", defined("check"), "A check that finishes the routine; with no trigger, the loop's goal"),
        ("expires", like(&["7d", "2027-01-05 09:00"]), "When the routine finishes"),
        ("max_runs", count_or("unlimited"), "It finishes after this many runs that started work"),
        ("timeout", period(), "For one agent process or script. Default: 1h"),
        ("idle_timeout", period(), "For one that shows no sign of work. Default: 15m for an agent"),
        ("pause_after", count_or("never"), "Failed agent runs in a row that pause it. Default: 5"),
        ("env", map(scalar()), "Variables. They are stored, so keep secrets in env_file"),
        ("env_file", text(), "A file of NAME=value lines. Its values are secrets"),
        ("worktree", either(flag(), worktree), "Each run works on a branch of its own"),
        ("sandbox", either(flag(), super::sandbox::sandbox()), "The kernel confines what it writes, reads and reaches"),
        ("pr", either(flag(), pr()), "loopd opens a pull request for proved work"),
        ("pool", text(), "Its runs go to the workers of this pool"),
        ("repo", text(), "What each worker clones, to work in"),
        ("loop", looping(), "Pass after pass, until a goal or a limit"),
        ("each", each(), "A child run for each item"),
        ("budget", budget(&Window::ALL), "Limits on what it spends"),
        ("notify", notify(), "What is sent to the channels"),
    ]);
    let definitions = json!({ "agent": either(agent_name(), profile()), "check": check(), "event": event() });
    document("A routine of loopd", top, definitions)
}

fn check() -> Value {
    let keys = table([
        ("shell", text(), "Holds if the command exits with 0"),
        ("changed", text(), "Holds if the command prints something else than at the last success"),
        ("file", text(), "Holds if a file matches the glob"),
        ("http", text(), "Holds if the reply from this address matches"),
        ("tasks", text(), "Holds if every task of this list is done"),
        ("promise", text(), "Holds if the agent's final message says so"),
        ("judge", text(), "Holds if a second, read-only agent looks and says yes"),
        ("all", list(defined("check")), "Holds if each of these does"),
        ("any", list(defined("check")), "Holds if one of these does"),
        ("not", defined("check"), "Holds if this does not"),
        ("agent", defined("agent"), "For judge"),
        ("timeout", period(), "For shell, changed and http"),
        ("status", count(100), "For http. Default: any 2xx"),
        ("contains", text(), "For http"),
    ]);
    either(text(), keys)
}

#[rustfmt::skip]
fn looping() -> Value {
    let plan = table([
        ("spec", text(), "The file that it writes, if that is missing"),
        ("agent", defined("agent"), "Default: the routine's"),
        ("approve", flag(), "The spec waits for your approval"),
    ]);
    let review = table([
        ("agent", defined("agent"), "Default: the routine's"),
        ("spec", text(), "What it judges against"),
        ("fork", flag(), "It sees the builder's conversation"),
        ("answers", flag(), "It answers the builder's questions"),
    ]);
    let metric = table([
        ("shell", text(), "Prints the score on its last line"),
        ("goal", words(Goal::VARIANTS), "Default: min"),
        ("target", json!({ "type": ["number", "string"] }), "The score at which the run ends"),
        ("min_gain", either(like(&["2%"]), json!({ "type": "number" })), "The least improvement that counts"),
        ("repeat", count(1), "The score is the median of this many runs"),
        ("guard", text(), "Must exit with 0 for a gain to be kept"),
        ("cases", list(scalar()), "The guard runs once for each, with LOOPD_CASE"),
        ("timeout", period(), "For each of those commands. Default: 10m"),
    ]);
    table([
        ("until", defined("check"), "The goal"),
        ("max_passes", count_or("unlimited"), "Default: 10, or unlimited with max_time"),
        ("max_time", period(), "The most time at work"),
        ("stall_after", count_or("never"), "Passes in a row that change nothing. Default: 3"),
        ("min_gap", period(), "Between two passes. Default: 200ms"),
        ("protect", list(text()), "No run is verified while these differ from its start"),
        ("trust_tests", flag(), "The run may rewrite the tests. Default: false"),
        ("clean_proof", flag(), "A goal that holds in a worktree is tried again in a clean checkout. Default: true"),
        ("check_each_pass", flag(), "The goal's commands are run after each pass that changed something. Default: true"),
        ("plan", plan, "A planner writes the spec first"),
        ("review", either(flag(), review), "A read-only reviewer judges the work"),
        ("approve", flag(), "You have the last word"),
        ("metric", metric, "Each pass is an experiment, kept only if it measures better"),
    ])
}

fn pr() -> Value {
    table([
        ("draft", flag(), "Default: true"),
        ("base", text(), "The branch that it goes into. Default: the remote's default"),
        ("remote", text(), "The git remote. Default: origin"),
        ("labels", list(text()), "Labels to set on it"),
        ("max_open", count_or("unlimited"), "Further work waits while this many are open. Default: 5"),
        ("babysit", flag(), "The routine looks after it until it is closed. Default: false"),
        ("bots", list(text()), "For babysit: the bots whose feedback counts"),
        ("poll", period(), "For babysit: how often to look at it"),
    ])
}

fn each() -> Value {
    table([
        ("items", list(scalar()), "The items"),
        ("shell", text(), "A command that prints an item on each line"),
        ("tasks", text(), "A task list, whose open tasks are the items"),
        ("once", flag(), "An item that has succeeded is not done again. Default: false"),
        ("parallel", count(1), "Children at work at once. Default: 3"),
        ("reduce", text(), "A prompt for one more pass, when all have ended"),
        ("budget", budget(&[Window::Run]), "For each child"),
    ])
}

fn notify() -> Value {
    table([
        ("to", list(text()), "The channels. Default: all"),
        ("on", list(words(Outcome::VARIANTS)), "The outcomes that are sent"),
        ("quiet_hours", hours(), "Messages wait until these end"),
        ("repeat_after", period(), "How long the same alert is held back. Default: 24h"),
        ("ack_max_chars", count(0), "The most text beside an acknowledgement. Default: 300"),
        ("always", flag(), "Send every reply, with no acknowledgement and no repeat held back. Default: false"),
    ])
}

#[rustfmt::skip]
fn event() -> Value {
    table([
        ("file", text(), "A glob of the files to watch"),
        ("settle", period(), "How long a file must hold still. Default: 2s"),
        ("ignore", list(text()), "Globs of files to leave out"),
        ("existing", flag(), "Files that are there already count as new. Default: true"),
        ("ignore_own", flag(), "The routine's own writes do not wake it. Default: true"),
        ("webhook", text(), "The NAME of POST /hooks/NAME"),
        ("secret_env", text(), "The variable that holds the webhook's secret"),
        ("after", text(), "The routine to follow"),
        ("outcomes", list(words(Outcome::VARIANTS)), "Those of its outcomes that count. Default: the successes"),
        ("on_change", flag(), "Only when its outcome differs from the one before"),
        ("github_pr", like(&["owner/repo#123", "owner/repo"]), "The pull request, or all of yours there"),
        ("github_issue", like(&["owner/repo"]), "The repository whose labelled issues start runs"),
        ("label", text(), "The label that does so. Default: loopd"),
        ("poll", period(), "How often to ask GitHub. Default: 1m"),
        ("bots", list(text()), "The bots whose feedback counts"),
        ("remote", text(), "The git remote to use"),
        ("push", flag(), "loopd pushes the agent's commits"),
        ("reply", flag(), "loopd posts the agent's answers"),
        ("rerun", flag(), "loopd runs a flaky job again"),
        ("min_gap", period(), "Between the starts of its runs"),
        ("max_per_hour", count_or("unlimited"), "The flood guard"),
        ("batch", count(1), "The most events in one run"),
        ("retries", count(0), "Further runs after the first has failed. Default: 2"),
    ])
}
