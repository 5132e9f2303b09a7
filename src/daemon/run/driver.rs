//! The loop of one run.

use std::sync::Arc;
use std::time::Duration;

use super::executor::{self, Kit};
use super::passes::{self, Pacing};
use super::session::{Leave, Session};
use super::{Job, Opened, checks, events, experiment, fan, proof, review, steering, take_turn, worktree};
use crate::daemon::ops::{Conclusion, LeftOff};
use crate::model::run::{Ending, Outcome};
use crate::model::step::Stop;
use crate::rules::lifecycle::{Event, Turn};
use crate::rules::policy::{self, Next, RunProgress};
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::os::stop::StopSignal;
use crate::system::store::Db;
use crate::work::exec::steps::Prepare;

/// How often a run that waits in place looks whether it may go on.
const POLL: Duration = Duration::from_millis(200);

/// Returns the run's locks too, which the caller holds until the conclusion is recorded.
pub async fn drive(job: &Job, opened: Opened, turn: Option<Lock>, stop: StopSignal) -> (Conclusion, Vec<Lock>) {
    let Opened { lock, transcript, progress, waits_in_place } = opened;
    let kit = Kit { transcript, locks: [lock].into_iter().chain(turn).collect(), stop: stop.clone() };
    let (executor, arrived) = executor::open(job, &progress, kit).await;
    let mut run = Session::new(arrived.as_ref().unwrap_or(job).clone(), progress, executor, stop);
    let left = match arrived {
        Ok(_) => Box::pin(follow_policy(&mut run, waits_in_place)).await,
        Err(leave) => Err(leave),
    };
    // Its owner may want to undo that pass, or to work in its folder.
    if run.stop() == Some(Stop::Pause) && left.is_err() {
        Box::pin(proof::keep_last_pass(&mut run)).await;
    }
    run.count_time();
    let mut conclusion = conclude(&mut run, left, waits_in_place);
    let last_words = match &mut conclusion {
        Conclusion::Ended(ending) => {
            Box::pin(proof::wind_up(&mut run, ending)).await;
            ending.reason.extend(worktree::leave(&mut run, ending).await.map(|remark| format!("; {remark}")));
            if run.job.routine.goes_on() && ending.skip.is_none() {
                ending
                    .reason
                    .extend(run.tell(None).await.err().map(|fault| format!("; its progress is lost: {fault}")));
            }
            format!("{}: {}", ending.outcome, ending.reason)
        }
        Conclusion::Waits(_, left_off) => left_off.describe(job.id),
    };
    run.executor.rise().await;
    (conclusion, run.executor.close(&last_words))
}

fn conclude(run: &mut Session, left: Result<Ending, Leave>, waits_in_place: bool) -> Conclusion {
    let own_stop = run.stop();
    let left = left.map_err(|leave| match (leave, own_stop) {
        // A worker is told to stop, and not why. And a git that is cut off can only fail.
        (Leave::Stopped(_), Some(stop)) => stop.into(),
        (Leave::Failed(_), Some(stop)) if run.job.routine.pool.is_none() => stop.into(),
        (leave, _) => leave,
    });
    if matches!(left, Err(Leave::Stopped(Stop::Refresh))) {
        run.progress.passes.idle_in_a_row = 0;
    }
    let (routine, progress) = (&run.job.routine, &run.progress);
    let was_cut_off = progress.passes.last.as_ref().is_some_and(|pass| pass.outcome == Outcome::Interrupted);
    let waits = |left_off| Conclusion::Waits(Box::new(progress.clone()), left_off);
    match left {
        Ok(ending) => ending.into(),
        Err(Leave::Failed(fault)) => policy::complete(Ending::new(Outcome::Failed, fault.to_string()), progress).into(),
        Err(Leave::Waits(_)) if waits_in_place => policy::stopped(Stop::Brake).into(),
        Err(Leave::Waits(left_off)) => waits(left_off),
        Err(Leave::Stopped(stop)) if let Some(left_off) = LeftOff::for_stop(stop, routine) => waits(left_off),
        // On a worker even a single pass outlasts its daemon.
        Err(Leave::Stopped(Stop::Shutdown)) if routine.is_taken_up() && !was_cut_off => waits(LeftOff::Restart),
        Err(Leave::Stopped(Stop::Shutdown)) if own_stop.is_none() && routine.pool.is_some() => {
            Ending::new(Outcome::Interrupted, "its worker stopped during this run").into()
        }
        Err(Leave::Stopped(stop)) => policy::stopped(stop).into(),
    }
}

