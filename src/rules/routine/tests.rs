//! Tests of the routine and config formats, and the helpers that other modules' tests share.

use std::path::Path;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{config, encoding, env_file, parse};
use crate::model::agent::AgentChoice;
use crate::model::period::{Moment, Period};
use crate::model::routine::{Format, Routine, Snapshot, Trigger, Work};

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn snapshot(text: &str) -> Snapshot {
    let (file, user_home) = ("/jobs/r.toml".into(), Some("/home/u".into()));
    Snapshot { file, format: Format::Toml, text: text.to_owned(), name: None, path: None, user_home }
}

pub fn routine(text: &str) -> Routine {
    parse(&snapshot(text)).unwrap().routine
}

#[test]
fn paths_start_from_dir_and_dir_from_the_file() {
    let it = routine(
        "dir = '~/app'\nprompt_file = 'p.md'\nenv_file = '/e'\nagent = { kind = 'command', command = ['./go', 1] }",
    );
    assert_eq!((it.work, it.env_file), (Work::PromptFile("/home/u/app/p.md".into()), Some("/e".into())));
    let AgentChoice::Inline(profile) = it.agent else { panic!("{:?}", it.agent) };
    assert_eq!((&*profile.program, profile.leading_args), ("/home/u/app/go", vec!["1".to_owned()]));
    assert_eq!(routine("shell = 'x'\ndir = './sub/'").dir, Path::new("/jobs/sub"));
}

#[test]
fn any_file_name_makes_a_routines_name() {
    let name = |file: &str| {
        parse(&Snapshot { file: file.into(), ..snapshot("shell = 'x'") }).unwrap().routine.name.to_string()
    };
    assert_eq!(["/My job (2).toml", "/01.toml", "/+.toml"].map(name), ["My-job-2", "routine-01", "routine"]);
}

#[test]
fn with_no_trigger_the_work_decides() {
    let trigger = |text| routine(text).schedule.trigger;
    assert_eq!(trigger("prompt = 'p'"), Trigger::Manual);
    assert_eq!(trigger("checklist = 'c'"), Trigger::Every(Period::minutes(30)));
    assert_eq!(trigger("prompt = 'p'\n[loop]"), Trigger::Once);
    assert_eq!(
        trigger("shell = 'x'\nat = 2027-01-05T09:00:00"),
        Trigger::At(Moment::Local("2027-01-05T09:00".parse().unwrap()))
    );
}

#[test]
fn until_with_no_schedule_is_the_loops_goal() {
    assert_eq!(
        routine("prompt = 'p'\nuntil = 't'"),
        routine("prompt = 'p'\n[loop]\nuntil = { shell = 't' }\nmax_passes = 10")
    );
    let scheduled = routine("prompt = 'p'\nuntil = 't'\nevery = '1h'");
    assert!(scheduled.until.is_some() && scheduled.looping.is_none());
}

