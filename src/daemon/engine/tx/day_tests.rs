//! Days of a checklist and its alerts, through the real transactions and the real policy, in simulated time.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::{Effect, Tx, accept, plan, settle, tasks};
use crate::daemon::command::Offer;
use crate::model::check::{Finding, Proof, Verdict};
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::notice::{Channel, ChannelKind};
use crate::model::period::Period;
use crate::model::routine::Routine;
use crate::model::run::RunState;
use crate::model::step::{WorkEnd, WorkReport};
use crate::rules::checklist;
use crate::rules::policy::{self, Next, RunProgress};
use crate::rules::routine::tests::{routine, snapshot};
use crate::system::store::{Db, in_memory};

const HOURLY_AND_DAILY: &str = "# Heartbeat\nBe brief.\n## Mail (hourly)\nLook.\n## Backups (daily)\nLook.";

struct Day {
    connection: Connection,
    config: Config,
    routine: Routine,
    start: Timestamp,
    now: Timestamp,
    wake: Option<Timestamp>,
    file: String,
    /// What every gate says.
    gates: Verdict,
    /// What the agent replies, given the time. "FAIL" fails.
    agent: fn(&str) -> String,
    /// "09:00 Mail+Backups" for each model call.
    calls: Vec<String>,
}

impl Day {
    fn new(keys: &str, file: &str) -> Self {
        let (text, start) = (format!("checklist = 'c.md'\n{keys}"), "2027-01-04T00:00:00Z".parse().unwrap());
        let config = Config {
            channels: [("c".to_owned(), Channel::of(ChannelKind::Desktop))].into(),
            ..Config::new(TimeZone::UTC)
        };
        let (gates, agent) = (Verdict::No(Proof::Verified), |_: &str| "HEARTBEAT_OK".to_owned());
        let (connection, routine, file) = (in_memory().unwrap(), routine(&text), file.to_owned());
        let mut day =
            Self { connection, config, routine, start, now: start, wake: None, file, gates, agent, calls: Vec::new() };
        let offer = Offer { snapshot: snapshot(&text), routine: day.routine.clone() };
        day.transact(|tx| accept::add(tx, vec![offer], false));
        day
    }

