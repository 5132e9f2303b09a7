use jiff::Timestamp;
use proptest::prelude::*;

use super::files::{Author, Change, Witness, author};
use super::{chain, decisions, fate, files, pacing};
use crate::model::event::{Detail, Event, EventId, EventState, Pacing, SourceId};
use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;
use crate::model::pull::{Deed, Permissions, Pull, PullWork, Push};
use crate::model::run::{Ending, Outcome, Skip};
use crate::rules::policy::tags;
use crate::rules::routine::tests::{routine, seeded};

const START: Timestamp = Timestamp::UNIX_EPOCH;

fn event(id: i64, detail: Detail) -> Event {
    Event {
        id: EventId(id),
        routine: "job".parse().unwrap(),
        source: SourceId("file *".to_owned()),
        key: Some("key".to_owned()),
        pull_request: None,
        at: START,
        summary: String::new(),
        detail,
        size: 1,
        state: EventState::Taken,
        reason: None,
        run: None,
        failures: 0,
        interruptions: 0,
        not_before: START,
        decision: None,
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn runs_keep_their_gap_and_their_hourly_limit_and_never_wait_longer(
        gap in 0..200i64,
        most in 1..40u32,
        idle in prop::collection::vec(0..300i64, 1..200),
    ) {
        let pacing = Pacing { min_gap: Period::seconds(gap), max_per_hour: Some(most), batch: 1, retries: 0 };
        let (mut now, mut kept, mut all) = (START, Vec::new(), Vec::<Timestamp>::new());
        for idle in idle {
            let came = Period::seconds(idle).after(now);
            now = pacing::opening(&pacing, &kept, came).at;
            let is_free = |at: Timestamp| {
                all.last().is_none_or(|last| pacing.min_gap.after(*last) <= at)
                    && all.iter().filter(|start| Period::hours(1).after(**start) > at).count() < most as usize
            };
            prop_assert!(is_free(now) && (now == came || !is_free(Period::TICK.before(now))));
            pacing::note_start(&pacing, &mut kept, now);
            all.push(now);
            prop_assert!(kept.len() <= most as usize);
        }
    }

    #[test]
    fn an_event_is_handled_only_by_a_success_and_its_tries_are_bounded(
        retries in 0..5u32,
        outcomes in prop::collection::vec(prop::sample::select(&[
            Outcome::Failed, Outcome::TimedOut, Outcome::OverBudget, Outcome::Stalled, Outcome::Interrupted,
            Outcome::Interrupted, Outcome::Interrupted, Outcome::Quiet,
        ][..]), 20),
    ) {
        let mut event = event(1, Detail::Plain);
        let ends = |outcome: &&Outcome| {
            fate::conclude(&mut event, &Ending::new(**outcome, "so"), retries, false, START);
            event.state != EventState::Waiting
        };
        let last = outcomes.iter().find(ends).copied();
        prop_assert_eq!(event.state, if last == Some(Outcome::Quiet) { EventState::Handled } else { EventState::Failed });
        prop_assert!(event.failures <= retries + 1 && event.interruptions <= fate::MAX_INTERRUPTIONS);
    }
}

#[test]
fn what_is_no_fault_of_an_event_costs_it_no_retry() {
    let after = |ending: Ending, is_braked| {
        let mut event = event(1, Detail::Plain);
        fate::conclude(&mut event, &ending, 0, is_braked, START);
        event.state.to_string()
    };
    let (stopped, failed) = (|| Ending::new(Outcome::Cancelled, ""), || Ending::new(Outcome::Failed, ""));
    let ends = [
        after(Ending::skipped(Skip::Budget, ""), false),
        after(stopped(), true),
        after(Ending { needs_owner: true, ..failed() }, false),
        after(Ending { is_blameless: true, ..failed() }, false),
        after(Ending::skipped(Skip::Gate, ""), false),
        after(stopped(), false),
        after(failed(), false),
    ];
    assert_eq!(ends.join(" "), "waiting waiting waiting waiting skipped cancelled failed");
}

#[test]
fn a_batch_is_bounded_and_leaves_a_retry_its_delay() {
    let routine = routine("shell = 'true'\non = { file = '*', batch = 3 }");
    let mut events: Vec<_> = (1..=5).map(|id| event(id, Detail::Plain)).collect();
    fate::fail(&mut events[0], "so", 1, START);
    let taken = |events: &[Event], by_hand| {
        pacing::batch(&routine, events.to_vec(), by_hand, START).iter().map(|it| it.id.0).collect::<Vec<_>>()
    };
    assert_eq!([taken(&events, false), taken(&events, true)], [[2, 3, 4], [1, 2, 3]]);
    events[1].size = 40 << 20;
    assert_eq!(taken(&events, false), [2]);
}

#[test]
fn a_cycle_is_named_in_full_and_a_diamond_is_none() {
    let names = |list: &str| list.split_whitespace().map(|name| name.parse().unwrap()).collect::<Vec<RoutineName>>();
    let leaders_of = |name: &RoutineName| {
        Ok(names(match name.as_str() {
            "d" => "b c",
            "b" | "c" => "a",
            _ => "",
        }))
    };
    assert_eq!(chain::cycle(&names("a")[0], names("d"), leaders_of), Ok(Some(names("a d c a"))));
    assert_eq!(chain::cycle(&names("e")[0], names("d a"), leaders_of), Ok(None));
}

#[test]
fn a_new_file_is_a_runs_own_only_if_it_named_it() {
    let commands = "cat in/a.md; mv /work/in/b.md done/in/c.md; touch ./in/d.md in/e.md.bak".to_owned();
    let witness = Witness { woken_by: vec![("in/a.md".to_owned(), 2)], commands };
    let own = |is_new, was_own| {
        let is_own = |name: &char| {
            let change = Change { path: &format!("in/{name}.md"), is_new, was_own };
            author(&change, "/work".as_ref(), RunId(1), &witness) != Author::Other(3)
        };
        "abcdef".chars().filter(is_own).collect::<String>()
    };
    assert_eq!([own(true, false), own(false, false), own(false, true)], ["bd", "abd", "abcdef"]);
    let change = Change { path: "a", is_new: true, was_own: false };
    let delays =
        [0, 2, 3, 4, 99].map(|echoes| files::arrival(&change, Author::Other(echoes)).delay.map(|it| it.to_string()));
    assert_eq!(delays.map(Option::unwrap_or_default), ["", "", "1m", "4m", "1d"]);
}

#[test]
fn a_decision_becomes_an_act_only_where_the_routine_allows_it() {
    let pull = Pull {
        name: "a/b#1".parse().unwrap(),
        source: SourceId(String::new()),
        title: String::new(),
        url: String::new(),
        head_branch: String::new(),
        fork: None,
        base_branch: String::new(),
        readiness: Default::default(),
    };
    let weigh = |reply: &str, allowed: bool, push: Push, reruns| {
        let may = Permissions { push: allowed, reply: allowed, rerun: allowed };
        let decisions = tags::decisions(reply).collect();
        let duty = PullWork {
            pull: pull.clone(),
            remote: None,
            may,
            fetched: None,
            stale: Vec::new(),
            decisions,
            push: Some(push),
        };
        let check = event(2, Detail::FailedCheck { commit: "c".to_owned(), job: Some(9) });
        let both = [event(1, Detail::Feedback { url: "u".to_owned(), thread: Some(5), is_bot: false }), check];
        match both.iter().find_map(|event| decisions::weigh(event, &duty, reruns)) {
            Some((_, Some(_))) => "owner".to_owned(),
            Some((decision, None)) => match decision.due() {
                Some(Deed::Reply { body, .. }) => body.lines().next().unwrap().to_owned(),
                deed => format!("{deed:?}"),
            },
            None => "undecided".to_owned(),
        }
    };
    let (pushed, same) = (|| Push::Done("abc".to_owned()), || Push::NothingChanged);
    assert_eq!(weigh("<accept>1: Renamed</accept>", true, pushed(), 0), "Addressed in abc: Renamed");
    assert_eq!(weigh("<accept>1: Renamed</accept>", true, Push::NotAllowed(String::new()), 0), "owner");
    assert_eq!(
        weigh("<pushback>#1 @ann `@Vec<u8>` <b>\nis fine</pushback>", true, same(), 0),
        "Not changed: @\u{200b}ann `@Vec<u8>` &lt;b>"
    );
    assert_eq!(weigh("<pushback>1: No</pushback>", false, same(), 0), "owner");
    assert_eq!(weigh("<rerun>2: DNS</rerun>", true, same(), 2), "Some(Rerun { job: 9 })");
    assert_eq!(weigh("<rerun>2: DNS</rerun>", true, pushed(), 0), "None");
    for (allowed, reruns) in [(true, 3), (false, 0)] {
        assert_eq!(weigh("<rerun>2: DNS</rerun>", allowed, same(), reruns), "owner");
    }
    for reply in [
        "<pushback>1:</pushback>",
        "I would <accept>1: it</accept>",
        "<rerun>1: no job</rerun>",
        "<accept>3: other</accept>",
    ] {
        assert_eq!(weigh(reply, true, same(), 0), "undecided", "{reply}");
    }
}

#[test]
fn ten_rounds_that_no_person_asked_for_are_enough() {
    let round = |id, is_bot| {
        let detail = Detail::Feedback { url: String::new(), thread: None, is_bot };
        Event { state: EventState::Handled, run: Some(RunId(id)), ..event(id, detail) }
    };
    let circles = |last, ready_after: Option<i64>| {
        super::pull::is_going_in_circles(
            &(1..=last).map(|id| round(id, id != 5)).collect::<Vec<_>>(),
            ready_after.map(EventId),
        )
    };
    assert_eq!([circles(14, None), circles(15, None), circles(15, Some(6))], [false, true, false]);
}
