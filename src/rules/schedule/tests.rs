use std::iter::successors;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::{Busy, Fate, Situation, Timetable, next_start, phases, plan};
use crate::model::period::Period;
use crate::model::routine::Routine;
use crate::model::run::{Ending, Outcome, Stretch};
use crate::model::schedule_state::{Phase, ScheduleState};
use crate::rules::routine::tests::{routine, seeded};

static UTC: TimeZone = TimeZone::UTC;

/// "04 09:00" is that day and time in January 2027. The 4th is a Monday.
fn t(day_and_time: &str) -> Timestamp {
    format!("2027-01-{day_and_time}Z").parse().unwrap()
}

struct Sim {
    routine: Routine,
    standing: ScheduleState,
    busy: Busy,
    up_since: Timestamp,
    wake: Option<Timestamp>,
}

impl Sim {
    fn added(keys: &str, now: Timestamp) -> Self {
        let routine = routine(&format!("prompt = 'p'\n{keys}"));
        Self {
            standing: phases::fresh(&routine, now, &UTC),
            routine,
            busy: Busy::default(),
            up_since: now,
            wake: Some(now),
        }
    }

    fn at(&self, now: Timestamp) -> Situation<'static> {
        Situation { now, up_since: self.up_since, zone: &UTC }
    }

    fn plan(&mut self, now: Timestamp) -> Vec<Fate> {
        let at = self.at(now);
        let plan = plan(&self.routine, &mut self.standing, self.busy, at);
        self.wake = plan.wake;
        plan.fates
    }

    fn tick(&mut self, now: &str) -> String {
        words(&self.plan(t(now)))
    }

    fn restart(&mut self, now: &str) -> String {
        self.up_since = t(now);
        self.tick(now)
    }

    fn edit(&mut self, keys: &str, now: &str) -> String {
        let (new, at) = (routine(&format!("prompt = 'edited'\n{keys}")), self.at(t(now)));
        let mut fates = phases::revise(&self.routine, &new, &mut self.standing, at);
        self.routine = new;
        fates.extend(self.plan(at.now));
        words(&fates)
    }

    fn end_run(&mut self, outcome: Outcome, now: &str) {
        let at = self.at(t(now));
        phases::after_run(&self.routine, &mut self.standing, &Ending::new(outcome, "why"), true, at);
    }
}

fn words(fates: &[Fate]) -> String {
    let word = |fate: &Fate| match fate {
        Fate::Run { due } => format!("run {}", due.strftime("%d %R")),
        Fate::Skip { times, skip, .. } => format!("{skip} ×{}", times.count),
    };
    fates.iter().map(word).collect::<Vec<_>>().join(", ")
}

#[test]
fn every_row_of_the_cron_table() {
    let rows: Vec<Vec<_>> =
        include_str!("../../../tests/fixtures/cron.tsv").lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert_eq!(rows.len(), 153);
    for row in rows {
        let text = format!("shell = 'x'\ncron = '{}'\ntimezone = '{}'", row[0], row[1]);
        let from = row[2].parse().unwrap();
        let found = match crate::rules::routine::parse(&crate::rules::routine::tests::snapshot(&text)) {
            Ok(parsed) => {
                let table = Timetable::new(&parsed.routine, &phases::fresh(&parsed.routine, from, &UTC), &UTC);
                table.starts_after(from).take(5).map(|at| at.to_string()).collect::<Vec<_>>().join(",")
            }
            Err(fault) if fault.message.contains("never fires") => "NEVER".to_owned(),
            Err(_) => "REJECT".to_owned(),
        };
        assert_eq!(found, row[3], "{row:?}");
    }
}

#[test]
fn an_interval_starts_at_once_and_keeps_its_grid_through_restarts_and_other_edits() {
    let mut sim = Sim::added("every = '10m'", t("04 09:03"));
    assert_eq!(sim.tick("04 09:03"), "run 04 09:03");
    assert_eq!(sim.restart("04 09:05"), "");
    assert_eq!(sim.edit("every = '10 minutes'\ntimezone = 'Asia/Tokyo'", "04 09:07"), "");
    assert_eq!(sim.wake, Some(t("04 09:13")));
    assert_eq!(sim.edit("every = '1h'", "04 09:14"), "missed ×1, run 04 09:14");
}

