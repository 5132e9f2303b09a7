//! Each decoder against what the real program printed and logged, with the mock provider behind it. The mock bills its
//! call number n for 1000n fresh tokens, 200n cache reads, 50n of output, and for Anthropic 30n cache writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use super::{Decoder, Event, Summary, claude, codex, gemini, opencode};
use crate::model::agent::SessionId;
use crate::model::tokens::Usage;
use crate::model::trouble::ProviderErrorKind;

fn recorded(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.jsonl"))).unwrap()
}

fn put(name: &str, file: &Path) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, fs::read_to_string(file).unwrap_or_default() + &recorded(name)).unwrap();
}

fn id_in(output: &str, key: &str) -> SessionId {
    SessionId::checked(output.lines().next().unwrap().parse::<Value>().unwrap()[key].as_str().unwrap()).unwrap()
}

fn without_last_line(output: &str) -> &str {
    &output[..output.trim_end().rfind('\n').unwrap()]
}

/// The summary, the usage of all the calls, and whether any is an estimate.
fn decode(mut decoder: impl Decoder, output: &str, exit_code: i32) -> (Summary, (Usage, bool)) {
    let mut events = Vec::new();
    output.as_bytes().chunks(777).for_each(|chunk| decoder.feed(chunk, &mut events));
    let summary = decoder.finish(Some(exit_code), &mut events);
    let calls = events
        .into_iter()
        .filter_map(|it| if let Event::Usage(call) = it { Some((call.id.clone(), call)) } else { None });
    let calls: BTreeMap<_, _> = calls.collect();
    let sum = calls.values().fold(Usage::default(), |sum, call| sum.combine(call.usage, u64::saturating_add));
    (summary, (sum, calls.values().any(|call| call.estimated)))
}

fn bill(calls: u64, is_anthropic: bool) -> Usage {
    let n = calls * (calls + 1) / 2;
    Usage { input: 1000 * n, output: 50 * n, cache_read: 200 * n, cache_write: 30 * n * u64::from(is_anthropic) }
}

fn claude_in(projects: &Path) -> claude::Stream {
    claude::Stream::new(projects.to_owned(), SessionId::checked("s").unwrap())
}

#[test]
fn claudes_totals_make_up_for_what_was_not_streamed_however_they_spell_the_model() {
    let output = recorded("claude/subagent");
    for output in [output.replace("\"model\":\"claude-", "\"model\":\"dated-claude-"), output] {
        let (summary, used) = decode(claude_in("/nowhere".as_ref()), &output, 0);
        assert_eq!((summary.reply.as_deref(), summary.error, used), (Some("All done."), None, (bill(5, true), false)));
    }
}

#[test]
fn claude_with_no_result_takes_sub_agents_from_their_logs_or_is_an_estimate() {
    let (output, projects) = (recorded("claude/subagent"), tempfile::tempdir().unwrap());
    let (summary, used) = decode(claude_in(projects.path()), without_last_line(&output), 0);
    assert!(summary.error.is_some());
    assert_eq!(used, (Usage { output: 402, ..bill(5, true) }, true));

    let decoder = claude_in(projects.path());
    put("claude/subagent-log", &projects.path().join("project/s/subagents/a.jsonl"));
    assert_eq!(decode(decoder, without_last_line(&output), 0).1, (bill(5, true), false));
}

#[test]
fn codex_counts_its_sub_agent_and_neither_a_stranger_nor_an_earlier_turn() {
    let (output, sessions) = (recorded("codex/subagent"), tempfile::tempdir().unwrap());
    let thread = id_in(&output, "thread_id");
    let own = sessions.path().join(format!("2026/01/05/rollout-x-{}.jsonl", thread.as_str()));
    let decoder = codex::Stream::new(sessions.path().to_owned(), None, None);
    put("codex/subagent-main-log", &own);
    put("codex/subagent-sub-log", &sessions.path().join("2026/01/06/rollout-sub.jsonl"));
    let strangers = recorded("codex/subagent-main-log").replace(thread.as_str(), "other");
    fs::write(sessions.path().join("2026/01/06/rollout-other.jsonl"), strangers).unwrap();
    let calls = ["main", "sub"].map(|log| recorded(&format!("codex/subagent-{log}-log")).lines().count() as u64);
    let (summary, used) = decode(decoder, &output, 0);
    assert_eq!(
        (summary.session.as_ref(), summary.error, used),
        (Some(&thread), None, (bill(calls[0] + calls[1], false), false))
    );

    ["2026/02/01", "2026/02/02"].iter().for_each(|day| fs::create_dir_all(sessions.path().join(day)).unwrap());
    let resumed = || codex::Stream::new(sessions.path().to_owned(), Some(&thread), None);
    assert_eq!(decode(resumed(), &output, 0).1, (Usage::default(), false));
    let decoder = resumed();
    put("codex/subagent-main-log", &own);
    let by_its_total = decode(codex::Stream::new("/nowhere".into(), None, None), &output, 0).1;
    assert_eq!(decode(decoder, &output, 0).1, by_its_total);
    assert!(!by_its_total.0.is_nothing());
}

