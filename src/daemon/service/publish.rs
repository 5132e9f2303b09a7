//! From a run that has ended to its pull request. It can be cut off anywhere and done again.

use std::sync::Arc;

use jiff::Timestamp;

use super::Service;
use crate::daemon::ops::Ops;
use crate::daemon::report::words;
use crate::daemon::run::worktree::{self, with_git};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::period::Period;
use crate::model::proof::CommitId;
use crate::model::proposal::{Destination, Opened, PrRules, Proposal, Published};
use crate::model::pull::PullRef;
use crate::model::remedy::Remedy;
use crate::model::routine::Routine;
use crate::model::run::Run;
use crate::model::text::counted;
use crate::model::worktree::{Stage, Worktree};
use crate::rules::forge::description;
use crate::rules::harmless;
use crate::rules::routine;
use crate::rules::triage::github::Proposed;
use crate::system::git::publish::{self, Remote};
use crate::system::git::{Bounds, Git, Turn};
use crate::system::github::{self, Client, Snag};
use crate::system::load::Surroundings;
use crate::system::os::clock;
use crate::system::store::Db;

/// Who wants it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    /// They hear how it went from the reply.
    ByHand,
    /// With whether to tell the owner of a failure that may pass.
    AsDue { is_overdue: bool },
}

/// Why there is no pull request yet.
#[derive(Clone)]
pub(super) struct Hitch {
    pub fault: Fault,
    /// The end of GitHub's rate limit, if that is why.
    pub not_before: Option<Timestamp>,
}

impl From<Fault> for Hitch {
    fn from(fault: Fault) -> Self {
        Self { fault, not_before: None }
    }
}

impl From<Snag> for Hitch {
    fn from(snag: Snag) -> Self {
        let usual = Period::minutes(1).after(clock::now());
        Self { not_before: if let Snag::Limit(end) = snag { end.or(Some(usual)) } else { None }, fault: snag.into() }
    }
}

struct Errand {
    service: Service,
    config: Arc<Config>,
    routine: Arc<Routine>,
    rules: PrRules,
    run: Run,
    proposal: Proposal,
    turn: Arc<Turn>,
    warnings: Vec<String>,
}

/// The newest revision, which may have the cure for an earlier refusal, unless that is about another repository.
fn routine_of(db: Db<'_>, run: &Run) -> Result<Routine> {
    let own = routine::parse(&db.snapshot(&run.routine, run.revision)?)?.routine;
    let newest = routine::parse(&db.newest_snapshot(&run.routine)?).map(|it| it.routine);
    Ok(newest.ok().filter(|it| it.dir == own.dir).unwrap_or(own))
}

impl Service {
    /// `loopctl pr`
    pub async fn propose(&self, id: RunId) -> Result<Published> {
        let published = self.publish(id, Wanted::ByHand).await.map_err(|hitch| hitch.fault)?;
        published.ok_or_else(|| Fault::failed(format!("run {id} has no pull request")))
    }

    /// `None` if it was not due after all.
    pub(super) async fn publish(&self, id: RunId, wanted: Wanted) -> Result<Option<Published>, Hitch> {
        let turn = Turn::take(&self.places, id, Bounds::BRIEF).await.map_err(|it| Fault { may_pass: true, ..it })?;
        let facts =
            move |db: Db<'_>| db.run(id).and_then(|run| Ok((Arc::new(routine_of(db, &run)?), run, db.proposal(id)?)));
        let (routine, run, proposal) = self.store.read(facts).await?;
        let proposal = proposal.unwrap_or_else(|| Proposal::new(id, run.routine.clone()));
        let tree = match worktree::idle(&self.store, &turn, id).await? {
            _ if wanted != Wanted::ByHand && !proposal.is_due => return Ok(None),
            Some(tree) if wanted == Wanted::ByHand || description::is_proved(run.outcome) => tree,
            // It has been reopened, and is due again if it ends well.
            _ if wanted != Wanted::ByHand => {
                let dropped = Proposal { is_due: false, ..proposal };
                return Ok(self.store.write(move |db| db.save_proposal(&dropped)).await.map(|()| None)?);
            }
            _ => {
                super::branches::worktree_of(&self.places, id)?;
                return Err(Fault::refused(format!("run {id} has not ended, or you hold it"))
                    .remedy(Remedy::Stop { run: id })
                    .into());
            }
        };
        let (rules, config) = (routine.pr.clone().unwrap_or_default(), self.config());
        let mut errand =
            Errand { service: self.clone(), config, routine, rules, run, proposal, turn, warnings: Vec::new() };
        let result = Box::pin(errand.perform(tree)).await;
        errand.record(wanted, result.clone().map_err(|it| it.fault)).await?;
        if let Some(engine) = &self.engine {
            engine.nudge(errand.routine.name.clone());
        }
        result.map(Some)
    }
}

