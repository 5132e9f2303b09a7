//! Polling GitHub for a `github_pr` trigger, and doing there what its runs have decided.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::polling::{Lookout, Poller};
use super::{Listener, Post, Shared};
use crate::daemon::command::{Command, Runs};
use crate::model::event::{Detail, Event};
use crate::model::period::Period;
use crate::model::proposal::Proposal;
use crate::model::pull::{Deed, PullRef, PullWatch, Which};
use crate::rules::triage::github::View;
use crate::rules::triage::pull;
use crate::system::github::{Client, Snag};

pub(super) struct Pulls {
    pub post: Post,
    pub watch: PullWatch,
    /// Else its routine has finished or is paused, and it only does what is still due.
    pub is_active: bool,
}

impl Listener for PullWatch {
    fn listen(&self, post: Post, shared: &Shared, is_active: bool) -> Option<BoxFuture<'static, ()>> {
        Some(Poller::new(Pulls { post, watch: self.clone(), is_active }).listen(Arc::clone(&shared.github)).boxed())
    }
}

impl Lookout for Pulls {
    fn post(&self) -> &Post {
        &self.post
    }

    fn every(&self) -> Period {
        self.watch.poll
    }

    async fn host(&self) -> Result<Option<String>, Snag> {
        if self.watch.which != Which::Opened {
            return Ok(Some(self.watch.host.clone()));
        }
        let opened = self.proposals().await?.into_iter().filter(|it| it.open().is_some());
        Ok(opened.filter_map(|it| it.destination).map(|to| to.hosted.host).next())
    }

    async fn look(&self, client: &mut Client) -> Result<Option<String>, Snag> {
        let named = |number| PullRef { repository: self.watch.repository.clone(), number };
        let mut names: BTreeSet<_> = match self.watch.which {
            Which::One(number) => [named(number)].into(),
            Which::Mine => client.mine(&self.watch.repository).await?.into_iter().map(named).collect(),
            Which::Opened => {
                self.proposals().await?.iter().filter_map(Proposal::open).map(|it| it.name.clone()).collect()
            }
        };
        // One that has left the list is looked at once more, to learn that it is closed.
        let known = self.post.write(|ops, _| ops.db.pulls(&ops.routine.name)).await?;
        names.extend(known.into_iter().filter(|it| it.source == self.post.source).map(|it| it.name));
        let mut result = Ok(None);
        for name in names {
            let view = client.view(&name).await;
            let unseen = view.as_ref().ok().and_then(|view| view.unseen.clone());
            match async { self.tend(client, name, view?).await }.await {
                Err(limit @ Snag::Limit(_)) => return Err(limit),
                other => result = result.and_then(|before: Option<_>| other.map(|()| before.or(unseen))),
            }
        }
        result
    }
}

impl Pulls {
    async fn proposals(&self) -> Result<Vec<Proposal>, Snag> {
        Ok(self.post.write(|ops, _| ops.db.live_proposals_of(&ops.routine.name)).await?)
    }

    async fn tend(&self, client: &mut Client, name: PullRef, view: View) -> Result<(), Snag> {
        let asked = name.clone();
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
        let is_own_draft = |it: &Proposal| it.open().is_some_and(|it| it.name == name && it.awaits_green);
        let is_to_mark =
            view.pull.draft && self.watch.which == Which::Opened && self.proposals().await?.iter().any(is_own_draft);
        let is_ready = pull::is_ready(&view, &self.watch) && (!view.pull.draft || is_to_mark);
        let (view, asked) = (Arc::new(view), name.clone());
        let seen = Arc::clone(&view);
        let taken = self.post.write(move |ops, source| ops.take_in_pull(source, asked, &seen, &standing, is_ready));
        let (has_news, is_steadily_ready) = taken.await?;
        if has_news {
            self.post.nudge();
        }
        if is_to_mark && is_steadily_ready {
            self.mark_ready(client, &name, &view).await?;
        }
        self.act(client, &name, &view, events).await
    }

    /// Once: a person who makes it a draft again has the last word.
    async fn mark_ready(&self, client: &mut Client, name: &PullRef, view: &View) -> Result<(), Snag> {
        let refusal = match client.mark_ready(&view.pull.node_id).await {
            Err(Snag::Refused(why, _)) => Some(why),
            marked => marked.map(|_| None)?,
        };
        let name = name.clone();
        self.post.write(move |ops, _| ops.note_marked(&name, refusal)).await?;
        self.post.nudge();
        Ok(())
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
                Err(Snag::Refused(why, _)) => Some(why),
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
        self.post.nudge();
        if is_last {
            self.post.engine.command(Command::Finish(routine.name.clone(), reason)).await?;
        }
        Ok(())
    }
}