async fn follow_policy(run: &mut Session, waits_in_place: bool) -> Result<Ending, Leave> {
    let mut pacing = Pacing::default();
    passes::pick_up(run).await?;
    steering::heed(run).await?;
    run.step(Prepare {}).await?;
    events::write_events(run).await?;
    if run.progress.woken.duty.is_some() || run.job.routine.acts_on_github() {
        run.executor.here()?.keep_agents_off().await?;
    }
    loop {
        run.count_time();
        run.heed_terms();
        steering::heed(run).await?;
        let step = match policy::next(&run.job.routine, &run.progress) {
            Next::End(ending) => return Ok(*ending),
            Next::Wait(request) => Err(Leave::Waits(LeftOff::Person(request))),
            _ if let Some(stop) = run.stop() => Err(stop.into()),
            Next::Survey => checks::survey(run).await,
            Next::Check(gate, check) => checks::check(run, gate, check).await,
            Next::Fetch => events::fetch(run).await,
            Next::Push => events::push(run).await,
            Next::Settle => worktree::settle(run).await,
            Next::Remember(guard) => checks::remember(run, guard).await,
            Next::Protect => checks::protect(run).await,
            Next::Begin => proof::begin(run).await,
            Next::Accept => steering::accept(run).await,
            Next::Checkpoint => proof::checkpoint(run).await,
            Next::Prove(gate) => proof::prove(run, gate).await,
            Next::Plan => review::plan(run).await,
            Next::Baseline(metric) => experiment::take_baseline(run, &metric).await,
            Next::Experiment(metric) => experiment::experiment(run, &metric).await,
            Next::Restore => experiment::restore(run).await,
            Next::List(each) => fan::list(run, &each).await,
            Next::Gather => fan::gather(run).await,
            Next::Pass => passes::pass(run, &mut pacing).await,
            Next::Review => review::review(run).await,
            Next::Answer => review::answer(run).await,
        };
        match step {
            Err(Leave::Waits(left_off)) if waits_in_place && left_off != LeftOff::Brake => {
                sit_out(run, left_off).await?
            }
            step => step?,
        }
    }
}

/// Waits as a daemon's run would, with no daemon to wake it.
async fn sit_out(run: &mut Session, left_off: LeftOff) -> Result<(), Leave> {
    let (job, progress, has_children) =
        (run.job.clone(), Arc::new(run.progress.clone()), left_off == LeftOff::Children);
    let hold = if let LeftOff::Agent(hold, _) = &left_off { Some(hold.clone()) } else { None };
    run.note(&left_off.describe(job.id));
    let leave = move |job: &Job, db: Db<'_>| {
        db.open_run(job.id)?.iter().try_for_each(|run| left_off.record(job.ops(db, run), job.id, &progress))
    };
    job.record(leave).await?;
    run.executor.hold_turn(None);
    run.executor.rise().await;
    if has_children {
        fan::raise_children(run).await?;
    }
    let may_queue = || {
        let (own, hold) = (job.clone(), hold.clone());
        job.store.read(move |db| own.on_terms(db, |ops| ops.may_queue(own.id, hold.as_ref())))
    };
    while !may_queue().await.or_else(|it| if it.may_pass { Ok(false) } else { Err(it) })? {
        run.sleep(POLL).await?;
    }
    let queue =
        |turn: Turn| move |job: &Job, db: Db<'_>| db.advance(job.id, &Event::Queue(turn), turn.reason(), clock::now());
    let mut turn = take_turn(&job.routine, &job.places)?;
    job.record(queue(if turn.is_some() { Turn::Slot } else { Turn::Folder })).await?;
    while turn.is_none() {
        run.sleep(POLL).await?;
        turn = take_turn(&job.routine, &job.places)?;
    }
    run.executor.hold_turn(turn.flatten());
    let resume =
        |job: &Job, db: Db<'_>| db.advance(job.id, &Event::Start, None, clock::now()).and_then(|_| db.progress(job.id));
    run.progress = RunProgress { is_settled: run.progress.is_settled, ..job.record(resume).await?.unwrap_or_default() };
    run.skip_time();
    Ok(())
}
