//! Polling GitHub for a `github_issue` trigger, and keeping each issue's comment up to date.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::polling::{Lookout, Poller};
use super::{Listener, Post, Shared};
use crate::daemon::command::{Command, Runs};
use crate::model::event::Arrival;
use crate::model::issue::{Issue, IssueRef, IssueWatch, Stand};
use crate::model::period::Period;
use crate::rules::forge::{issue, visible};
use crate::rules::triage::github::{IssueEvent, ListedIssue};
use crate::rules::triage::pull;
use crate::system::github::{Client, Snag};

struct Issues {
    post: Post,
    watch: IssueWatch,
    /// Else its routine is paused or finished, and it only sees to the issues that it has.
    is_active: bool,
}

impl Listener for IssueWatch {
    fn listen(&self, post: Post, shared: &Shared, is_active: bool) -> Option<BoxFuture<'static, ()>> {
        Some(Poller::new(Issues { post, watch: self.clone(), is_active }).listen(Arc::clone(&shared.github)).boxed())
    }
}

/// One issue's trouble holds up no other. A rate limit holds up all.
fn first_snag(so_far: &mut Option<Snag>, result: Result<(), Snag>) -> Result<(), Snag> {
    match result {
        Err(limit @ Snag::Limit(_)) => return Err(limit),
        other => *so_far = so_far.take().or(other.err()),
    }
    Ok(())
}

impl Lookout for Issues {
    fn post(&self) -> &Post {
        &self.post
    }

    fn every(&self) -> Period {
        self.watch.poll
    }

    async fn host(&self) -> Result<Option<String>, Snag> {
        Ok(Some(self.watch.hosted.host.clone()))
    }

    async fn look(&self, client: &mut Client) -> Result<Option<String>, Snag> {
        let (listed, mut snag) = (client.labelled(&self.watch).await?, None);
        for gone in self.known().await?.iter().filter(|it| it.is_labelled) {
            if listed.iter().all(|it| it.number != gone.name.number) {
                first_snag(&mut snag, self.confirm_gone(client, &gone.name).await)?;
            }
        }
        for issue in &listed {
            first_snag(&mut snag, self.take_in(client, issue).await)?;
        }
        let mut unsaid = None;
        for issue in self.known().await? {
            first_snag(&mut unsaid, self.comment(client, issue).await)?;
        }
        match (snag, unsaid) {
            // A token that may not comment still starts work, at its usual pace.
            (None, Some(Snag::Refused(why, _))) => Ok(Some(why)),
            (snag, unsaid) => snag.or(unsaid).map_or(Ok(None), Err),
        }
    }
}

impl Issues {
    async fn known(&self) -> Result<Vec<Issue>, Snag> {
        let all = self.post.write(|ops, _| ops.db.live_issues(&ops.routine.name)).await?;
        Ok(all.into_iter().filter(|it| it.source == self.post.source).collect())
    }

    /// A list that changes between two of its pages can leave out an issue that still has its label.
    async fn confirm_gone(&self, client: &mut Client, name: &IssueRef) -> Result<(), Snag> {
        let has_label =
            |it: &ListedIssue| it.labels.iter().any(|it| it.name.to_lowercase() == self.watch.label.to_lowercase());
        match client.issue(name).await?.filter(|it| it.state == "open") {
            Some(issue) if has_label(&issue) && issue.number == name.number => Ok(()),
            Some(_) => self.withdraw(name, "its label was taken off").await,
            None => self.withdraw(name, "it was closed").await,
        }
    }

    async fn withdraw(&self, name: &IssueRef, why: &'static str) -> Result<(), Snag> {
        let name = name.clone();
        if let Some(run) = self.post.write(move |ops, _| ops.withdraw_issue(&name, why)).await? {
            self.post.engine.command(Command::Stop(Runs::One(run))).await?;
        }
        self.post.nudge();
        Ok(())
    }

    async fn take_in(&self, client: &mut Client, listed: &ListedIssue) -> Result<(), Snag> {
        let name = IssueRef { repository: self.watch.hosted.repository.clone(), number: listed.number };
        let asked = name.clone();
        let known = self.post.write(move |ops, _| ops.db.issue(&ops.routine.name, &asked)).await?;
        let is_unchanged = |it: &Issue| it.seen_at == listed.updated_at && !it.seen_at.is_empty();
        // Another of the routine's labels may have been there first.
        let is_taken = |it: &Issue| {
            it.source != self.post.source && it.is_labelled && self.post.routine.subscription(&it.source).is_some()
        };
        if known.as_ref().is_some_and(|it| is_taken(it) || is_unchanged(it)) {
            return Ok(());
        }
        let events = client.issue_events(&name).await?;
        // The events can lag behind the list.
        let Some((labelling, since)) = issue::last_labelling(&events, &self.watch.label) else { return Ok(()) };
        if let Some(same) = known.clone().filter(|it| it.labelling == labelling.id) {
            // One that was closed and is open again has had its run.
            let (name, seen_at) = (same.name, listed.updated_at.clone());
            let note = self.post.write(move |ops, _| {
                let issue = ops.db.issue(&ops.routine.name, &name)?;
                issue
                    .into_iter()
                    .try_for_each(|it| ops.db.save_issue(&ops.routine.name, &Issue { seen_at: seen_at.clone(), ..it }))
            });
            return Ok(note.await?);
        }
        if known.as_ref().is_some_and(|it| it.is_labelled) {
            self.withdraw(&name, "its label was set anew").await?;
        }
        if !self.is_active {
            return Ok(());
        }
        let (arrival, stand, title) = self.judge(client, &name, listed, labelling, since).await?;
        let issue = Issue {
            source: self.post.source.clone(),
            labelling: labelling.id,
            seen_at: listed.updated_at.clone(),
            is_labelled: true,
            said: known.and_then(|it| it.said),
            is_settled: false,
            title,
            stand,
            name,
        };
        self.post.write(move |ops, _| ops.take_in_issue(issue, &arrival)).await?;
        self.post.nudge();
        Ok(())
    }

