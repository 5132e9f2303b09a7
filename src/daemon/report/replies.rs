//! A list holds only the start of each reply, so that its size follows its length. The rest is fetched piece by piece.

use super::{Reports, RoutineStatus};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::run::{Pass, Run};
use crate::system::store::BRIEF;

/// A reply, with its run and its pass. No pass is the run's last.
type Reply<'a> = (RunId, Option<u32>, &'a mut Option<String>);

pub trait HasReplies: Send + 'static {
    fn replies(&mut self) -> Vec<Reply<'_>>;

    fn cut_replies(&mut self) -> Vec<Reply<'_>> {
        let mut replies = self.replies();
        replies.retain(|(.., reply)| reply.as_ref().is_some_and(|text| text.len() >= BRIEF));
        replies
    }
}

impl HasReplies for Run {
    fn replies(&mut self) -> Vec<Reply<'_>> {
        vec![(self.id, None, &mut self.reply)]
    }
}

impl HasReplies for (RunId, Pass) {
    fn replies(&mut self) -> Vec<Reply<'_>> {
        vec![(self.0, Some(self.1.number), &mut self.1.reply)]
    }
}

impl HasReplies for RoutineStatus {
    fn replies(&mut self) -> Vec<Reply<'_>> {
        let own = self.last_run.iter_mut().chain(&mut self.open_run).map(|run| &mut **run);
        own.chain(&mut self.children).flat_map(Run::replies).collect()
    }
}

impl Reports {
    pub fn make_whole(&self, items: &mut [impl HasReplies]) -> Result<()> {
        let cut: Vec<_> = items.iter_mut().flat_map(HasReplies::cut_replies).collect();
        if cut.is_empty() {
            return Ok(());
        }
        self.read(|db| {
            for (run, pass, reply) in cut {
                // One that has been pruned meanwhile keeps its start.
                *reply = db.reply(run, pass)?.or(reply.take());
            }
            Ok(())
        })
    }
}
