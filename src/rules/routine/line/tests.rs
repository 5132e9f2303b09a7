use std::path::Path;

use proptest::prelude::*;

use super::{FALLBACKS, parse};
use crate::model::fault::Diagnostic;
use crate::model::routine::{Routine, Work};
use crate::rules::routine::tests::{routine, seeded};

/// A Monday.
const NOW: &str = "2027-01-04T12:00+01:00[Europe/Rome]";

fn routine_of(args: &[&str]) -> Result<Routine, Diagnostic> {
    let line = parse(&args.iter().map(|arg| (*arg).to_owned()).collect::<Vec<_>>())?;
    Ok(routine(&line.toml(&line.name()?, Path::new("/here"), Some(FALLBACKS[1]), &NOW.parse().unwrap())?))
}

/// "trigger | prompt | goal | passes"
fn reading(args: &[&str]) -> String {
    let routine = match routine_of(args) {
        Ok(routine) => routine,
        Err(diagnostic) => return diagnostic.to_string(),
    };
    let prompt = if let Work::Prompt(prompt) = &routine.work { prompt } else { "(file)" };
    let goal = routine
        .until
        .as_ref()
        .or(routine.loop_goal())
        .map(|goal| serde_json::to_string(goal).unwrap().replace('"', ""));
    let passes = routine.looping.as_ref().map(|it| it.max_passes.map_or("unlimited".to_owned(), |max| max.to_string()));
    [Some(routine.schedule.trigger.to_string()), Some(prompt.to_owned()), goal, passes]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" | ")
}

