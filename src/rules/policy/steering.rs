//! What an owner's orders do to a run.

use serde::{Deserialize, Serialize};

use super::next::Next;
use super::progress::{Guard, RunProgress};
use crate::model::fan::Part;
use crate::model::id::Revision;
use crate::model::routine::Routine;
use crate::model::run::Outcome;
use crate::model::steering::{Order, OrderId, OwnersWork};
use crate::model::step::{Stop, WorkEnd, WorkReport};
use crate::model::story::{Awaited, Entry, TimelineEvent};
use crate::model::text::some_of;

/// Passes that a restart may cut off before a word buys no more, so that no series of crashes is endless.
const TRIES: u8 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Steering {
    /// The last order that it has taken in. It is stored with what those did, so none is lost or taken twice.
    pub heard: OrderId,
    pub words: Vec<String>,
    /// Words up to this one have reached a pass while it worked.
    delivered: OrderId,
    /// Above zero, a word has yet to reach a pass that ends by itself.
    tries_owed: u8,
    /// For the next pass alone.
    pub(super) news: Vec<String>,
    /// What the proof has yet to take for the owner's own.
    pub to_accept: Option<OwnersWork>,
}

impl Steering {
    pub(super) fn record_pass(&mut self, report: &WorkReport) {
        match report.end {
            WorkEnd::Stopped(Stop::Shutdown) => self.tries_owed = self.tries_owed.saturating_sub(1),
            WorkEnd::Stopped(_) | WorkEnd::HeldUp(_) => {}
            WorkEnd::Exited => {
                (self.tries_owed, self.news) = (0, Vec::new());
                self.delivered = report.heard.unwrap_or(self.delivered);
            }
            _ => self.tries_owed = 0,
        }
    }

    pub(super) fn caution(&self) -> Option<String> {
        (self.tries_owed > 0).then(|| "no pass has acted on its owner's last word".to_owned())
    }
}

impl RunProgress {
    /// Returns the revision that it is to go on under, if the order names one.
    pub fn heed(&mut self, routine: &Routine, id: OrderId, order: Order) -> Option<Revision> {
        self.steering.heard = id;
        match order {
            Order::Tell { text } => {
                self.steering.words.push(text);
                let only_gathers =
                    routine.part != Part::Child && routine.each.as_ref().is_some_and(|it| it.reduce.is_none());
                if id > self.steering.delivered && routine.uses_agent() && !only_gathers {
                    (self.steering.tries_owed, self.passes.idle_in_a_row) = (TRIES, 0);
                }
            }
            Order::Revise { revision, has_new_guards } => {
                self.look_again();
                (self.passes.pass_limit, self.passes.failed_in_a_row, self.provider.trouble) = (None, 0, None);
                self.checks.guard = if has_new_guards { Guard::Nothing } else { self.checks.guard };
                self.steering.to_accept.get_or_insert_default();
                return Some(revision);
            }
            Order::Undo { to } => {
                self.look_again();
                (self.passes.reply, self.dialogue.question, self.dialogue.corrections) = Default::default();
                (self.grounds.half_done, self.grounds.put_right, self.obstacles) = Default::default();
                (self.grounds.checkpointed, self.passes.failed_in_a_row) = (self.passes.started, 0);
                let undone = format!("everything after {}", end_of(to));
                self.recap.summaries.push(format!("then the owner undid {undone}"));
                // Earlier news is of what has now gone. A pass that is cut short does not use this up, so it says when.
                let pass = self.passes.started;
                self.steering.news = vec![format!(
                    "Your owner has undone {undone}, up to pass {pass}. Do not simply do the same again."
                )];
            }
            Order::Visit(work) => {
                self.look_again();
                let changed = match &work.paths[..] {
                    [] => "Your owner has been at work in this folder".to_owned(),
                    paths => format!("Your owner has changed {} here", some_of(paths)),
                };
                self.steering.news.push(format!("{changed}. Keep what they did, and build on it."));
                let accepted = self.steering.to_accept.get_or_insert_default();
                accepted.paths.extend(work.paths);
                accepted.commit = work.commit;
            }
        }
        None
    }

    /// What was found is of another folder, or another goal.
    fn look_again(&mut self) {
        let checks = &mut self.checks;
        (checks.until, checks.goal, checks.along, checks.protect, self.dialogue.review) =
            (None, None, None, None, None);
        (self.dialogue.is_approved, self.grounds.has_news, self.passes.idle_in_a_row) = (false, true, 0);
    }

