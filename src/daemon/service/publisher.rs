//! Opens the pull requests that are due, and looks whether one has been closed while `max_open` holds work back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::Service;
use super::publish::Wanted;
use crate::daemon::ops::Ops;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;
use crate::model::routine::Routine;
use crate::rules::routine;
use crate::system::github::{self, Client, Snag};
use crate::system::os::clock;
use crate::system::store::Db;

/// Tries that fail for a passing reason before the owner is told.
const PATIENCE: u32 = 5;
const LOOK_EVERY: Period = Period::seconds(15);

#[derive(Default)]
struct Publisher {
    /// How often each has failed, and when it is tried next.
    retries: HashMap<RunId, (u32, Timestamp)>,
    holds: HashMap<RoutineName, Hold>,
}

/// Of a routine whose work `max_open` holds back.
#[derive(Default)]
struct Hold {
    next_look: Timestamp,
    /// Kept for its ETags.
    client: Option<Client>,
    is_told: bool,
}

impl Service {
    /// `wanted` is rung when a routine with pull requests has been planned, and `outbox` when there may be a message.
    pub(super) async fn publish_what_is_due(self, wanted: Arc<Notify>, outbox: Arc<Notify>) {
        let mut publisher = Publisher::default();
        loop {
            let next = Box::pin(publisher.round(&self)).await.unwrap_or_else(|fault| {
                tracing::warn!("pull requests are put off: {fault}");
                Some(Period::minutes(1).after(clock::now()))
            });
            outbox.notify_one();
            let rest = next.map(|next| Period::between(clock::now(), next).clamp(Period::ZERO, Period::hours(1)));
            tokio::select! {
                () = wanted.notified() => {}
                () = tokio::time::sleep(rest.unwrap_or(Period::ZERO).as_duration()), if rest.is_some() => {}
            }
        }
    }

    /// Notes which of a routine's pull requests have been closed, and returns whether any has.
    async fn note_closed(
        &self,
        routine: &Arc<Routine>,
        config: &Arc<Config>,
        client: &mut Option<Client>,
    ) -> Result<bool, Snag> {
        let (name, mut has_news) = (routine.name.clone(), false);
        for proposal in self.store.read(move |db| db.live_proposals_of(&name)).await? {
            let Some((opened, to)) = proposal.open().cloned().zip(proposal.destination) else { continue };
            let client = match client {
                Some(client) => client,
                None => client.insert(github::connect(&to.hosted.host, config, routine).await?),
            };
            if client.proposed(&opened.name).await?.state == "closed" {
                has_news |= self.with_ops(routine, config, move |ops| ops.close_proposal(&opened.name)).await?;
            }
        }
        Ok(has_news)
    }

    /// For `loopctl run`, which has no queue to wait in.
    pub(super) async fn refuse_past_max_open(&self, routine: &Routine, config: &Config) -> Result<()> {
        let (routine, config) = (&Arc::new(routine.clone()), &Arc::new(config.clone()));
        let is_full = async || {
            Ok::<_, Fault>(self.with_ops(routine, config, |ops| ops.room_for_proposals(&[])).await? == Some(0))
        };
        if is_full().await? && (!self.note_closed(routine, config, &mut None).await? || is_full().await?) {
            let fault = Fault::refused(format!("`{}` has as many open pull requests as its max_open", routine.name));
            return Err(fault.fix("merge or close one, or raise `max_open` in `pr`"));
        }
        Ok(())
    }

    async fn with_ops<T: Send + 'static>(
        &self,
        routine: &Arc<Routine>,
        config: &Arc<Config>,
        work: impl FnOnce(Ops<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (routine, config) = (Arc::clone(routine), Arc::clone(config));
        self.store
            .write(move |db| work(Ops { db, config: &config, routine: &routine, now: clock::now(), sends: true }))
            .await
    }
}

struct Agenda {
    due: Vec<RunId>,
    held: BTreeMap<RoutineName, Arc<Routine>>,
}

/// Under the brake nothing leaves this machine.
fn agenda(db: Db<'_>, config: &Config) -> Result<Agenda> {
    let mut live = db.live_proposals()?;
    if db.is_braked()? {
        let is_freed = |name| db.named(name).is_ok_and(|it| it.standing.is_active());
        live = live.iter().filter(|it| is_freed(&it.routine)).cloned().collect();
    }
    let mut held = BTreeMap::new();
    for name in live.iter().map(|it| &it.routine).collect::<BTreeSet<_>>() {
        let Some(record) = db.record(name)? else { continue };
        let Ok(routine) = routine::parse(&db.snapshot(name, record.revision)?).map(|it| it.routine) else { continue };
        if (Ops { db, config, routine: &routine, now: clock::now(), sends: false }).is_held_by_proposals()? {
            held.insert(name.clone(), Arc::new(routine));
        }
    }
    Ok(Agenda { due: live.iter().filter(|it| it.is_due).map(|it| it.run).collect(), held })
}

impl Publisher {
    /// Returns when there is more to do by itself.
    async fn round(&mut self, service: &Service) -> Result<Option<Timestamp>> {
        let (config, own) = (service.config(), service.config());
        let Agenda { due, held } = service.store.read(move |db| agenda(db, &own)).await?;
        self.retries.retain(|run, _| due.contains(run));
        self.holds.retain(|name, _| held.contains_key(name));
        for run in due {
            let (failures, not_before) = self.retries.get(&run).copied().unwrap_or_default();
            if not_before > clock::now() {
                continue;
            }
            self.retries.remove(&run);
            if let Err(snag) = service.publish(run, Wanted::AsDue { is_overdue: failures + 1 == PATIENCE }).await {
                let (limit, fault) = (snag.not_before, snag.fault);
                tracing::warn!(run = run.0, "run {run} has no pull request yet: {fault}");
                let wait = Period::seconds(2).times(1 << (2 * failures.min(8))).min(Period::minutes(15));
                self.retries.insert(run, (failures + 1, wait.after(clock::now()).max(limit.unwrap_or_default())));
            }
        }
        for (name, routine) in held {
            let hold = self.holds.entry(name.clone()).or_default();
            if hold.next_look > clock::now() {
                continue;
            }
            let every = routine.on.iter().filter_map(|it| it.source.poll()).min().unwrap_or(LOOK_EVERY);
            let closed = service.note_closed(&routine, &config, &mut hold.client).await;
            hold.next_look = match &closed {
                Ok(_) => every.after(clock::now()),
                Err(Snag::Limit(Some(end))) => *end,
                Err(_) => every.max(Period::minutes(1)).after(clock::now()),
            };
            hold.client.take_if(|_| closed.is_err());
            if closed == Ok(true) {
                service.engine.iter().for_each(|engine| engine.nudge(name.clone()));
            } else if !std::mem::replace(&mut hold.is_told, true) {
                service.with_ops(&routine, &config, |ops| ops.tell_of_max_open()).await?;
            }
        }
        Ok(self.retries.values().map(|(_, at)| *at).chain(self.holds.values().map(|it| it.next_look)).min())
    }
}