#[test]
fn lines_read_the_same_as_one_argument_or_many() {
    let mut wrong = Vec::new();
    for (line, expected) in [
        ("/loop 5m /triage", "every 5m | /triage"),
        ("/loop 20m /ops:sweep", "every 20m | /ops:sweep"),
        ("/loop every 10m check the deploy", "every 10m | check the deploy"),
        ("/loop every 10m: watch CI and fix it", "every 10m | watch CI and fix it"),
        ("/loop every 45 minutes, tell me of urgent mail", "every 45m | tell me of urgent mail"),
        ("/loop look at the queue every hour", "every 1h | look at the queue"),
        ("/loop 5m \"看看有没有新的评论\"", "every 5m | 看看有没有新的评论"),
        ("/loop review every PR", "every auto | review every PR"),
        ("/loop 4 things to watch", "every auto | 4 things to watch"),
        ("/loop keep tidying until clean", "every auto | keep tidying until clean"),
        ("/loop until: the suite passes", "once | the suite passes | {judge:the suite passes} | 10"),
        ("/loop every 5m until: the release is live", "every 5m | the release is live | {judge:the release is live}"),
        ("/loop every 10m fix lint until: `make lint`", "every 10m | fix lint | {shell:make lint}"),
        (
            "/loop until CI is green every 5m: fix the next failure",
            "every 5m | fix the next failure | {judge:CI is green}",
        ),
        ("/ralph-loop:ralph-loop --max-iterations 9 Fix login", "once | Fix login | 9"),
        ("1h30m run the checks", "every 1h30m | run the checks"),
        ("/LOOP Every 2 Hours - check it's up", "every 2h | check it's up"),
        ("30 minutes check the mail", "every 30m | check the mail"),
        ("check the mail, every 2 hours.", "every 2h | check the mail"),
        ("run the check hourly", "every 1h | run the check"),
        ("every 5m on staging check the logs", "every 5m | on staging check the logs"),
        ("hourly: ping", "every 1h | ping"),
        ("every weekday at 9am sum up", "cron 0 9 * * mon,tue,wed,thu,fri | sum up"),
        ("find jobs stuck for 2 hours", "every auto | find jobs stuck for 2 hours"),
        ("every 5m", "every 5m | (file)"),
        ("/goal all tests pass", "once | all tests pass | {judge:all tests pass} | 10"),
        (
            "/goal `cargo test --all` passes",
            "once | Make this command succeed: `cargo test --all` | {shell:cargo test --all} | 10",
        ),
        ("fix it every 5m, until:`make lint`", "every 5m | fix it | {shell:make lint}"),
        ("fix it until: make lint every 5m", "every 5m | fix it | {judge:make lint}"),
        ("tidy until: `notes.md` is gone", "once | tidy | {judge:`notes.md` is gone} | 10"),
        ("/ralph-loop go until: done every 5m --max-iterations=0", "once | go until: done every 5m | unlimited"),
        ("/loop 2h /tidy --gentle", "every 2h | /tidy --gentle"),
        ("2h /tidy --depth=3 src --fix --name t", "every 2h | /tidy --depth=3 src --fix"),
        ("/loop daily /digest", "every 1d | /digest"),
        ("nightly /morning --all", "cron 0 2 * * * | /morning --all"),
        ("weekdays at 9am /standup", "cron 0 9 * * mon,tue,wed,thu,fri | /standup"),
        ("at 9am every day sum up", "cron 0 9 * * * | sum up"),
        ("hourly check the queue", "every 1h | check the queue"),
        ("15 4 * * * prune", "cron 15 4 * * * | prune"),
        ("every day except Sunday rest", "cron 0 9 * * mon,tue,wed,thu,fri,sat | rest"),
        ("every month on the 1st send invoices", "cron 0 9 1 * * | send invoices"),
        ("mornings /digest", "cron 0 8 * * * | /digest"),
        ("每5分钟检查部署", "every 5m | 检查部署"),
        ("5m status", "every 5m | status"),
        ("stop the flaky test from failing", "every auto | stop the flaky test from failing"),
        ("list open PRs", "every auto | list open PRs"),
        ("sum up what is due tomorrow", "every auto | sum up what is due tomorrow"),
        ("read mail from the last 24 hours", "every auto | read mail from the last 24 hours"),
        ("/goal the docs build, or stop after 24 turns", "once | the docs build | {judge:the docs build} | 24"),
        ("/goal the docs build (max 24 iterations)", "once | the docs build | {judge:the docs build} | 24"),
        ("/goal the docs build within twenty-four turns", "once | the docs build | {judge:the docs build} | 24"),
        ("/goal the docs build; give up after 24 attempts.", "once | the docs build | {judge:the docs build} | 24"),
        ("fix it, at most 24 passes, until: `make`", "once | fix it | {shell:make} | 24"),
        (
            "/goal clients retry at most 3 times",
            "once | clients retry at most 3 times | {judge:clients retry at most 3 times} | 10",
        ),
        ("fix --until-shell true --completion-promise=OK", "once | fix | {all:[{shell:true},{promise:OK}]} | 10"),
    ] {
        let found = [reading(&[line]), reading(&line.split(' ').collect::<Vec<_>>())];
        wrong.extend((found != [expected; 2]).then_some((line, found)));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn quotes_keep_text_from_being_read() {
    let ralph = "once | Fix login | {promise:ALL FIXED} | 3";
    assert_eq!(reading(&["/ralph-loop \"Fix login\" --max-iterations=3 --completion-promise \"ALL FIXED\""]), ralph);
    assert_eq!(
        reading(&["/ralph-loop", "Fix login", "--max-iterations=3", "--completion-promise", "ALL FIXED"]),
        ralph
    );
    assert_eq!(
        reading(&["/ralph-loop 'Fix login' --completion-promise=\"ALL FIXED\"", "--max-iterations", "3"]),
        ralph
    );
    assert_eq!(reading(&["5m \"say --hi until: x every hour\""]), "every 5m | say --hi until: x every hour");
    assert_eq!(reading(&["5m", "run cargo  test --release"]), "every 5m | run cargo  test --release");
}

#[test]
fn an_ambiguous_or_wrong_line_is_refused() {
    for (line, parts) in [
        ("/ralph-loop \"Fix login\" --max-iteration 3", &["unknown flag", "--max-iterations"][..]),
        ("5m remind me every hour", &["two ways", "(every 5m)", "(every 1h)"]),
        ("check it every 5m and tell me", &["two ways", "(every 5m)", "part of the prompt"]),
        ("daily summary of PRs", &["two ways", "(every 1d)"]),
        ("3 days of logs need a look", &["two ways", "(every 3d)"]),
        ("every few minutes look", &["looks like a cadence"]),
        ("every day except holidays rest", &["looks like a cadence"]),
        ("every weekday at 9am CST sum up", &["looks like a cadence"]),
        ("at 3pm IST call", &["looks like a cadence"]),
        ("remind me to call the bank", &["has no time"]),
        ("/loop please stop", &["no prompt"]),
        ("5 check CI", &["looks like a cadence"]),
        ("fix the job that runs every hour", &["two ways"]),
        ("daily report is missing, find out why", &["two ways"]),
        ("/goal hourly refresh the page", &["is a time"]),
        ("/loop stop", &["no prompt", "loopctl rm"]),
        ("/loop Stop all loops.", &["no prompt"]),
        ("cancel 1a2b3c4d", &["no prompt"]),
        ("/loop list", &["no prompt", "loopctl status"]),
        ("/goal clear", &["no prompt"]),
        ("/cancel-ralph", &["no prompt"]),
        ("/loop pause check-deploy", &["loopctl pause"]),
        ("/goal every 10 minutes refresh the status page", &["is a time", "/loop every 10 minutes PROMPT"]),
        ("/goal 10m refresh the page", &["is a time"]),
        ("/goal in 20 minutes check it", &["is a time"]),
        ("remind me at 3 to call", &["which half"]),
        ("remind me at 8 to call", &["which half"]),
        ("remind me today at 9am to call", &["has passed"]),
        ("remind me on February 30 to call", &["is no date"]),
        ("make the build finish in 5 minutes", &["two ways", "one run"]),
        ("in 20 minutes check it every 5m", &["two ways", "runs once"]),
        ("/goal green, max 5 turns --max-iterations 6", &["says 5"]),
        ("2h /tidy --max-iteration 3", &["unknown flag"]),
        ("every 2 weeks on friday report", &["looks like a cadence"]),
        ("every second PR needs review", &["two ways"]),
        ("500ms poll", &["1 s at least"]),
        ("fix until:", &["no goal"]),
        ("fix --name", &["--name has no value"]),
        ("fix --name a --name b", &["twice"]),
        ("fix --budget $5,00", &["dollars"]),
        ("fix --worktree=yes", &["takes no value"]),
        ("fix --max-iterations many", &["whole number"]),
    ] {
        let said = routine_of(&[line]).map(|routine| routine.schedule.trigger).unwrap_err().to_string();
        assert!(parts.iter().all(|part| said.contains(part)), "{line}: {said}");
    }
}

#[test]
fn a_moment_is_one_run_that_does_not_expire() {
    let mut wrong = Vec::new();
    for (line, at, prompt) in [
        ("/loop in 20 minutes, see whether the export finished", "in 20m", "see whether the export finished"),
        ("in half an hour check the deploy", "in 30m", "check the deploy"),
        ("an hour and a half from now: look", "in 1h30m", "look"),
        ("check the deploy in 2h", "in 2h", "check the deploy"),
        ("check in an hour whether it is up", "in 1h", "check whether it is up"),
        ("20 minutes from now check it", "in 20m", "check it"),
        ("wait 10m then check it", "in 10m", "check it"),
        ("remind me 20 minutes from now to call", "in 20m", "remind me to call"),
        ("remind me on the 15th to pay", "2027-01-15 09:00", "remind me to pay"),
        ("remind me in 3 days at 9am to renew", "2027-01-07 09:00", "remind me to renew"),
        ("at 3pm /report", "2027-01-04 15:00", "/report"),
        ("once at 11am ping it", "2027-01-05 11:00", "ping it"),
        ("tomorrow morning check the mail", "2027-01-05 08:00", "check the mail"),
        ("tonight at 9 deploy", "2027-01-04 21:00", "deploy"),
        ("on March 3 at noon renew it", "2027-03-03 12:00", "renew it"),
        ("remind me at 3pm to call the bank", "2027-01-04 15:00", "remind me to call the bank"),
        ("Remind me to call the bank next Monday", "2027-01-11 09:00", "Remind me to call the bank"),
        ("remind me on Friday to call at 4:30pm", "2027-01-08 16:30", "remind me to call"),
        ("remind me in 10 days about the rent", "in 10d", "remind me about the rent"),
        ("remind me at 2pm about the meeting at 3pm", "2027-01-04 14:00", "remind me about the meeting at 3pm"),
    ] {
        let found = routine_of(&[line]).map(|it| {
            let text = if let Work::Prompt(text) = &it.work { text.lines().next().map(str::to_owned) } else { None };
            (it.schedule.trigger, it.expires, text)
        });
        let expected = (routine(&format!("shell = 'x'\nat = '{at}'")).schedule.trigger, None, Some(prompt.to_owned()));
        wrong.extend((found != Ok(expected)).then_some((line, found)));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn zones_counts_and_ends_become_keys() {
    for (line, keys) in [
        (
            "every weekday at 9am ET look",
            "cron = '0 9 * * mon,tue,wed,thu,fri'\ntimezone = 'America/New_York'\nexpires = '7d'",
        ),
        ("at 9am PT look", "at = '2027-01-04 09:00'\ntimezone = 'America/Los_Angeles'"),
        ("every 5 minutes for the next hour look", "every = '5m'\nexpires = '1h'"),
        ("5m look for the next hour", "every = '5m'\nexpires = '1h'"),
        ("look every 5m for 2 hours", "every = '5m'\nexpires = '2h'"),
        ("every 5m look, 3 times", "every = '5m'\nmax_runs = 3\nexpires = '7d'"),
        ("look until: `x`, or stop after 2 hours", "expires = '7d'\nloop = { until = 'x', max_time = '2h' }"),
    ] {
        let file = format!("name = 'look'\ndir = '/here'\nprompt = 'look'\n{keys}");
        assert_eq!(routine_of(&[line]), Ok(routine(&file)), "{line}");
    }
    let reminder = routine_of(&["remind me every day at 9am to stretch"]).unwrap();
    assert_eq!((reminder.schedule.trigger.to_string(), reminder.notify.always), ("cron 0 9 * * *".to_owned(), true));
}

#[test]
fn a_time_or_a_limit_that_stays_in_the_prompt_is_warned_of() {
    for (prompt, words) in [
        ("go, max 5 iterations of it", "`max 5 iterations`"),
        ("look, but stop after $5", "`after $5`"),
        ("look twice", "`twice`"),
        ("look between 9 and 5", "`between 9 and 5`"),
        ("build it within 2 hours", "`within 2 hours`"),
        ("build it in no more than twelve attempts", "`more than twelve attempts`"),
        ("look until 5pm", "`5pm`"),
        ("look in 20 minutes at the logs", "`in 20 minutes`"),
        ("skip it on Sundays", "`Sundays`"),
    ] {
        assert!(super::warnings(prompt).concat().starts_with(words), "{prompt}: {:?}", super::warnings(prompt));
    }
    assert_eq!(super::warnings("read mail from the last 24 hours, and the daily log"), [""; 0]);
}

#[test]
fn flags_become_keys() {
    let line =
        routine_of(&["5m check the deploy now please --agent a --model m --budget 500k --max-iterations 3"]).unwrap();
    let file = "name = 'check-deploy-now'\ndir = '/here'\nagent = 'a'\nmodel = 'm'\nprompt = 'check the deploy now please'\n\
                every = '5m'\nmax_runs = 3\nexpires = '7d'\nbudget.tokens_total = 500000";
    assert_eq!(line, routine(file));
    assert_eq!(routine_of(&["x --expires never"]).unwrap().expires, None);
}

proptest! {
    #![proptest_config(seeded(4000))]

    /// `routine_of` panics on a file that does not read.
    #[test]
    fn any_line_is_refused_or_makes_a_valid_routine_that_runs_only_what_is_in_backticks(
        args in prop::collection::vec("(/loop|/goal|every|until|until:|5m|hour|daily|at|9|--name|--toml|--|[ \n`\"'“=:,\\\\é每x]| | ){0,12}", 0..4),
    ) {
        let goal = routine_of(&args.iter().map(String::as_str).collect::<Vec<_>>()).ok().and_then(|it| it.until.clone().or(it.loop_goal().cloned()));
        let runs_a_command = matches!(goal, Some(crate::model::check::Check::Shell { .. }));
        prop_assert!(!runs_a_command || args.concat().matches('`').count() >= 2);
    }
}
