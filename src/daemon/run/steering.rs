//! Between two steps: taking in its owner's orders, and telling of the tasks that it passes over.

use super::session::{Leave, Session};
use crate::daemon::ops::LeftOff;
use crate::model::notice::{Alert, Kind};
use crate::model::story::TimelineEvent;
use crate::system::os::clock;
use crate::work::exec::steps::Accept;

pub(super) async fn heed(run: &mut Session) -> Result<(), Leave> {
    if !run.job.routine.goes_on() {
        return Ok(());
    }
    tell_of_blocked(run).await?;
    let heard = run.progress.steering.heard;
    let orders = run.job.record(move |job, db| db.orders(job.id, heard)).await?;
    let revisions = orders.into_iter().filter_map(|(id, order)| run.progress.heed(&run.job.routine, id, order));
    let Some(revision) = revisions.last().filter(|it| it.0 > run.job.revision.0) else { return Ok(()) };
    // It starts anew under that, as its folder's variables and its worker's reading of it change too.
    run.commit(move |job, db| db.set_revision(job.id, revision)).await?;
    Err(Leave::Waits(LeftOff::Steer))
}

async fn tell_of_blocked(run: &mut Session) -> Result<(), Leave> {
    let (tasks, pass) = (std::mem::take(&mut run.progress.obstacles.unannounced), run.progress.passes.started);
    if tasks.is_empty() {
        return Ok(());
    }
    let told = run.commit(move |job, db| {
        tasks.iter().try_for_each(|task| {
            db.tell(job.id, pass, TimelineEvent::Blocked { text: task.clone() }, clock::now())?;
            job.warn(db, Alert::new(Kind::Blocked, &format!("This task is passed over: {task}")))
        })
    });
    Ok(told.await?)
}

pub(super) async fn accept(run: &mut Session) -> Result<(), Leave> {
    let (work, rules) = (run.progress.steering.to_accept.clone().unwrap_or_default(), run.job.routine.own_rules());
    let has_begun = run.progress.grounds.outset.is_some();
    let has_new_tests = run.step(Accept { work, rules: rules.filter(|_| has_begun) }).await?;
    run.progress.record_accepted(has_new_tests);
    Ok(())
}
