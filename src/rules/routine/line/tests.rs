use std::path::Path;

use proptest::prelude::*;

use super::{FALLBACKS, parse};
use crate::model::fault::Diagnostic;
use crate::model::routine::{Routine, Work};
use crate::rules::routine::tests::{routine, seeded};

fn routine_of(args: &[&str]) -> Result<Routine, Diagnostic> {
    let line = parse(&args.iter().map(|arg| (*arg).to_owned()).collect::<Vec<_>>())?;
    Ok(routine(&line.toml(&line.name()?, Path::new("/here"), Some(FALLBACKS[1]))?))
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
        ("every day except Sunday rest", &["looks like a cadence"]),
        ("every weekday at 9am ET sum up", &["looks like a cadence"]),
        ("every month on the 1st send invoices", &["looks like a cadence"]),
        ("every 2 weeks on friday report", &["looks like a cadence"]),
        ("every 5 minutes for the next hour look", &["--expires"]),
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
