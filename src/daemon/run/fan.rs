//! The steps of a fan-out's parent: listing the items, and gathering what the children made of them.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;

use super::session::{Leave, Session};
use crate::daemon::ops::LeftOff;

use super::{Job, foreground};
use crate::model::fan::{Each, Items, MAX_ITEMS, Part, Tally};
use crate::model::fault::Result;
use crate::model::run::Outcome;
use crate::model::text::{clipped, one_line};
use crate::rules::policy::Gathered;
use crate::system::store::Db;
use crate::work::exec::steps::{List, ReadProgress, WriteChildren};
use crate::work::exec::too_many;

/// Of all the children's reports in the prompt, though each gets a little however many there are.
const MAX_REPORTS: usize = 96 * 1024;
const LEAST_REPORT: usize = 160;

pub(super) async fn list(run: &mut Session, each: &Each) -> Result<(), Leave> {
    let (mut items, parallel) = (run.step(List { items: each.items.clone() }).await??, each.parallel);
    let remembers = each.once || matches!(each.items, Items::Tasks(_));
    if let Items::Tasks(file) = &each.items {
        let tasks = run.step(ReadProgress { file: file.clone(), blocked: Vec::new() }).await?;
        run.progress.record_tasks(tasks.as_ref());
        items = run.job.record(move |job, db| db.undone_items(&job.routine.name, &items)).await?;
    } else if each.once {
        items = run.job.record(move |job, db| db.new_items(&job.routine.name, &items)).await?;
    }
    if items.len() > MAX_ITEMS {
        return Err(too_many().into());
    }
    (run.progress.fan.items, run.progress.passes.has_spent) = (Some(items.len()), !items.is_empty());
    run.commit(move |job, db| db.add_items(job.id, &items, parallel, remembers)).await?;
    Ok(())
}

pub(super) async fn gather(run: &mut Session) -> Result<(), Leave> {
    let Some((gathered, file)) = run.job.record(gathered).await? else { return Err(Leave::Waits(LeftOff::Children)) };
    run.step(WriteChildren { json: file }).await?;
    run.executor.import_children().await?;
    run.progress.fan.gathered = Some(gathered);
    // What it found before the children worked says nothing now.
    run.progress.checks.until = None;
    run.progress.bar = run.job.record(|job, db| job.budget_bar(db)).await?;
    Ok(())
}

/// With no daemon to start the children, their parent does.
pub(super) async fn raise_children(run: &mut Session) -> Result<(), Leave> {
    let job = run.job.clone();
    let (Part::Parent(routine), Some(each)) = (&job.routine.part, &job.routine.each) else { return Ok(()) };
    let mut at_work = FuturesUnordered::new();
    let mut left =
        job.record(|job, db| db.children(job.id)).await?.into_iter().filter(|child| child.run.is_none()).count();
    let mut failure = None;
    loop {
        while at_work.len() < each.parallel as usize && left > 0 && failure.is_none() && run.stop().is_none() {
            at_work.push(foreground::child(job.clone(), Arc::clone(routine), run.stop_signal()));
            left -= 1;
        }
        match at_work.next().await {
            Some(Ok(Some(child))) => {
                let item = one_line(child.item.as_deref().unwrap_or_default(), 60);
                run.note(&format!("{item}: run {} {}: {}", child.id, child.label(), one_line(child.gist(), 200)));
            }
            Some(Ok(None)) => {}
            Some(Err(fault)) => failure = Some(fault),
            None => break,
        }
    }
    let stop = run.stop();
    failure.map(Leave::from).or(stop.map(Leave::from)).map_or(Ok(()), Err)
}

/// With the text of `LOOPD_CHILDREN_FILE`. `None` while a child has yet to end.
fn gathered(job: &Job, db: Db<'_>) -> Result<Option<(Gathered, String)>> {
    let children = db.children(job.id)?;
    let Tally { total, ended, .. } = Tally::of(&children);
    if ended < total {
        return Ok(None);
    }
    let (mut reports, mut entries, share) =
        (Vec::new(), Vec::new(), (MAX_REPORTS / children.len().max(1)).max(LEAST_REPORT));
    let has_reduce = job.routine.each.as_ref().is_some_and(|each| each.reduce.is_some());
    for run in children.iter().filter(|_| has_reduce).filter_map(|child| db.run(child.run?).ok()) {
        let (item, branch) =
            (run.item.as_deref().unwrap_or_default(), run.branch.as_ref().map(|it| format!(", on the branch {it}")));
        let said = run
            .reason
            .iter()
            .filter(|_| !run.went_well() || run.outcome == Some(Outcome::Claimed))
            .chain(&run.reply)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n");
        reports.push(format!(
            "{}: {}{}\n{}",
            one_line(item, 120),
            run.label(),
            branch.unwrap_or_default(),
            clipped(&said, share)
        ));
        let entry = json!({ "item": item, "run": run.id, "outcome": run.outcome, "reason": run.reason, "reply": run.reply, "branch": run.branch });
        entries.push(entry.to_string());
    }
    Ok(Some((Gathered { children, reports }, format!("[\n{}\n]\n", entries.join(",\n")))))
}