    /// `has_new_tests` is an owner who changed the check's own files, and so how many tests there are.
    pub fn record_accepted(&mut self, has_new_tests: bool) {
        self.steering.to_accept = None;
        self.grounds.at_start.values_mut().filter(|_| has_new_tests).for_each(|answer| answer.tests = None);
    }

    /// Whether a word that no pass has had comes before `next`. Free checks go first, as the pass is told what they find.
    pub(super) fn puts_off(&self, next: &Next) -> bool {
        let has_no_budget = self.passes.last.as_ref().is_some_and(|last| last.outcome == Outcome::OverBudget);
        let is_owed = self.steering.tries_owed > 0 && self.passes.started > 0;
        let is_moot = match next {
            Next::End(_) | Next::Review | Next::Prove(_) => true,
            Next::Wait(request) => request.awaited == Awaited::Approval,
            Next::Check(_, check) => !check.is_free(),
            _ => false,
        };
        is_owed && is_moot && self.bar.is_none() && !has_no_budget && !self.needs_owner()
    }
}

pub fn end_of(pass: u32) -> String {
    if pass == 0 { "the start".to_owned() } else { format!("pass {pass}") }
}

/// Where the branch stood when the pass after `pass` began, or stands now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// It is as at the end of this pass.
    pub pass: u32,
    /// With its owner's changes on top.
    pub is_edited: bool,
}

pub fn position_after(pass: u32, story: &[Entry]) -> Position {
    let step = |before: Position, entry: &Entry| match entry.what {
        TimelineEvent::Undone { to, .. } => Position { pass: to, is_edited: false },
        TimelineEvent::Attached { changed: true, .. } => Position { is_edited: true, ..before },
        _ => before,
    };
    story.iter().filter(|it| it.pass == pass).fold(Position { pass, is_edited: false }, step)
}

/// The pass whose end the branch goes back to by default: that from which its present state was made. `None` at the start.
pub fn step_back(passes: u32, story: &[Entry]) -> Option<u32> {
    match position_after(passes, story) {
        Position { pass, is_edited: true } => Some(pass),
        Position { pass, .. } => pass.checked_sub(1).map(|before| position_after(before, story).pass),
    }
}

/// The key whose change would make `new` another job, and not the same one put otherwise.
pub fn other_job(old: &Routine, new: &Routine) -> Option<&'static str> {
    let items = |it: &Routine| it.each.as_ref().map(|each| (each.items.clone(), each.reduce.is_some()));
    let differences = [
        ("dir", old.dir != new.dir),
        ("worktree", old.worktree.is_some() != new.worktree.is_some()),
        ("pool", old.pool != new.pool),
        ("[loop]", old.looping.is_some() != new.looping.is_some()),
        ("[each]", items(old) != items(new)),
        ("checklist", old.checklist() != new.checklist()),
        ("metric", old.metric().map(|it| (&it.shell, it.goal)) != new.metric().map(|it| (&it.shell, it.goal))),
    ];
    differences.into_iter().find_map(|(key, differs)| differs.then_some(key))
}

pub fn has_new_guards(old: &Routine, new: &Routine) -> bool {
    let guards = |it: &Routine| it.looping.as_ref().map(|looping| (looping.protect.clone(), looping.specs()));
    guards(old) != guards(new)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn a_second_undo_goes_further_back_and_never_to_what_was_undone() {
        let undone =
            |pass, to| Entry { pass, at: Timestamp::MIN, what: TimelineEvent::Undone { to, text: String::new() } };
        assert_eq!([0, 1, 4].map(|passes| step_back(passes, &[])), [None, Some(0), Some(3)]);
        assert_eq!(step_back(4, &[undone(4, 3)]), Some(2));
        assert_eq!(step_back(5, &[undone(4, 3), undone(4, 1)]), Some(1));
        assert_eq!(step_back(4, &[undone(4, 0)]), None);
        let visit = |changed| Entry { what: TimelineEvent::Attached { changed, text: String::new() }, ..undone(4, 0) };
        assert_eq!([true, false].map(|changed| step_back(4, &[visit(changed)])), [Some(4), Some(3)]);
        assert_eq!(step_back(4, &[visit(true), undone(4, 4)]), Some(3));
    }
}