impl Errand {
    async fn record(&self, wanted: Wanted, result: Result<Published>) -> Result<()> {
        let (config, routine, run, proposal) =
            (Arc::clone(&self.config), Arc::clone(&self.routine), self.run.clone(), self.proposal.clone());
        let sends = self.service.engine.is_some();
        // With no daemon there is nobody to try again.
        let is_tried_again = sends || wanted == Wanted::ByHand;
        let result = result.map_err(|fault| Fault { may_pass: fault.may_pass && is_tried_again, ..fault });
        let record = move |db: Db<'_>| {
            let ops = Ops { db, config: &config, routine: &routine, now: clock::now(), sends };
            let is_due = proposal.is_due && result.as_ref().is_err_and(|fault| fault.may_pass);
            db.save_proposal(&Proposal { is_due, trouble: result.as_ref().err().map(Fault::to_string), ..proposal })?;
            match (wanted, &result) {
                (Wanted::ByHand, _) => Ok(()),
                (_, Ok(published)) => ops.tell_published(&run, published),
                (Wanted::AsDue { is_overdue }, Err(fault)) if is_overdue || !fault.may_pass => {
                    ops.tell_unpublished(run.id, fault)
                }
                (_, Err(_)) => Ok(()),
            }
        };
        self.service.store.write(record).await
    }

    async fn save(&self) -> Result<()> {
        let proposal = self.proposal.clone();
        self.service.store.write(move |db| db.save_proposal(&proposal)).await
    }

    async fn on_remote<T: Send + 'static>(
        &self,
        tree: &Worktree,
        work: impl FnOnce(&Git, &Remote, &Worktree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (config, routine, mut rules) = (Arc::clone(&self.config), Arc::clone(&self.routine), self.rules.clone());
        rules.remote = self.proposal.destination.as_ref().map(|to| to.remote.clone()).or(rules.remote);
        let issue = self.run.issue.clone();
        with_git(&self.turn, tree, move |git, tree| {
            let (around, issues) = (Surroundings::of(&config, Some(&routine)), routine.tracker(issue.as_ref()));
            work(git, &Remote::of(git, &rules, issues, &around, tree.run)?, tree)
        })
        .await
    }

    async fn perform(&mut self, tree: Worktree) -> Result<Published, Hitch> {
        let id = self.run.id;
        if tree.away.is_some() {
            let fault = Fault::bad_input(format!("run {id} worked on a worker"));
            return Err(fault.fix(format!("`loopctl merge {id}` brings its work here; push that yourself")).into());
        }
        if let Some(pull) = &self.run.pull_request {
            return Err(Fault::bad_input(format!("run {id} worked on the pull request {pull}")).into());
        }
        let tree = worktree::retire(&self.service.store, &self.turn, tree).await?;
        let tip = with_git(&self.turn, &tree, |git, tree| git.tip(&tree.branch)).await?;
        let Some(tip) = tip.filter(|_| tree.stage == Stage::Kept) else {
            let why = if tree.tip.is_some() { "its branch is merged or deleted" } else { "it changed nothing" };
            return Err(Fault::conflict(format!("run {id} has nothing for a pull request: {why}")).into());
        };
        let to = self.destination(&tree).await?;
        let mut client = github::connect(&to.hosted.host, &self.config, &self.routine).await?;
        let mark = description::mark(&self.run);
        let known = match &self.proposal.opened {
            Some(opened) => Some(client.proposed(&opened.name).await?),
            None => client.find_proposed(&to, &mark).await?,
        };
        if let Some(closed) = known.as_ref().filter(|it| it.state != "open") {
            self.note(&to, closed);
            let fault = Fault::conflict(format!("{} is merged or closed", closed.html_url));
            return Err(fault.fix(format!("reopen it, or take the work with `loopctl merge {id}`")).into());
        }
        let has_moved = self.push(&tree, &to, tip, &client).await?;
        let created = self.proposal.opened.is_none();
        let pull = self.describe(&mut client, &to, known, has_moved).await?;
        let name = PullRef { repository: to.hosted.repository.clone(), number: pull.number };
        if created && !self.rules.labels.is_empty() {
            match client.label(&name, &self.rules.labels).await {
                Err(Snag::Refused(why, _)) => self.warnings.push(format!("its labels are not set: {why}")),
                labelled => labelled?,
            }
        }
        let is_proved = description::is_proved(self.run.outcome);
        self.warnings
            .extend((!is_proved).then(|| format!("run {id} ended {}, so its work is not proved", self.run.label())));
        self.note(&to, &pull);
        let (pr_url, issue, warnings) = (pull.html_url, self.run.issue.clone(), self.warnings.clone());
        Ok(Published { run: id, pr_url, issue, created, warnings })
    }

    fn note(&mut self, to: &Destination, pull: &Proposed) {
        self.proposal.opened = Some(Opened {
            name: PullRef { repository: to.hosted.repository.clone(), number: pull.number },
            url: pull.html_url.clone(),
            is_closed: pull.state == "closed",
            awaits_green: pull.draft && description::is_proved(self.run.outcome),
        });
    }

    /// Until something has been pushed there, an edit of the routine may still change all but the branch's name.
    async fn destination(&mut self, tree: &Worktree) -> Result<Destination> {
        if let Some(to) = self.proposal.destination.clone().filter(|_| self.proposal.pushed.is_some()) {
            return Ok(to);
        }
        let (rules, earlier) = (self.rules.clone(), self.proposal.destination.take());
        let before = earlier.clone();
        let found = self.on_remote(tree, move |_, remote, tree| {
            let hosted = remote.hosted.clone().ok_or_else(|| {
                Fault::failed(format!("the address of the remote {} names no owner/repo", remote.name))
                    .fix("set `remote` in `pr` to one on GitHub")
            })?;
            let mut branch = before.filter(|it| it.remote == remote.name).map(|it| it.branch);
            // Another home has the same run ids.
            for name in [tree.branch.clone()].into_iter().chain((2..100).map(|it| format!("{}-{it}", tree.branch))) {
                if branch.is_some() {
                    break;
                }
                branch = (!remote.has(&name)?).then_some(name);
            }
            let branch = branch
                .ok_or_else(|| Fault::conflict(format!("{} has 99 branches like {}", remote.name, tree.branch)))?;
            Ok(Destination { hosted, remote: remote.name.clone(), base: remote.base(&rules)?, branch })
        });
        let found = found.await;
        self.proposal.destination = found.clone().ok().or(earlier);
        self.save().await.and(found)
    }

    /// Returns whether the remote's branch now has other files than those that the run ended with.
    async fn push(&mut self, tree: &Worktree, to: &Destination, tip: String, client: &Client) -> Result<bool> {
        let (there, secrets, earlier) = (to.clone(), client.secrets().clone(), self.proposal.pushed.clone());
        let is_for_issue = self.run.issue.is_some();
        let pushed = self.on_remote(tree, move |git, remote, tree| {
            let base = remote.fetch(&there.base)?;
            let news = publish::news(git, &base, &tree.base, &tip)?;
            if secrets.is_revealed_by(&news.text) {
                let fault = Fault::conflict(format!("the commits of {} hold one of your secrets", tree.branch));
                return Err(fault.fix("nothing was pushed; take it out of each of them"));
            }
            let work = match is_for_issue {
                true => publish::reworded(git, &tip, [&base, &tree.base], harmless::plain)?,
                false => tip,
            };
            let head = remote.push(&there.branch, &work, earlier.as_ref())?;
            let is_as_left = tree.tip.as_ref().is_some_and(|left| publish::has_same_files(git, left, &head));
            Ok((CommitId(work), news.inherited, !is_as_left))
        });
        let (work, inherited, has_moved) = pushed.await?;
        self.warnings.extend((inherited > 0).then(|| {
            let commits = counted(inherited as u64, "commit", "commits");
            format!("it also has {commits} from before the run, which {}/{} lacks", to.remote, to.base)
        }));
        self.proposal.pushed = Some(work);
        self.save().await.map(|()| has_moved)
    }

    async fn describe(
        &self,
        client: &mut Client,
        to: &Destination,
        known: Option<Proposed>,
        has_moved: bool,
    ) -> Result<Proposed, Hitch> {
        let (id, name, issue) = (self.run.id, self.run.routine.clone(), self.run.issue.clone());
        let (proof, issue) = (self.service.store)
            .read(move |db| Ok((db.proof(id)?, issue.map(|it| db.issue(&name, &it)).transpose()?.flatten())))
            .await?;
        let facts = description::Facts {
            routine: &self.routine,
            run: &self.run,
            issue: issue.as_ref().map(|it| (&it.name, &*it.title)),
            proof: proof.as_ref(),
            pushed: self.proposal.pushed.as_ref(),
            cost: words::cost(&self.run.usage),
            has_moved,
        };
        let body = description::body(&facts);
        let pull = match known {
            Some(pull) => pull,
            None => match client.propose(to, &description::title(&facts), &body, self.rules.draft).await {
                // The list that lacked it may have been behind.
                Err(snag) if snag.is(422) => {
                    client.find_proposed(to, &description::mark(&self.run)).await?.ok_or(snag)?
                }
                made => return Ok(made?),
            },
        };
        let old = pull.body.as_deref().unwrap_or_default();
        let new = description::renewed(old, &self.run, &body);
        if new != old {
            client.describe(&PullRef { repository: to.hosted.repository.clone(), number: pull.number }, &new).await?;
        }
        Ok(pull)
    }
}