#[test]
fn after_downtime_only_the_newest_time_runs() {
    let after =
        |keys: &str, back: &str| Sim::added(&format!("cron = '0 9 * * *'\n{keys}"), t("04 08:00")).restart(back);
    assert_eq!(after("", "07 20:00"), "missed ×3, run 07 09:00");
    assert_eq!(after("late_limit = '2h'", "07 11:00"), "missed ×3, run 07 09:00");
    assert_eq!(after("late_limit = '2h'", "07 11:01"), "missed ×3, missed ×1");
    assert_eq!(after("missed = 'skip'", "04 09:00:01"), "missed ×1");
}

#[test]
fn a_busy_machine_misses_nothing_and_a_suspended_one_does() {
    let woken = |now| Sim::added("cron = '0 9 * * *'\nmissed = 'skip'", t("04 08:00")).tick(now);
    assert_eq!([woken("04 09:00:20"), woken("04 09:05")], ["run 04 09:00", "missed ×1"]);
}

#[test]
fn a_clock_that_goes_back_repeats_nothing() {
    let mut sim = Sim::added("cron = '0 * * * *'", t("04 08:30"));
    assert_eq!([sim.tick("04 09:00"), sim.tick("04 08:10"), sim.tick("04 09:00")], ["run 04 09:00", "", ""]);
    assert_eq!(sim.wake, Some(t("04 10:00")));
}

#[test]
fn a_clock_that_leaps_from_1970_is_counted_not_walked() {
    let mut sim = Sim::added("cron = '* * * * * *'", Timestamp::UNIX_EPOCH);
    assert_eq!(sim.tick("04 00:00"), format!("missed ×{}, run 04 00:00", t("04 00:00").as_second()));
}

#[test]
fn an_interval_runs_once_at_the_opening_and_a_cron_does_not() {
    let mut sim = Sim::added("every = '4h'\nactive_hours = '08:00-22:00'", t("04 22:00"));
    assert_eq!(
        [sim.tick("04 22:00"), sim.tick("05 02:00"), sim.tick("05 06:00")],
        ["", "inactive_hours ×1", "inactive_hours ×1"]
    );
    assert_eq!([sim.wake, next_start(&sim.routine, &sim.standing, &UTC, t("05 07:00"))], [Some(t("05 08:00")); 2]);
    assert_eq!([sim.tick("05 08:00"), sim.tick("05 10:00")], ["run 05 06:00", "run 05 10:00"]);

    let mut sim = Sim::added("cron = '0 6,21 * * *'\nactive_hours = '08:00-22:00'", t("04 00:00"));
    assert_eq!([sim.tick("04 06:00"), sim.tick("04 08:00")], ["inactive_hours ×1", ""]);
    assert_eq!(sim.restart("04 22:30"), "inactive_hours ×1", "the real start is what counts");
}

#[test]
fn overlap_skips_or_lets_one_wait() {
    let fate = |overlap: &str, running, queued| {
        let mut sim = Sim::added(&format!("every = '1h'\noverlap = '{overlap}'"), t("04 09:00"));
        sim.busy = Busy { running, queued, waiting: true, ..Busy::default() };
        sim.tick("04 09:00")
    };
    assert_eq!([fate("skip", true, false), fate("skip", false, true), fate("queue", true, true)], ["overlap ×1"; 3]);
    assert_eq!([fate("queue", true, false), fate("skip", false, false)], ["run 04 09:00"; 2]);
}

#[test]
fn failures_back_off_and_then_pause_and_a_success_clears_them() {
    let mut sim = Sim::added("every = '10m'\npause_after = 4", t("04 09:00"));
    let mut progress = Vec::new();
    for now in ["09:00", "09:10", "09:20", "09:30", "09:40", "09:50", "10:00", "10:10", "10:20"] {
        let fate = sim.tick(&format!("04 {now}"));
        if fate.starts_with("run") {
            sim.end_run(Outcome::Failed, &format!("04 {now}:30"));
        }
        progress.push(fate.chars().next().unwrap_or('-'));
    }
    assert_eq!((String::from_iter(progress), sim.standing.phase), ("rrbrbbbr-".to_owned(), Phase::Paused));

    let at = sim.at(t("04 11:05"));
    assert_eq!(words(&phases::resume(&sim.routine, &mut sim.standing, at)), "missed ×5");
    for outcome in
        [Outcome::TimedOut, Outcome::Exhausted, Outcome::Interrupted, Outcome::Failed, Outcome::Quiet, Outcome::Failed]
    {
        sim.end_run(outcome, "04 11:06");
    }
    assert_eq!((sim.standing.failures, sim.tick("04 11:10")), (1, "run 04 11:10".to_owned()));
}

