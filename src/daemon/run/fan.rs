//! The steps of a fan-out's parent: listing the items, and gathering what the children made of them.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;

use super::driver::{Driver, Leave};
use super::place::Place;
use super::{Job, Wait, foreground};
use crate::model::fan::{Each, Items, MAX_ITEMS, Part, Tally};
use crate::model::fault::Result;
use crate::model::text::{clipped, one_line};
use crate::rules::policy::Gathered;
use crate::system::store::Db;
use crate::work::exec::steps::{List, WriteChildren};
use crate::work::exec::too_many;

/// Of all the children's reports in the prompt, though each gets a little however many there are.
const MAX_REPORTS: usize = 96 * 1024;
const LEAST_REPORT: usize = 160;

impl Driver<'_> {
    pub async fn list(&mut self, each: &Each) -> Result<(), Leave> {
        let (mut items, parallel) = (self.step(List { items: each.items.clone() }).await??, each.parallel);
        let remembers = matches!(each.items, Items::Tasks(_));
        if remembers {
            items = self.job.record(move |job, db| db.undone_items(&job.routine.name, &items)).await;
        }
        if items.len() > MAX_ITEMS {
            return Err(too_many().into());
        }
        (self.progress.fan.items, self.progress.passes.has_spent) = (Some(items.len()), !items.is_empty());
        self.commit(move |job, db| db.add_items(job.id, &items, parallel, remembers)).await;
        Ok(())
    }

    pub async fn gather(&mut self) -> Result<(), Leave> {
        let Some((gathered, file)) = self.job.record(gathered).await else { return Err(Leave::Waits(Wait::Children)) };
        self.step(WriteChildren { json: file }).await?;
        if let Place::Away(away) = &mut self.place {
            away.import_children().await?;
        }
        self.progress.fan.gathered = Some(gathered);
        // What it found before the children worked says nothing now.
        self.progress.checks.until = None;
        self.progress.bar = self.job.record(|job, db| job.budget_bar(db)).await;
        Ok(())
    }

    /// With no daemon to start the children, their parent does.
    pub async fn raise_children(&mut self) -> Result<(), Leave> {
        let job = self.job;
        let (Part::Parent(routine), Some(each)) = (&job.routine.part, &job.routine.each) else { return Ok(()) };
        let mut at_work = FuturesUnordered::new();
        let mut left =
            job.record(|job, db| db.children(job.id)).await.into_iter().filter(|child| child.run.is_none()).count();
        let mut failure = None;
        loop {
            while at_work.len() < each.parallel as usize
                && left > 0
                && failure.is_none()
                && self.stop.borrow().is_none()
            {
                at_work.push(foreground::child(Job { routine: Arc::clone(routine), ..job.clone() }, self.stop.clone()));
                left -= 1;
            }
            match at_work.next().await {
                Some(Ok(Some(run))) => {
                    let item = one_line(run.item.as_deref().unwrap_or_default(), 60);
                    self.place.note(&format!("{item}: run {} {}: {}", run.id, run.label(), one_line(run.gist(), 200)));
                }
                Some(Ok(None)) => {}
                Some(Err(fault)) => failure = Some(fault),
                None => break,
            }
        }
        let stop = *self.stop.borrow();
        failure.map(Leave::from).or(stop.map(Leave::from)).map_or(Ok(()), Err)
    }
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
        let said =
            run.reason.iter().filter(|_| !run.went_well()).chain(&run.reply).cloned().collect::<Vec<_>>().join("\n");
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
