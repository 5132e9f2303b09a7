//! Keeping a pull request's events in step with what GitHub shows.

use std::collections::HashSet;

use super::Ops;
use crate::model::event::{Arrival, Detail, Event, EventState, Source, SourceId};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::notice::{Alert, Kind};
use crate::model::pull::{Deed, Pull, PullRef, Readiness, Which};
use crate::model::text::{counted, one_line, some_of};
use crate::rules::triage::checks;
use crate::rules::triage::github::{PullRequest, View};
use crate::rules::triage::pull::{self, MAX_ROUNDS};
use crate::system::store::SourceRow;

impl Ops<'_> {
    /// Takes in one poll, and returns whether there is anything new, and whether it has been ready at two in a row.
    pub fn take_in_pull(
        self,
        source: &SourceId,
        name: PullRef,
        view: &View,
        standing: &[Arrival],
        is_ready: bool,
    ) -> Result<(bool, bool)> {
        let (db, routine, seen) = (self.db, &self.routine.name, &view.pull);
        let keys: HashSet<_> = standing.iter().map(|it| &it.key).collect();
        for event in db.events_on(routine, &name)? {
            let is_unknown = matches!(event.detail, Detail::Conflict { .. }) && seen.mergeable.is_none();
            if event.state == EventState::Waiting && !keys.contains(&event.key) && !is_unknown {
                // Without its key, so that it is news if it comes back.
                let reason = Some("it was mended, edited or deleted meanwhile".to_owned());
                db.save_event(&Event { state: EventState::Skipped, key: None, reason, ..event })?;
            }
        }
        let known = db.pull(routine, &name)?;
        let before = known.as_ref().map(|known| known.readiness.clone()).unwrap_or_default();
        let mut added = Vec::new();
        for arrival in standing {
            if !db.has_event(routine, arrival.key.as_deref().unwrap_or_default())? {
                added.extend(db.add_event(routine, source, arrival, self.now)?);
            }
        }
        let mut events = db.events_on(routine, &name)?;
        if pull::is_going_in_circles(&events, before.told_after) {
            let why = format!(
                "{MAX_ROUNDS} runs in a row have not made {name} ready; a comment of yours starts the count anew"
            );
            let mut refused = Vec::new();
            for event in
                events.iter_mut().filter(|event| added.contains(&event.id) && event.state == EventState::Waiting)
            {
                (event.state, event.reason) = (EventState::Failed, Some(why.clone()));
                db.save_event(event)?;
                refused.push(event.clone());
            }
            self.report_unhandled(&refused, None)?;
        }

        let is_open = |event: &Event| {
            matches!(event.state, EventState::Waiting | EventState::Taken)
                || event.decision.iter().any(|it| it.due().is_some())
        };
        let ready_at = (is_ready && !events.iter().any(is_open)).then(|| seen.head.sha.clone());
        // At two polls in a row, as a quick check can pass before a slow one is listed.
        let is_steady = ready_at.is_some() && ready_at == before.seen;
        let tells = is_steady && ready_at != before.told;
        let (before, tells_of_cancelled) = self.note_cancelled(&name, view, before)?;
        let [head, base] =
            [&seen.head, &seen.base].map(|it| it.repo.as_ref().map(|repo| repo.full_name.to_lowercase()));
        let fork = match head {
            Some(head) => Some(head).filter(|head| head != base.as_ref().unwrap_or(&name.repository)),
            None => base.map(|_| "a deleted fork".to_owned()),
        };
        let pull = Pull {
            source: source.clone(),
            title: one_line(&seen.title, 200),
            url: seen.html_url.clone(),
            head_branch: seen.head.name.clone(),
            fork,
            base_branch: seen.base.name.clone(),
            readiness: match tells {
                true => Readiness {
                    told: ready_at.clone(),
                    told_after: events.last().map(|it| it.id),
                    seen: ready_at,
                    ..before
                },
                false => Readiness { seen: ready_at, ..before },
            },
            name,
        };
        if tells {
            self.tell_ready(&pull, seen, events.iter().filter(|event| keys.contains(&event.key)))?;
        }
        if known.as_ref() != Some(&pull) {
            db.save_pull(routine, &pull)?;
        }
        Ok((!added.is_empty() || tells || tells_of_cancelled, is_steady))
    }

    /// Told once for a commit, and at the second poll, as a newer run that has cancelled them may not be listed yet.
    fn note_cancelled(self, name: &PullRef, view: &View, before: Readiness) -> Result<(Readiness, bool)> {
        let cancelled = checks::cancelled(&view.checks);
        let at = (!cancelled.is_empty()).then(|| view.pull.head.sha.clone());
        if at.is_none() || at != before.cancel_seen || at == before.cancel_told {
            return Ok((Readiness { cancel_seen: at, ..before }, false));
        }
        let text = format!(
            "{name} cannot become ready: {} was cancelled at {:.12}, and nothing has taken its place. Run it again.\n\n{}",
            one_line(&some_of(&cancelled), 200),
            view.pull.head.sha,
            view.pull.html_url
        );
        self.raise(Alert::new(Kind::Escalation, &text)).map(|()| (Readiness { cancel_told: at, ..before }, true))
    }

    fn tell_ready<'a>(self, pull: &Pull, seen: &PullRequest, events: impl Iterator<Item = &'a Event>) -> Result<()> {
        let is_left = |event: &&Event| {
            matches!(event.state, EventState::Failed | EventState::Cancelled)
                || event.decision.iter().any(|it| it.needs_owner)
        };
        let left = events.filter(is_left).count() as u64;
        let parts = [
            Some(format!("{} is ready: its checks pass at {:.12}, and it has no conflict.", pull.name, seen.head.sha)),
            (left > 0)
                .then(|| format!("{} left to you.", counted(left, "piece of feedback was", "pieces of feedback were"))),
            match seen.mergeable_state.as_deref() {
                Some("blocked") => {
                    Some("A rule of the repository, such as a required approval, still holds it.".to_owned())
                }
                Some("behind") => Some(format!("GitHub wants it brought up to date with {}.", pull.base_branch)),
                _ => None,
            },
        ];
        let text =
            format!("{}\n\n{}\n{}", parts.into_iter().flatten().collect::<Vec<_>>().join(" "), pull.title, pull.url);
        self.raise(Alert { key: format!("{} ready at {}", pull.name, seen.head.sha), ..Alert::new(Kind::Ready, &text) })
    }

    /// Records that an event's act is done, or leaves it to the owner if GitHub refused it.
    pub fn close_act(self, mut event: Event, refusal: Option<String>) -> Result<()> {
        let Some(mut decision) = event.decision.take() else { return Ok(()) };
        decision.act.iter_mut().for_each(|act| act.done = true);
        if let Some((why, act)) = refusal.as_ref().and_then(|why| Some((why, decision.act.take()?))) {
            let what = if let Deed::Rerun { .. } = act.deed { "re-run" } else { "reply" };
            decision.needs_owner = true;
            self.escalate(&event, &format!("{}\n\nThe {what} failed: {why}\n\n{}", event.summary, decision.text))?;
        }
        self.db.save_event(&Event { decision: Some(decision), reason: refusal, ..event })
    }

    /// Returns the runs that are still open on it, and whether the routine has nothing else to listen for.
    pub fn close_pull(self, source: &SourceId, name: &PullRef, why: &str) -> Result<(Vec<RunId>, bool)> {
        let (db, routine) = (self.db, &self.routine.name);
        for mut event in db.events_on(routine, name)? {
            let was_due = event.decision.as_mut().and_then(|it| it.act.take_if(|act| !act.done)).is_some();
            if event.state == EventState::Waiting {
                db.save_event(&Event { state: EventState::Skipped, key: None, reason: Some(why.to_owned()), ..event })?;
            } else if was_due {
                db.save_event(&Event { reason: Some(format!("{why} before loopd could act")), ..event })?;
            }
        }
        db.forget_pull(routine, name)?;
        self.close_proposal(name)?;
        db.source(routine, source)?
            .into_iter()
            .try_for_each(|row| db.save_source(routine, &SourceRow { is_over: true, ..row }))?;
        let has_had_its_run = self.routine.schedule.trigger.fires_once()
            && db.live_proposals_of(routine)?.is_empty()
            && db.open_runs_of(routine)?.iter().all(|run| run.pull.is_some());
        let has_no_more = |row: &SourceRow| match self.routine.subscription(&row.source).map(|it| &it.source) {
            Some(Source::GithubPr(watch)) if watch.which == Which::Opened => has_had_its_run,
            Some(Source::GithubPr(watch)) => watch.which != Which::Mine,
            _ => false,
        };
        let is_last =
            db.sources(routine)?.iter().all(|row| row.is_over && has_no_more(row)) && db.pulls(routine)?.is_empty();
        let runs = db.open_runs_of(routine)?.into_iter().filter(|run| run.pull.as_ref() == Some(name));
        Ok((runs.map(|run| run.id).collect(), is_last))
    }
}