    fn transact(&mut self, work: impl FnOnce(&mut Tx<'_>) -> Result<()>) {
        let mut tx = Tx::new(Db::from(&self.connection), &self.config, self.now, self.start);
        work(&mut tx).unwrap();
        for effect in tx.effects {
            if let Effect::Wake(_, wake) = effect {
                self.wake = wake;
            }
        }
    }

    fn edit(&mut self, file: &str) {
        let (name, checklist) = (self.routine.name.clone(), checklist::parse(file, None));
        file.clone_into(&mut self.file);
        self.transact(|tx| tasks::take_in(tx, &name, &checklist));
    }

    /// Lives until this many hours after the start. Each run takes 20 seconds.
    fn until(&mut self, hours: i64) -> &mut Self {
        let (end, name) = (Period::hours(hours).after(self.start), self.routine.name.clone());
        loop {
            while self.perform_run() {}
            let Some(wake) = self.wake.filter(|wake| *wake < end) else { break };
            self.now = self.now.max(wake);
            self.transact(|tx| plan::claim(tx, &name));
        }
        self.now = end;
        self
    }

    fn perform_run(&mut self) -> bool {
        let db = Db::from(&self.connection);
        let Some(run) = db.open_runs_in(RunState::Queued).unwrap().into_iter().next() else { return false };
        db.start_run(run.id, run.revision, false, self.now).unwrap();
        let (checklist, mut progress) = (checklist::parse(&self.file, None), RunProgress::default());
        let time = self.now.strftime("%R").to_string();
        let ending = loop {
            match policy::next(&self.routine, &progress) {
                Next::Survey => {
                    let tx = Tx::new(db, &self.config, Period::millis(7).after(self.now), self.start);
                    progress.checklist.agenda = Some(tx.ops(&self.routine).agenda(&checklist, &run).unwrap());
                }
                Next::Check(gate, _) => progress.record_check(gate, Finding::new(self.gates, "so")),
                Next::Pass => {
                    let agenda = progress.checklist.agenda.clone().unwrap();
                    let with_work = agenda.with_work();
                    let due: Vec<_> = checklist.due(&with_work, agenda.beat).map(|part| &*part.title).collect();
                    self.calls.push(format!("{time} {}", due.join("+")));
                    let reply = (self.agent)(&time);
                    let end =
                        if reply == "FAIL" { WorkEnd::Failed(format!("no route at {time}")) } else { WorkEnd::Exited };
                    let report = WorkReport { reply, ..WorkReport::new(end) };
                    let result = progress.record_pass(&self.routine, &report);
                    db.begin_pass(run.id, 1, None, self.now).unwrap();
                    db.end_pass(run.id, 1, &result, &report, self.now).unwrap();
                }
                Next::End(ending) => break *ending,
                step => panic!("a checklist with no loop was told to {step:?}"),
            }
        };
        self.now = Period::seconds(20).after(self.now);
        self.transact(|tx| settle::settle(tx, run.id, &ending.into()));
        true
    }

    /// "04 09:00 title" for each message, at the time when it may go out.
    fn messages(&self) -> Vec<String> {
        let db = Db::from(&self.connection);
        let next = || db.next_parcels(self.start).unwrap().pop().inspect(|parcel| db.delete_parcel(parcel.id).unwrap());
        std::iter::from_fn(next)
            .map(|parcel| format!("{} {}", parcel.ready_at.strftime("%d %R"), parcel.message.unwrap().title))
            .collect()
    }
}

#[test]
fn a_gated_checklist_makes_no_model_call_in_a_day() {
    let gate = "```loopd\nwhen = 'x'\n```";
    let mut day = Day::new(
        "",
        &format!("# Heartbeat\nBe brief.\n## Disk (every 7 minutes)\n{gate}\nLook.\n## Queue\n{gate}\nLook."),
    );
    assert_eq!(day.until(24).calls, [""; 0]);
    let runs = Db::from(&day.connection).runs(None, 999).unwrap();
    assert!(runs.iter().map(|run| run.count).sum::<u64>() >= 206, "every gate was tried: {runs:#?}");
    assert_eq!(day.messages(), [""; 0]);

    day.gates = Verdict::Yes(Proof::Verified);
    assert_eq!(day.until(25).calls[..2], ["00:00 Queue", "00:02 Disk"]);
}

#[test]
fn an_hourly_and_a_daily_task_make_24_calls_a_day() {
    let mut day = Day::new("", HOURLY_AND_DAILY);
    let expected: Vec<_> =
        (0..24).map(|hour| format!("{hour:02}:00 Mail{}", if hour == 0 { "+Backups" } else { "" })).collect();
    assert_eq!(day.until(24).calls, expected);
    assert_eq!(day.until(48).calls[24..], expected);
}

#[test]
fn a_task_wakes_the_routine_between_beats_and_other_text_keeps_to_the_beats() {
    let mut day = Day::new("every = '2h'", "- every 50m: ping\n- Daily at 01:15: sum up\n## Other\nLook.");
    assert_eq!(
        day.until(3).calls,
        ["00:00 ping+Other", "00:50 ping", "01:15 sum up", "01:40 ping", "02:00 Other", "02:30 ping"]
    );
}

#[test]
fn a_tasks_time_survives_edits_and_a_new_task_runs_at_once() {
    let mut day = Day::new("", "## Backups (daily)\nLook.");
    day.until(5).edit("");
    day.until(6).edit("## New (weekly)\nx\n## Backups (every 9 hours)\nLook harder.");
    assert_eq!(day.until(12).calls, ["00:00 Backups", "06:00 New", "09:00 Backups"]);
}

#[test]
fn a_task_keeps_to_its_own_hours_and_the_routines() {
    let mut day =
        Day::new("active_hours = '06:10-22:00'", "## Mail (every 3 hours, 9am-1pm)\nx\n## Brief (daily at 5:00)\nx");
    assert_eq!(day.until(24).calls, ["09:00 Mail", "12:00 Mail"]);
    assert_eq!(day.until(31).calls[2..], ["06:10 Brief"]);
}

#[test]
fn a_failed_task_is_retried_with_back_off_and_its_owner_hears_twice() {
    let mut day = Day::new("", "## Backups (daily)\nLook.");
    day.agent = |time| if time < "01:00" { "FAIL" } else { "HEARTBEAT_OK" }.to_owned();
    let times: Vec<_> = day.until(25).calls.iter().map(|call| call[..5].to_owned()).collect();
    assert_eq!(times, ["00:00", "00:05", "00:35", "01:36", "00:00", "00:05", "00:35"]);
    assert_eq!(day.messages(), ["04 00:00 r: failed", "04 01:36 r: recovered", "05 00:00 r: failed"]);
}

#[test]
fn one_broken_gate_is_told_once_and_stops_no_other_task() {
    let mut day =
        Day::new("pause_after = 2", "## Disk (hourly)\n```loopd\nwhen = 'x'\n```\n## Mail (every 6 hours)\nx");
    day.gates = Verdict::Broken;
    assert_eq!(day.until(20).calls, ["00:00 Mail", "06:00 Mail", "12:00 Mail", "18:00 Mail"]);
    assert_eq!(day.messages(), ["04 00:00 r: failed"]);
}

#[test]
fn a_routine_whose_gate_is_shut_does_not_spin_on_a_due_task() {
    let mut day = Day::new("when = 'x'", "## Backups (daily)\nx");
    day.until(24);
    assert!(Db::from(&day.connection).runs(None, 999).unwrap().iter().map(|run| run.count).sum::<u64>() <= 96);
    day.gates = Verdict::Yes(Proof::Verified);
    assert_eq!(day.until(25).calls.len(), 1);
}

#[test]
fn a_repeat_is_held_back_until_its_reminder_and_quiet_hours_delay() {
    let mut day = Day::new("[notify]\nrepeat_after = '10h'\nquiet_hours = '19:30-07:15'", HOURLY_AND_DAILY);
    day.agent = |time| {
        if time == "12:00" { "The mail is down.".to_owned() } else { format!("Disk 9{}% full at {time}.", &time[1..2]) }
    };
    let reminders =
        ["04 07:15 r", "04 10:00 r (again; 11 times so far)", "04 12:00 r", "05 07:15 r (again; 20 times so far)"];
    assert_eq!(day.until(24).messages(), reminders);
    let inbox = Db::from(&day.connection).inbox(false, 9).unwrap();
    assert_eq!(
        inbox.iter().map(|item| (&*item.text, item.count)).collect::<Vec<_>>(),
        [("Disk 93% full at 23:00.", 23), ("The mail is down.", 1)]
    );
}

#[test]
fn a_finding_that_went_away_is_news_again_and_another_tasks_calm_does_not_count() {
    let mut day = Day::new("", "- hourly: mail\n- Daily at 02:30: sum up");
    day.agent = |time| if ["02:30", "04:00"].contains(&time) { "HEARTBEAT_OK" } else { "The mail is down." }.to_owned();
    assert_eq!(day.until(8).messages(), ["04 00:00 r", "04 05:00 r"]);
}

#[test]
fn an_edit_of_the_quiet_hours_applies_to_what_waits() {
    let mut day = Day::new("[notify]\nquiet_hours = '00:00-23:00'", "Look.");
    day.agent = |_| "Urgent.".to_owned();
    let offer = Offer { snapshot: snapshot("checklist = 'c.md'"), routine: routine("checklist = 'c.md'") };
    day.until(1).transact(|tx| accept::add(tx, vec![offer], false));
    assert_eq!(day.messages(), ["04 01:00 r"]);
}

#[test]
fn on_chooses_what_is_sent_but_a_pause_always_is() {
    let mut day = Day::new("pause_after = 2\n[notify]\non = ['quiet']", HOURLY_AND_DAILY);
    day.agent = |time| if time < "02:00" { "HEARTBEAT_OK" } else { "FAIL" }.to_owned();
    assert_eq!(day.until(24).messages(), ["04 00:00 r: quiet", "04 02:05 r: paused"]);
    assert_eq!(Db::from(&day.connection).unread(), Ok(2), "the failure and the pause");
}

#[test]
fn an_agent_that_paces_itself_is_kept_within_the_pace() {
    let mut day = Day::new("every = 'auto'\npace = ['5m', '2h']", "Look.");
    day.agent = |time| {
        let asks = [
            ("00:00", "<next>1s</next>"),
            ("00:05", "<next>3d</next>"),
            ("02:05", "Fine."),
            ("02:16", "<next>never</next>"),
        ];
        asks.iter().find(|(at, _)| *at == time).unwrap().1.to_owned()
    };
    assert_eq!(day.until(24).calls.len(), 4);
    assert_eq!(day.wake, None);
}