#[test]
fn each_mistake_gets_its_line_cause_and_fix() {
    for (line, cause, fix) in [
        ("evry = '1h'", "unknown key `evry`", "`every`"),
        ("Every = '1h'", "unknown key `Every`", "`every`"),
        ("every = 10", "not a length of time", "\"10m\""),
        ("every = '500ms'", "limit of 1 second", "\"1s\""),
        ("pace = ['1m', '1h']", "goes only with", "remove"),
        ("when = { not = { judge = 'x' } }", "takes no `judge`", "`until`"),
        ("notify = { on = ['faild'] }", "cannot be `faild`", "\"failed\""),
        ("every = 10m", "not valid TOML", "in quotes"),
        ("every = “10m”", "not valid TOML", "curly"),
        ("cron = '0 0 30 2 *'", "never fires", "last day"),
        ("cron = '@reboot'", "not a cron", "@daily"),
        ("timezone = 'Europe/Helsinky'", "not a time zone", "Europe/Helsinki"),
        ("timezone = 'Tokyo'", "not a time zone", "Asia/Tokyo"),
        ("timezone = 'GMT+2'", "not a time zone", "IANA"),
        ("shell = 'x'", "two kinds of work", "keep one"),
        ("missed = 'all'", "cannot be `all`", "\"once\" or \"skip\""),
        ("max_runs = 0", "cannot be `0`", "from 1 up"),
        ("timeout = '0s'", "is zero", "longer"),
        ("name = '../x'", "cannot be a routine's name", "letters"),
        ("name = '12'", "cannot be a routine's name", "not digits alone"),
        ("pool = 'a b'", "cannot be a pool's name", "letters"),
        ("repo = 'https://example.com/app'", "what a worker clones", "add `pool`"),
        ("worktree = 'main'", "cannot be a TOML string", "base ="),
        ("worktree = { copy = '../.env' }", "not inside `dir`", "no `..`"),
        ("loop = { protect = ['/etc'] }", "not inside `dir`", "from `dir`"),
        ("loop = { plan = true }", "no file to write", "spec ="),
        ("loop = { review = { forks = true } }", "unknown key", "`fork`"),
        ("max_time = '8h'", "does not belong here", "[loop]"),
        ("max_passes = 3", "does not belong here", "[loop]"),
        ("budget = { every = '1h' }", "does not belong here", "move it above"),
        ("budget = { usd_per_day = '5 euros' }", "not an amount of dollars", "\"$5\""),
        ("budget = { tokens_per_day = '$5' }", "not a number of tokens", "usd_per_day"),
        ("context = 'keep'", "cannot be `keep`", "\"continue\""),
        ("budget = { tokens_per_day = -5 }", "not a number of tokens", "\"200k\""),
        ("when = { shell = 'a', file = 'b' }", "two checks", "all"),
        ("when = { file = 'a', timeout = '1s' }", "does not go with `file`", "`shell`"),
        ("when = { file = 'a[' }", "not a glob", "backslash"),
        ("when = { all = [] }", "lists no check", "add one"),
        ("when = ['a']", "cannot be a TOML array", "all"),
        ("when = { http = 'localhost:80' }", "not a web address", "http://"),
        ("env = { 'A B' = 'x' }", "not a variable's name", "letters"),
        ("agent = { kind = 'cursor' }", "cannot be `cursor`", "\"codex\""),
        ("agent = { kind = 'claude', meter = 'exact' }", "cannot be `exact`", "\"auto\""),
        ("agent = { kind = 'command', command = 'x', meter = 'proxy' }", "nowhere to send", "base_url"),
        ("agent = { kind = 'openai', command = 'x' }", "is built in", "remove"),
        ("agent = { kind = 'openai', base_url = 'http://h?key=1' }", "cannot have a `?`", "api_key_env"),
        ("agent = { kind = 'command' }", "names no program", "command ="),
    ] {
        let fault = parse(&snapshot(&format!("prompt = 'p'\n\n{line}\n"))).unwrap_err();
        assert!(fault.message.starts_with("/jobs/r.toml:3: ") && fault.message.contains(cause), "{line}: {fault}");
        assert!(fault.fix.as_ref().unwrap().contains(fix) && fault.report().contains(line), "{}", fault.report());
    }
}

