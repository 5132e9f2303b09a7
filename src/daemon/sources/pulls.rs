//! Polling GitHub for a `github_pr` trigger, and doing there what its runs have decided.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Listener, Post, Shared};
use crate::daemon::command::{Command, Runs};
use crate::model::event::{Detail, Event};
use crate::model::fault::{Diagnostic, Fault};
use crate::model::period::Period;
use crate::model::pull::{Deed, PullRef, PullWatch};
use crate::rules::triage::github::View;
use crate::rules::triage::pull;
use crate::system::github::{self, Client, Pages, Snag};
use crate::system::load::Surroundings;
use crate::system::os::clock;

/// Polls in a row that fail for a passing reason before the owner is told.
const PATIENCE: u32 = 5;
const LONGEST_REST: Period = Period::hours(1);

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    pages: Pages,
    resting_until: Timestamp,
}

pub(super) struct Poller {
    post: Post,
    watch: PullWatch,
    /// Else its routine has finished, and it only does what is still due.
    is_active: bool,
    /// Made anew after a failure, which a new token may cure.
    client: Option<Client>,
    failures: u32,
}

impl From<Fault> for Snag {
    fn from(fault: Fault) -> Self {
        Self::Passing(fault.to_string())
    }
}

impl Listener for PullWatch {
    fn listen(&self, post: Post, shared: &Shared, is_active: bool) -> Option<BoxFuture<'static, ()>> {
        Some(listen(Poller::new(post, self.clone(), is_active), Arc::clone(&shared.github)).boxed())
    }
}

async fn listen(mut poller: Poller, turn: Arc<Mutex<Timestamp>>) {
    loop {
        let rest = poller.poll(&mut *turn.lock().await).await;
        tokio::time::sleep(rest.as_duration()).await;
    }
}

impl Poller {
    pub fn new(post: Post, watch: PullWatch, is_active: bool) -> Self {
        Self { post, watch, is_active, client: None, failures: 0 }
    }

    /// Looks once, unless GitHub is not to be asked until `resting_until`. Returns the time until the next.
    pub async fn poll(&mut self, resting_until: &mut Timestamp) -> Period {
        let client = match self.client.take() {
            Some(client) => Ok(client),
            None => self.connect(resting_until).await,
        };
        let (mut client, result) = match client {
            Ok(client) if *resting_until > clock::now() => {
                self.client = Some(client);
                return Period::between(clock::now(), *resting_until).min(self.watch.poll);
            }
            Ok(mut client) => {
                let result = self.look(&mut client).await;
                (Some(client), result)
            }
            Err(snag) => (None, Err(snag)),
        };
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        let doubled = |period: Period| period.times(1 << self.failures.saturating_sub(1).min(12));
        let (mut rest, now) = (self.watch.poll, clock::now());
        let mut until = client.as_ref().and_then(|client| client.spent_until);
        match &result {
            Ok(()) => self.post.note_trouble(None).await,
            Err(Snag::Limit(end)) => until = end.or(Some(doubled(Period::minutes(1)).after(now))),
            Err(Snag::Passing(_)) if self.failures < PATIENCE => {}
            Err(Snag::Passing(why) | Snag::Refused(why)) => {
                self.post.note_trouble(Some(why.clone())).await;
                rest = doubled(rest).min(Period::minutes(15).max(rest));
            }
        }
        *resting_until = until.map_or(*resting_until, |until| until.min(LONGEST_REST.after(now)));
        if let Some(client) = &mut client {
            if result.is_ok() {
                client.forget_unused();
            }
            let memory = Memory { pages: client.pages.clone(), resting_until: *resting_until };
            let _ = self.post.write(move |ops, source| ops.db.save_memory(&ops.routine.name, source, &memory)).await;
        }
        self.client = client.filter(|_| result.is_ok());
        rest
    }

    async fn connect(&self, resting_until: &mut Timestamp) -> Result<Client, Snag> {
        let (config, routine) = (self.post.config(), &self.post.routine);
        let around = Surroundings::of(&config, Some(routine));
        let refused = |diagnostic: Diagnostic| Snag::Refused(diagnostic.to_string());
        let api = github::api_url(&self.watch, &around).map_err(refused)?;
        let token = github::token(&self.watch, &around).await.map_err(refused)?;
        let secrets = around.secrets(&config.secret_variables(routine), [token.clone()])?;
        let memory: Memory =
            self.post.write(|ops, source| ops.db.memory(&ops.routine.name, source)).await?.unwrap_or_default();
        *resting_until = memory.resting_until.min(LONGEST_REST.after(clock::now())).max(*resting_until);
        Client::new(api, token, secrets, memory.pages)
    }