#[test]
fn a_script_never_backs_off_or_pauses() {
    let mut sim = Sim { routine: routine("shell = 'x'\nevery = '1m'"), ..Sim::added("", t("04 09:00")) };
    (0..10).for_each(|_| sim.end_run(Outcome::Failed, "04 09:00"));
    assert_eq!(sim.tick("04 09:00"), "run 04 09:00");
}

#[test]
fn expires_and_max_runs_and_a_single_time_finish_the_routine() {
    let mut sim = Sim::added("every = '1h'\nexpires = '2h'", t("04 09:00"));
    assert_eq!([sim.tick("04 09:00"), sim.tick("04 15:00")], ["run 04 09:00", "missed ×1"]);
    assert_eq!((sim.standing.phase, sim.wake), (Phase::Finished, None));

    let mut sim = Sim::added("every = '1h'\nmax_runs = 1", t("04 09:00"));
    sim.tick("04 09:00");
    sim.end_run(Outcome::Failed, "04 09:01");
    assert_eq!((sim.tick("04 09:01"), sim.standing.phase), (String::new(), Phase::Finished));

    let mut sim = Sim::added("at = 'in 2h'", t("04 09:00"));
    assert_eq!([sim.edit("at = 'in 2h'", "04 10:00"), sim.tick("04 11:00")], ["", "run 04 11:00"]);
    assert_eq!(sim.standing.phase, Phase::Active, "not while its run is open");
    assert_eq!((sim.tick("04 11:01"), sim.standing.phase), (String::new(), Phase::Finished));
}

#[test]
fn jitter_is_bounded_and_differs_by_name_and_time() {
    let delays = |name: &str| {
        let sim = Sim::added(&format!("name = '{name}'\ncron = '@hourly'\njitter = '5m'"), t("04 00:00"));
        let starts = Timetable::new(&sim.routine, &sim.standing, &UTC).starts(None).take(50);
        starts.map(|at| at.as_second() % 3600).collect::<Vec<_>>()
    };
    assert!(delays("a").iter().all(|delay| *delay < 300));
    assert!(delays("a").iter().any(|delay| *delay > 200) && delays("a").iter().any(|delay| *delay < 100));
    assert_ne!(delays("a"), delays("b"));
}

fn any_schedule() -> impl Strategy<Value = String> {
    let pick = |options: &'static [&'static str]| prop::sample::select(options);
    let trigger = pick(&[
        "every = '47m'",
        "every = '9h'",
        "cron = '30 2 * * *'",
        "cron = '*/40 * * * 0-4'",
        "cron = '0 0,3,23 * * *'",
    ]);
    let zone = pick(&["UTC", "America/New_York", "America/Santiago", "Australia/Lord_Howe"]);
    let hours = pick(&["[]", "'02:15-22:00'", "['sat 22:00-03:00', 'mon-fri 0:00-6:30']"]);
    (trigger, zone, hours, pick(&["0s", "10m", "30h"])).prop_map(|(trigger, zone, hours, jitter)| {
        format!("{trigger}\ntimezone = '{zone}'\nactive_hours = {hours}\njitter = '{jitter}'")
    })
}

proptest! {
    #![proptest_config(seeded(150))]

    /// What `next` and `status` foretell is what an undisturbed daemon does.
    #[test]
    fn runs_start_when_foretold(keys in any_schedule(), minutes in 0..500_000i64) {
        let start = Period::minutes(minutes).after(t("01 00:00"));
        let mut sim = Sim::added(&keys, start);
        let foretold: Vec<_> = Timetable::new(&sim.routine, &sim.standing, &UTC).starts(None).take(25).collect();
        let mut started = Vec::new();
        while let Some(now) = sim.wake.filter(|now| Some(now) <= foretold.last()) {
            started.extend(sim.plan(now).iter().filter(|fate| matches!(fate, Fate::Run { .. })).map(|_| now));
            prop_assert!(sim.wake > Some(now));
        }
        prop_assert_eq!(foretold.len(), 25);
        prop_assert_eq!(started, foretold);
    }

    #[test]
    fn counting_a_stretch_agrees_with_walking_it(keys in any_schedule(), from in 0..500_000i64, length in 0..150_000i64) {
        let sim = Sim::added(&keys, Period::minutes(from).after(t("01 00:00")));
        let (table, until) = (Timetable::new(&sim.routine, &sim.standing, &UTC), Period::minutes(length).after(sim.up_since));
        let walk: Vec<_> = successors(table.due_after(None), |due| table.due_after(Some(*due))).take_while(|due| *due <= until).collect();
        let walked = walk.first().zip(walk.last()).map(|(&first, &last)| Stretch { first, last, count: walk.len() as u64 });
        prop_assert_eq!(table.stretch(None, until), walked);
    }
}