#[test]
fn gemini_counts_its_sub_agent_from_its_logs_as_its_totals_do() {
    let (output, projects) = (recorded("gemini/subagent"), tempfile::tempdir().unwrap());
    let session = id_in(&output, "session_id");
    let start = || gemini::Stream::new(projects.path().to_owned(), session.clone());
    let (summary, by_totals) = decode(start(), &output, 0);
    assert_eq!((summary.error, by_totals), (None, (bill(4, false), false)));

    let (decoder, chats) = (start(), projects.path().join("project/chats"));
    put("gemini/subagent-main-log", &chats.join(format!("session-x-{}.jsonl", &session.as_str()[..8])));
    put("gemini/subagent-sub-log", &chats.join(session.as_str()).join("sub.jsonl"));
    assert_eq!(decode(decoder, without_last_line(&output), 0).1, by_totals);
    assert_eq!(decode(start(), without_last_line(&output), 0).1, (Usage::default(), false));
}

#[test]
fn opencode_counts_each_step_and_guesses_at_one_that_is_cut_off() {
    let output = recorded("opencode/shell");
    let (summary, used) = decode(opencode::Stream::new("m"), &output, 0);
    assert_eq!((summary.reply.as_deref(), summary.error, used), (Some("Done."), None, (bill(2, true), false)));
    let twice_the_first = bill(1, true).combine(bill(1, true), u64::saturating_add);
    assert_eq!(decode(opencode::Stream::new("m"), without_last_line(&output), 0).1, (twice_the_first, true));
}

#[test]
fn a_providers_error_is_classed_and_costs_nothing() {
    let resets = |second| ProviderErrorKind::Limit(Timestamp::from_second(second).ok());
    for (name, exit_code, kind) in [
        ("claude/bad-key", 1, ProviderErrorKind::Auth),
        ("claude/plan-limit", 1, resets(1_798_211_107)),
        ("claude/overload", 1, ProviderErrorKind::Overload),
        ("claude/overflow", 1, ProviderErrorKind::Overflow),
        ("codex/bad-key", 1, ProviderErrorKind::Auth),
        ("codex/plan-limit", 1, resets(1_798_211_110)),
        ("codex/overload", 1, ProviderErrorKind::Overload),
        ("codex/overflow", 1, ProviderErrorKind::Overflow),
        ("gemini/bad-key", 145, ProviderErrorKind::Auth),
        ("gemini/rate-limit", 173, ProviderErrorKind::Limit(None)),
        ("opencode/bad-key", 1, ProviderErrorKind::Auth),
        ("opencode/overload", 1, ProviderErrorKind::Overload),
        ("opencode/overflow", 1, ProviderErrorKind::Overflow),
    ] {
        let (output, folder) = (recorded(name), tempfile::tempdir().unwrap());
        let (summary, used) = match name.split('/').next().unwrap() {
            "claude" => decode(claude_in(folder.path()), &output, exit_code),
            "gemini" => decode(gemini::Stream::new(folder.path().to_owned(), SessionId::random()), &output, exit_code),
            "opencode" => decode(opencode::Stream::new("m"), &output, exit_code),
            _ => {
                let decoder = codex::Stream::new(folder.path().to_owned(), None, None);
                let file = format!("2026/01/05/rollout-x-{}.jsonl", id_in(&output, "thread_id").as_str());
                put(&format!("{name}-log"), &folder.path().join(file));
                decode(decoder, &output, exit_code)
            }
        };
        assert!(summary.error.is_some(), "{name}");
        assert_eq!(
            (summary.trouble.map(|it| it.kind), summary.reply, used),
            (Some(kind), None, (Usage::default(), false)),
            "{name}"
        );
    }
}

#[test]
fn what_an_agent_writes_of_errors_is_no_error() {
    let said = "API Error: 429 rate_limit_error, 401 authentication_error, overloaded";
    let claude = decode(claude_in("/nowhere".as_ref()), &recorded("claude/subagent").replace("All done.", said), 1).0;
    let opencode = decode(opencode::Stream::new("m"), &recorded("opencode/shell").replace("Done.", said), 1).0;
    assert_eq!(
        [claude, opencode].map(|it| (it.reply, it.trouble)),
        [said; 2].map(|said| (Some(said.to_owned()), None))
    );
}
