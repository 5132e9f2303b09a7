//! Runs at work: the real policy and the real admission, with steps that take no time but for a pass.

use std::sync::Arc;

use jiff::Timestamp;

use super::Reply;
use super::world::World;
use crate::daemon::command::Runs;
use crate::daemon::ops::admission::Admission;
use crate::daemon::ops::{Conclusion, LeftOff, Ops};
use crate::model::agent::{AccountKey, Login, LoginKey};
use crate::model::check::{Finding, Proof};
use crate::model::fan::Items;
use crate::model::id::{Revision, RunId};
use crate::model::limit::{Ask, Grant, Refusal};
use crate::model::period::Period;
use crate::model::quota::{Level, QuotaWindow, Reading, Share, Sighting};
use crate::model::routine::Routine;
use crate::model::run::{Cause, RunState};
use crate::model::step::{Stop, WorkEnd, WorkReport};
use crate::model::trouble::{HeldBy, Hold, ProviderError, ProviderErrorKind};
use crate::rules::lifecycle::{Caller, Lane, Lineup, OpenRun, Turn};
use crate::rules::policy::{self, Bar, Gathered, Next, RunProgress};
use crate::system::store::Payer;

/// What each call costs.
pub const CALL: u64 = 100;

/// One that is in the middle of a pass.
pub struct Driver {
    pub routine: Arc<Routine>,
    pub parent: Option<RunId>,
    revision: Revision,
    progress: RunProgress,
    has_made_a_pass: bool,
    is_on_own_agent: bool,
}

impl Driver {
    pub fn revise(&mut self, newest: &Routine) {
        if self.routine.name == newest.name {
            self.routine = Arc::new(self.routine.brought_up_to(newest));
        }
    }

    fn waits(&self, left_off: LeftOff) -> Conclusion {
        Conclusion::Waits(Box::new(self.progress.clone()), left_off)
    }
}

fn ops<'a>(world: &'a World<'_>, routine: &'a Routine) -> Ops<'a> {
    Ops { db: world.db, config: &world.config, routine, now: world.now, sends: true }
}

fn account() -> AccountKey {
    AccountKey("the one provider".to_owned())
}

fn lineup(routine: &Routine) -> Lineup {
    let own = Caller { login: Some(Login { key: LoginKey(String::new()), is_certain: true }), ..Caller::of(account()) };
    let fallback = routine.each.as_ref().map(|_| Caller::of(AccountKey("another".to_owned())));
    Lineup { callers: routine.uses_agent().then_some(own).into_iter().chain(fallback).collect(), stamp: None }
}

/// Returns when that window resets.
fn report_quota(world: &World<'_>, run: RunId, routine: &Routine, percent: u32) -> Timestamp {
    let (at, length) = (world.now, Period::minutes(30));
    let level = Level { used: Share::percent(percent), resets_at: Some(length.after(at)), length };
    let reading = Reading { levels: [(QuotaWindow::Short, level)].into(), ..Reading::default() };
    ops(world, routine).note_quota(run, &Sighting { login: LoginKey(String::new()), reading, at, began: at }).unwrap();
    length.after(at)
}

pub fn begin(world: &mut World<'_>, run: &OpenRun, routine: Arc<Routine>, revision: Revision) {
    world.witness.sees_start(run, world.drivers.contains_key(&run.id));
    let progress = world.db.progress(run.id).unwrap().unwrap_or_else(|| {
        let (events, mut progress) = (ops(world, &routine).take_events(run).unwrap(), RunProgress::default());
        progress.bar = (events.is_empty() && run.cause == Cause::Event).then_some(Bar::NoEvents);
        progress.fan.child_of = run.parent.zip(run.item.clone());
        progress
    });
    let mut driver =
        Driver { routine, parent: run.parent, revision, progress, has_made_a_pass: false, is_on_own_agent: false };
    if driver.progress.passes.is_in_pass {
        driver.progress.record_pass(&driver.routine, &WorkReport::new(WorkEnd::Stopped(Stop::Shutdown)));
    }
    go_on(world, run.id, driver);
}

