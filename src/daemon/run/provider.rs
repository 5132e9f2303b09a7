//! What a run remembers of its agent: the holds of its provider, and its conversation.

use std::path::Path;

use super::Job;
use crate::model::agent::{AccountKey, Context, SessionId};
use crate::model::fan::Part;
use crate::model::fault::Result;
use crate::model::notice::{Alert, Kind};
use crate::model::period::{Period, whole_millis};
use crate::model::step::{WorkEnd, WorkReport};
use crate::model::trouble::{HeldBy, Hold, ProviderError};
use crate::rules::policy::{RunProgress, keeps_conversation, tags, wait_until};
use crate::system::os::clock;
use crate::system::store::{Db, conversation_key};

/// A shorter wait is routine, and only `status` shows it.
const WORTH_TELLING: Period = Period::hours(1);
/// A limit that names no reset has lasted an hour by then.
const MANY_WAITS: u32 = 6;

impl Job {
    /// The hold that `trouble` calls for, after `waits` in a row, if waiting can cure it.
    pub(super) fn hold_for(&self, account: &AccountKey, trouble: &ProviderError, waits: u32) -> Option<Hold> {
        let until = whole_millis(wait_until(trouble.kind, waits, clock::now())?);
        let shown = until.to_zoned_datetime(self.config.zone_of(&self.routine).clone());
        let reason = format!("it waits until {}, as {trouble}", shown.strftime("%a %F %T %Z"));
        Some(Hold { account: account.clone(), by: HeldBy::Provider, until, reason })
    }

    /// Makes every run of the same agent wait too.
    pub(super) fn put_on_hold(&self, db: Db<'_>, hold: &Hold, waits: u32) -> Result<()> {
        let is_news = db.hold_on(&hold.account, clock::now())?.is_none();
        db.put_on_hold(hold)?;
        if is_news && (hold.until > WORTH_TELLING.after(clock::now()) || waits == MANY_WAITS) {
            let text = format!("{}\n\n`loopctl resume {}` tries sooner.", hold.reason, self.routine.name);
            self.warn(db, Alert::new(Kind::Warning, &text))?;
        }
        Ok(())
    }

    fn conversation_key(&self) -> String {
        conversation_key(&self.routine.name, (self.routine.part == Part::Child).then_some(self.id))
    }

    pub(super) fn conversation(&self, db: Db<'_>, agent: &AccountKey, dir: &Path) -> Result<Option<SessionId>> {
        match self.routine.context {
            Context::Fresh => Ok(None),
            _ => Ok(db.conversation(&self.conversation_key(), agent, dir)?.map(|(session, _)| session)),
        }
    }

    pub(super) fn keep_conversation(
        &self,
        db: Db<'_>,
        agent: &AccountKey,
        dir: &Path,
        report: &WorkReport,
        progress: &RunProgress,
    ) -> Result<()> {
        let name = &self.conversation_key();
        let Some(session) = &report.session else { return db.forget_conversation(name) };
        let before =
            db.conversation(name, agent, dir)?.filter(|(old, _)| old == session).map_or(0, |(_, silent)| silent);
        let silent = match report.end {
            WorkEnd::Exited if tags::status(&report.reply).is_some() => 0,
            WorkEnd::Exited => before + 1,
            _ => before,
        };
        match keeps_conversation(&self.routine, progress, silent) {
            true => db.save_conversation(name, agent, dir, session, silent),
            false => db.forget_conversation(name),
        }
    }
}