#[test]
fn checks_nest_up_to_the_limit() {
    for (open, close) in [("{ not = ", " }"), ("{ all = [", "] }")] {
        let nested =
            |depth| parse(&snapshot(&format!("shell = 'x'\nwhen = {}'t'{}", open.repeat(depth), close.repeat(depth))));
        assert!(nested(32).is_ok());
        for depth in [33, 50_000] {
            assert!(nested(depth).unwrap_err().to_string().contains("32 levels"), "{depth}");
        }
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "prompt = '''\nhé\nllo'''\nevery = '1h'\nmissed = 'skip'\ntimezone = 'Europe/Rome'\n";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2], mark: &str| format!("{mark}{clean}").encode_utf16().flat_map(bytes).collect();
    for bytes in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean
            .replace("'1h'", "' 1 Hour '")
            .replace("'skip'", "'SKIP '")
            .replace("Europe/Rome", "europe/rome")
            .into_bytes(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, ""),
    ] {
        assert_eq!(routine(&encoding::exact(Path::new("r"), &bytes).unwrap()), routine(clean));
    }
    assert_eq!(encoding::exact(Path::new("r"), b"a\nh\xe9").unwrap_err().message, "r:2: this is not UTF-8 text");
    assert_eq!(encoding::prose(b"h\xe9 \xe2\x9c\x93"), "h\u{fffd} ✓");
}

#[test]
fn a_config_is_as_strict_as_a_routine() {
    let read = |text| config::parse(Path::new("/c/config.toml"), text, None, TimeZone::UTC).map(|(config, _)| config);
    let config = read("env_file = 's.env'\nkeep_runs = 'forever'\n[agents.claude]\nbase_url = 'http://h'").unwrap();
    assert_eq!((config.env_file.as_deref(), config.keep_runs), (Some(Path::new("/c/s.env")), None));
    assert_eq!(config.profile("Claude").unwrap().base_url.as_deref(), Some("http://h"));
    for (text, cause) in [
        ("\nmax_concurrent = 0", "cannot be `0`"),
        ("\ndefault_agent = 'cluade'", "did you mean `claude`"),
        ("\n[prices.m]\ninput = 1", "has no `output`"),
        ("\n[prices.gpt-5.4]\ninput = 1", "[prices.\"gpt-5.4\"]"),
        ("[prices]\ninput = 1", "needs its model"),
        ("[prices.m]\ninput = -1\noutput = 1", "not an amount of dollars"),
        ("\n[channels.team]\nkind = 'slack'", "has no `url_env`"),
        ("[channels.team]\nchat_id = 1\nkind = 'ntfy'", "no use for `chat_id`"),
        ("\n[channels.team]\nchat_id = 1\nkind = 'slack'\nurl_env = 'HOOK'", "has no `token_env`"),
        ("[agents.x]\nbase_ur = 'http://h'", "did you mean `base_url`"),
    ] {
        let fault = read(text).unwrap_err().to_string();
        assert!(fault.starts_with("/c/config.toml:2: ") && fault.contains(cause), "{fault}");
    }
}

fn odd_value() -> impl Strategy<Value = String> {
    let text = prop_oneof![
        "[0-9]{0,20}(\\.[0-9]{0,25})? ?(s|m|M|h|d|w|k|y)?",
        "([0-9*L#/,W?-]{1,5} ){4,6}",
        "(mon|é|,|-| ){0,4}[0-9]{1,3}(:[0-9]{1,3})?(am)?-[0-9]{1,3}:[0-9]{1,3}",
        "-?[0-9]{4,6}-[01][0-9]-[0-3][0-9]( [0-9]{1,2}:[0-6][0-9]Z?)?",
        "\\PC{0,12}",
    ];
    prop_oneof![4 => text.prop_map(|text| format!("'{text}'")), 1 => "[\\[\\]{}=,'\"a-z0-9é\n .-]{0,20}"]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_input_is_read_or_refused_with_a_place(key in prop::sample::select(super::definition::TOP_LEVEL), value in odd_value()) {
        let text = format!("{key} = {value}\nshell = 'x'\n[budget]\ntokens_total = 1");
        for fault in [
            parse(&snapshot(&text)).err(),
            parse(&snapshot(&format!("shell = 'x'\nbudget.tokens_total = {value}"))).err(),
            env_file::parse(Path::new("/jobs/r.toml"), &text).err(),
        ].into_iter().flatten() {
            prop_assert!(fault.message.starts_with("/jobs/r.toml:") && fault.fix.is_some(), "{fault}");
        }
    }
}