/// Until its next pass has begun, or it leaves off.
fn go_on(world: &mut World<'_>, id: RunId, mut driver: Driver) {
    let db = world.db;
    let conclusion = loop {
        let Driver { routine, progress, has_made_a_pass, revision, parent, is_on_own_agent } = &mut driver;
        let orders = db.orders(id, progress.steering.heard).unwrap().into_iter().filter(|_| routine.goes_on());
        if let Some(newer) =
            orders.filter_map(|(id, order)| progress.heed(routine, id, order)).last().filter(|it| it.0 > revision.0)
        {
            db.set_revision(id, newer).unwrap();
            break driver.waits(LeftOff::Steer);
        }
        match policy::next(routine, progress) {
            Next::End(ending) => {
                db.save_progress(id, progress).unwrap();
                break Conclusion::Ended(ending);
            }
            Next::Wait(request) => break driver.waits(LeftOff::Person(request)),
            Next::Check(gate, _) => {
                let holds = world.witness.sees_check(id, gate, world.is_gate_open);
                progress.record_check(gate, Finding::of(holds, Proof::Verified, String::new()));
            }
            Next::Begin => progress.grounds.outset = Some(Default::default()),
            Next::Accept => progress.record_accepted(false),
            Next::Prove(gate) => progress.record_evidence(routine, gate, &Default::default()),
            Next::List(each) => {
                let Items::Listed(items) = &each.items else { panic!("{each:?}") };
                (progress.fan.items, progress.passes.has_spent) = (Some(items.len()), true);
                db.add_items(id, items, each.parallel, false).unwrap();
            }
            Next::Gather => match db.children(id).unwrap() {
                children if children.iter().any(|it| it.state != RunState::Ended) => {
                    break driver.waits(LeftOff::Children);
                }
                children => progress.fan.gathered = Some(Gathered { children, reports: Vec::new() }),
            },
            Next::Pass => {
                let turn = (*has_made_a_pass && world.is_wanted[Lane::of(routine) as usize]).then_some(Turn::Slot);
                match ops(world, routine).admit_step(id, &lineup(routine), turn).unwrap() {
                    Admission::Refused(gauge) => progress.bar = Some(Bar::Budget(Refusal::Spent(gauge))),
                    Admission::Waits(left_off) => {
                        progress.forget_checks();
                        break driver.waits(left_off);
                    }
                    Admission::Go(place, _) => {
                        *is_on_own_agent = place == 0 && routine.uses_agent();
                        if *is_on_own_agent {
                            world.witness.sees_own_agent(id, world.now);
                            report_quota(world, id, routine, 10);
                        }
                        world.witness.sees_pass(id, routine, progress.passes.last.is_none());
                        world.witness.sees_brief(id, *parent, &progress.steering.words, *revision);
                        progress.passes.is_in_pass = true;
                        db.save_progress(id, progress)
                            .and_then(|()| db.begin_pass(id, progress.passes.started + 1, None, world.now))
                            .unwrap();
                        return drop(world.drivers.insert(id, driver));
                    }
                }
            }
            step => panic!("nothing here has a step such as {step:?}"),
        }
    };
    world.conclusions.push((id, conclusion));
}

pub fn end_pass(world: &mut World<'_>, id: RunId, reply: Reply) {
    let (db, mut driver) = (world.db, world.drivers.remove(&id).unwrap());
    let (routine, pass) = (Arc::clone(&driver.routine), driver.progress.passes.started + 1);
    let end = match reply {
        Reply::Fails => WorkEnd::Failed("no".to_owned()),
        _ if !routine.uses_agent() => WorkEnd::Exited,
        Reply::BadKey => WorkEnd::Troubled(ProviderError::new(ProviderErrorKind::Auth, "")),
        Reply::Quota if driver.is_on_own_agent => {
            world.witness.used_up_until = Some(report_quota(world, id, &routine, 95));
            WorkEnd::HeldUp(ProviderError::new(ProviderErrorKind::Quota, ""))
        }
        Reply::RateLimit => {
            let hold = Hold {
                account: account(),
                by: HeldBy::Provider,
                until: Period::minutes(30).after(world.now),
                reason: "a 429".to_owned(),
            };
            world.witness.limited_until = Some(hold.until);
            driver.progress.passes.is_in_pass = false;
            driver.progress.forget_checks();
            db.withdraw_pass(id, pass).unwrap();
            return world.conclusions.push((id, driver.waits(LeftOff::Agent(hold, lineup(&routine)))));
        }
        Reply::Some | Reply::Done | Reply::Asks | Reply::Quota => call(world, id, pass, &driver),
    };
    world.witness.done.extend((reply == Reply::Done && end == WorkEnd::Exited).then_some(id));
    let text = if reply == Reply::Asks { "<ask>Which?</ask>" } else { "Some." };
    record(world, id, &mut driver, &WorkReport { reply: text.to_owned(), ..WorkReport::new(end) });
    go_on(world, id, Driver { has_made_a_pass: true, ..driver });
}

fn record(world: &World<'_>, id: RunId, driver: &mut Driver, report: &WorkReport) {
    let result = driver.progress.record_pass(&driver.routine, report);
    world.db.end_pass(id, driver.progress.passes.started, &result, report, world.now).unwrap();
}

/// Through the proxy's own reservation.
fn call(world: &mut World<'_>, run: RunId, pass: u32, driver: &Driver) -> WorkEnd {
    let (routine, now) = (&driver.routine, world.now.to_zoned_datetime(world.config.timezone.clone()));
    let (payer, limits) = (Payer { routine: &routine.name, run, pass }, ops(world, routine).limits(run).unwrap());
    let ask = Ask {
        id: "c".to_owned(),
        model: "m".to_owned(),
        input: CALL - 1,
        output: 1,
        answers: 1,
        asks_long_cache: false,
        price: None,
    };
    match world.db.reserve(payer, &ask, &limits, &now).unwrap() {
        Grant::Refused(refusal) => WorkEnd::OverBudget(refusal),
        Grant::Wait => panic!("a call waits, with none in flight"),
        Grant::Go(cap) => {
            world.witness.sees_call(&routine.name, driver.parent.unwrap_or(run), now.date());
            world.db.book(payer, &ask.at_worst(cap), &now).map(|()| WorkEnd::Exited).unwrap()
        }
    }
}

pub fn stop(world: &mut World<'_>, runs: &Runs, stop: Stop) {
    let is_meant = |id: &RunId, driver: &mut Driver| {
        driver.parent.iter().chain([id]).any(|id| runs.includes(*id, &driver.routine.name))
    };
    for (id, mut driver) in world.drivers.extract_if(.., is_meant).collect::<Vec<_>>() {
        record(world, id, &mut driver, &WorkReport::new(WorkEnd::Stopped(stop)));
        let conclusion = match LeftOff::for_stop(stop, &driver.routine) {
            Some(left_off) => driver.waits(left_off),
            None => policy::stopped(stop).into(),
        };
        world.conclusions.push((id, conclusion));
    }
}
