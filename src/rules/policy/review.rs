//! What the planner, the reviewer and the owner add to a run's history.

use super::progress::{Plan, Question, RunProgress};
use super::tags;
use crate::model::routine::Loop;
use crate::model::story::{Extension, Review, Ruling, Speaker, TimelineEvent, Word};
use crate::model::text::{clipped, counted, one_line};

/// Of all the questions and answers that go into a prompt. The oldest go first.
const MAX_EXCHANGES: usize = 16 * 1024;

impl RunProgress {
    /// Takes the planner's final message, or why it has none. `written` is the spec's path, if that is there now.
    pub fn record_plan(&mut self, reply: Result<&str, String>, written: Option<String>) -> Option<TimelineEvent> {
        let Plan::Drafting { failures, .. } = self.dialogue.plan else { return None };
        self.dialogue.question = reply.as_deref().ok().and_then(Question::of);
        self.dialogue.plan = match (reply, written) {
            _ if self.dialogue.question.is_some() => Plan::Drafting { failures: 0, why: String::new() },
            (Ok(reply), Some(file)) => {
                self.dialogue.plan = Plan::Drafted(file);
                // The spec holds what came of them.
                self.dialogue.exchanges.clear();
                return Some(TimelineEvent::Planned { text: tags::without_tags(reply) });
            }
            (Ok(reply), None) => {
                Plan::Drafting { failures: failures + 1, why: format!("it said: {}", one_line(reply, 300)) }
            }
            (Err(why), _) => Plan::Drafting { failures: failures + 1, why },
        };
        None
    }

    /// `has_failed` is a reviewer that did not get as far as a final message.
    pub fn record_review(&mut self, review: Review, has_failed: bool) {
        self.dialogue.failed_reviews = if has_failed { self.dialogue.failed_reviews + 1 } else { 0 };
        if review.verdict.is_some() {
            let unmet = review.requirements.iter().filter(|it| !it.met).map(|it| format!("Not met: {}", it.text));
            let corrections = unmet.chain([review.text.clone()]).collect::<Vec<_>>().join("\n");
            self.dialogue.corrections = (review.verdict == Some(Ruling::No)).then(|| clipped(&corrections, 8 * 1024));
        }
        self.add_to_summary(&review.headline());
        self.dialogue.review = Some(review);
    }

    /// The reviewer's answer to the builder's question. With none, the question goes to the owner.
    pub fn record_answer(&mut self, answer: Option<String>) -> Option<TimelineEvent> {
        let Some(text) = answer else {
            self.dialogue.question.iter_mut().for_each(|question| question.is_passed_on = true);
            return None;
        };
        self.note_exchange("The reviewer answered, for the owner", &text);
        // It has just seen the work, and does not take it for done.
        self.dialogue.review = Some(Review { verdict: Some(Ruling::No), requirements: Vec::new(), text: text.clone() });
        Some(TimelineEvent::Answer { by: Speaker::Reviewer, text })
    }

    /// Takes the owner's word. A rejection with no text is not for the run to hear.
    pub fn hear(&mut self, word: Word) -> TimelineEvent {
        let is_planning = self.passes.started == 0;
        let happening = match word {
            Word::Approve | Word::Reject(None) => {
                if is_planning {
                    self.dialogue.plan = Plan::Approved;
                }
                self.dialogue.is_approved = !is_planning;
                self.doubt_checks();
                return TimelineEvent::Approved;
            }
            Word::Reply(text) | Word::Reject(Some(text)) if self.dialogue.question.is_some() => {
                self.note_exchange("The owner answered", &text);
                // A person in the loop is its own limit.
                self.passes.counted = self.passes.counted.saturating_sub(1);
                TimelineEvent::Answer { by: Speaker::Owner, text }
            }
            Word::Reply(text) | Word::Reject(Some(text)) => {
                let what = if is_planning { "the spec" } else { "the work" };
                self.note_exchange(&format!("The owner did not accept {what}, and said"), &text);
                TimelineEvent::Rejected { text }
            }
        };
        if is_planning {
            self.dialogue.plan = Plan::Drafting { failures: 0, why: String::new() };
        }
        (self.passes.owes_pass, self.passes.idle_in_a_row) = (!is_planning, 0);
        happening
    }

    fn note_exchange(&mut self, who_said: &str, text: &str) {
        let asked =
            self.dialogue.question.take().map(|question| format!("You asked: {}\n", one_line(&question.text, 2000)));
        self.dialogue.exchanges.push(format!("{}{who_said}: {}", asked.unwrap_or_default(), clipped(text, 8 * 1024)));
        while self.dialogue.exchanges.iter().map(String::len).sum::<usize>() > MAX_EXCHANGES {
            self.dialogue.exchanges.remove(0);
        }
    }

    /// Reopens a loop that has ended. A limit that was reached is granted once more.
    pub fn extend(&mut self, looping: &Loop, extension: Extension) -> TimelineEvent {
        let is_out_of_passes = self.max_passes(looping).is_some_and(|max| self.passes.counted >= max);
        let passes = extension.passes.or(looping.max_passes.filter(|_| is_out_of_passes));
        self.passes.pass_limit = passes.map(|more| self.passes.counted.saturating_add(more)).or(self.passes.pass_limit);
        let time = looping.max_time.filter(|max| self.passes.worked_millis >= max.as_millis());
        self.passes.worked_millis = if time.is_some() { 0 } else { self.passes.worked_millis };
        (self.passes.failed_in_a_row, self.passes.idle_in_a_row, self.dialogue.failed_reviews, self.provider.trouble) =
            (0, 0, 0, None);
        if let Plan::Drafting { failures, .. } = &mut self.dialogue.plan {
            *failures = 0;
        }
        self.passes.owes_pass = self.passes.started > 0;
        // Its owner may have cleared the way.
        self.obstacles = Default::default();
        if !self.passes.owes_pass {
            (self.checks.when, self.checks.until, self.checks.goal, self.checks.trial) = (None, None, None, None);
        }
        let more = [
            passes.map(|more| counted(more, "more pass", "more passes")),
            time.map(|time| format!("{time} more")),
            extension.budget.map(|budget| format!("a budget of {budget} more")),
        ];
        TimelineEvent::Continued { text: more.into_iter().flatten().collect::<Vec<_>>().join(", ") }
    }
}