    async fn look(&self, client: &mut Client) -> Result<(), Snag> {
        let mut numbers: BTreeSet<_> = self.watch.number.into_iter().collect();
        if numbers.is_empty() {
            numbers.extend(client.mine(&self.watch.repository).await?);
            // One that has left the list is looked at once more, to learn that it is closed.
            let known = self.post.write(|ops, _| ops.db.pulls(&ops.routine.name)).await?;
            numbers.extend(known.into_iter().filter(|it| it.source == self.post.source).map(|it| it.name.number));
        }
        let mut result = Ok(());
        for number in numbers {
            match self.tend(client, PullRef { repository: self.watch.repository.clone(), number }).await {
                Err(limit @ Snag::Limit(_)) => return Err(limit),
                other => result = result.and(other),
            }
        }
        result
    }

    async fn tend(&self, client: &mut Client, name: PullRef) -> Result<(), Snag> {
        let (view, asked) = (client.view(&name).await?, name.clone());
        if view.pull.state == "closed" {
            return self.close(name, if view.pull.merged { "merged" } else { "closed" }).await;
        }
        let known = self.post.write(move |ops, _| {
            let routine = &ops.routine.name;
            Ok((ops.db.pull(routine, &asked)?, ops.db.events_on(routine, &asked)?))
        });
        let (known, events) = known.await?;
        // Another of the routine's triggers covers it too, and was there first.
        if known.as_ref().is_some_and(|known| known.source != self.post.source) {
            return Ok(());
        }
        if !self.is_active {
            return self.act(client, &name, &view, events).await.map(|()| self.post.nudge());
        }
        let keys: HashSet<_> = events.iter().map(|event| &event.key).collect();
        let mut standing = pull::standing(&name, &view, &self.watch, known.is_none());
        for arrival in standing.iter_mut().filter(|arrival| !keys.contains(&arrival.key)) {
            if let Detail::FailedCheck { job: Some(job), .. } = arrival.detail {
                client.job_log(&name, job).await?.iter().for_each(|log| pull::add_log(arrival, log));
            }
        }
        let (view, is_ready) = (Arc::new(view.clone()), pull::is_ready(&view, &self.watch));
        let (seen, asked) = (Arc::clone(&view), name.clone());
        if self.post.write(move |ops, source| ops.take_in_pull(source, asked, &seen.pull, &standing, is_ready)).await? {
            self.post.nudge();
        }
        self.act(client, &name, &view, events).await
    }

    /// `view` is newer than any earlier try, so it shows whether one that was cut off got through.
    async fn act(&self, client: &mut Client, name: &PullRef, view: &View, events: Vec<Event>) -> Result<(), Snag> {
        // GitHub runs no job again while its workflow is at work, as it is after one re-run.
        let mut may_rerun = pull::checks_have_ended(view);
        for event in events {
            let Some(deed) = event.decision.as_ref().and_then(|decision| decision.due()) else { continue };
            let is_needed = match deed {
                Deed::Reply { .. } => !pull::is_answered(view, &self.watch, event.key.as_deref().unwrap_or_default()),
                Deed::Rerun { job } if view.checks.iter().all(|check| check.id != *job) => false,
                Deed::Rerun { .. } if std::mem::take(&mut may_rerun) => true,
                Deed::Rerun { .. } => continue,
            };
            let refusal = match if is_needed { client.perform(name, deed).await } else { Ok(()) } {
                Err(Snag::Refused(why)) => Some(why),
                done => done.map(|()| None)?,
            };
            self.post.write(move |ops, _| ops.close_act(event, refusal)).await?;
            self.post.nudge();
        }
        Ok(())
    }

    async fn close(&self, name: PullRef, how: &str) -> Result<(), Snag> {
        let (reason, routine) = (format!("{name} was {how}"), &self.post.routine);
        let why = reason.clone();
        let (runs, is_last) = self.post.write(move |ops, source| ops.close_pull(source, &name, &why)).await?;
        for run in runs {
            self.post.engine.command(Command::Stop(Runs::One(run))).await?;
        }
        if is_last && self.watch.number.is_some() {
            self.post.engine.command(Command::Finish(routine.name.clone(), reason)).await?;
        }
        Ok(())
    }
}