    /// With the stand that it has if it starts nothing, and its title.
    async fn judge(
        &self,
        client: &mut Client,
        name: &IssueRef,
        listed: &ListedIssue,
        labelling: &IssueEvent,
        since: &[IssueEvent],
    ) -> Result<(Arrival, Stand, String), Snag> {
        let (repository, labeller) = (&name.repository, labelling.login());
        let skipped = |why: &str| Arrival { skip: Some(why.to_owned()), ..issue::bare(name, labelling, &listed.title) };
        if !client.may_write(repository, labeller).await.map_err(|snag| snag.needing("Metadata: read"))? {
            return Ok((
                skipped(&format!("{labeller}, who set the label, has no write access")),
                Stand::Ignored,
                String::new(),
            ));
        }
        if let Some(why) = self.doubt_on_text(client, name, listed, labelling).await? {
            return Ok((skipped(&why), Stand::Declined(why), String::new()));
        }
        let mut renamers = Vec::new();
        for login in since.iter().filter(|it| it.rename.is_some()).map(IssueEvent::login) {
            renamers.extend(client.may_write(repository, login).await?.then_some(login));
        }
        let title = issue::title(listed, since, |login| renamers.contains(&login));
        let comments = client.issue_comments(name).await?;
        let mut heeded: Vec<_> = comments.iter().filter(|it| !pull::is_own(it)).collect();
        let writers = client.writers(repository, &heeded).await?;
        heeded.retain(|it| writers.iter().any(|login| login == it.login()));
        Ok((issue::arrival(name, listed, labelling, title, &heeded), Stand::Ignored, visible::characters(title)))
    }

    /// Why its text may not be what the labeller read. The edits are asked for after the text was, so none is missed.
    async fn doubt_on_text(
        &self,
        client: &mut Client,
        name: &IssueRef,
        listed: &ListedIssue,
        labelling: &IssueEvent,
    ) -> Result<Option<String>, Snag> {
        let edits = match client.edits(name).await {
            Ok(edits) => edits,
            Err(Snag::Refused(..)) => {
                // Beside those with write access, only its author can edit it.
                let author = listed.user.as_ref().map_or("ghost", |user| &user.login);
                let is_safe = !issue::is_later(&listed.updated_at, labelling)
                    || client.may_write(&name.repository, author).await?;
                return Ok((!is_safe).then(|| {
                    "it has changed since the label was set, and GitHub does not say who edited it".to_owned()
                }));
            }
            Err(snag) => return Err(snag),
        };
        for edit in edits.iter().filter(|edit| issue::is_since(&edit.at, labelling)) {
            if !client.may_write(&name.repository, &edit.by).await? {
                return Ok(Some(
                    "its text was edited after the label was set, by somebody with no write access".to_owned(),
                ));
            }
        }
        Ok(None)
    }

    async fn comment(&self, client: &mut Client, issue: Issue) -> Result<(), Snag> {
        let (asked, label) = (issue.clone(), self.watch.label.clone());
        let (text, is_final) = self.post.write(move |ops, _| ops.news_for(&asked, &label)).await?;
        let text = text.or(issue.said.clone());
        if (&text, is_final) == (&issue.said, issue.is_settled) {
            return Ok(());
        }
        if let Some(text) = text.as_ref().filter(|_| text != issue.said) {
            match client.keep_comment(&issue.name, &issue::mark(&self.post.routine.name, &issue.name), text).await {
                Err(snag) if !issue.is_labelled && (snag.is(404) || snag.is(410)) => {}
                kept => kept?,
            }
        }
        // Its run may have gone on meanwhile.
        let label = self.watch.label.clone();
        let note = self.post.write(move |ops, _| {
            let is_settled = is_final && ops.news_for(&issue, &label)?.0.is_none_or(|now| Some(now) == text);
            ops.db.save_issue(&ops.routine.name, &Issue { said: text, is_settled, ..issue }).map(|()| is_settled)
        });
        // One that is not active stops polling when it has nothing left to say.
        if note.await? && !self.is_active {
            self.post.nudge();
        }
        Ok(())
    }
}
