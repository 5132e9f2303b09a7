//! Filing alerts in the inbox, and posting them to the outbox.

use jiff::Timestamp;

use super::Ops;
use crate::model::chat::Buttons;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::notice::{Alert, Item, ItemId, Kind, Message};
use crate::model::run::{Ending, Outcome, Run};
use crate::model::task::Subject;
use crate::model::text::one_line;
use crate::rules::checklist::Remark;
use crate::rules::{alert, chat};
use crate::system::store::Db;

impl Ops<'_> {
    pub(super) fn report(self, row: &Run, ending: &Ending, is_repeat: bool, has_failing_task: bool) -> Result<()> {
        if alert::shows_health(ending) && !has_failing_task {
            self.clear_failures(row)?;
        }
        self.clear_findings(&ending.all_clear)?;
        alert::of_run(row, ending, is_repeat).into_iter().try_for_each(|alert| self.raise(alert))
    }

    /// A finding that has gone away is news if it comes back.
    fn clear_findings(self, all_clear: &[Subject]) -> Result<()> {
        let findings = if all_clear.is_empty() {
            Vec::new()
        } else {
            self.db.standing_items(&self.routine.name, Kind::Finding)?
        };
        for mut item in findings.into_iter().filter(|item| item.about.iter().any(|subject| all_clear.contains(subject)))
        {
            item.about.retain(|subject| !all_clear.contains(subject));
            self.db.save_item(&Item { cleared: item.about.is_empty(), ..item })?;
        }
        Ok(())
    }

    /// Applies the quiet hours, as they now are, to the messages that wait for them.
    pub fn review_quiet_hours(self) -> Result<()> {
        self.db.reschedule_parcels(&self.routine.name, self.now, self.due_at())
    }

    fn due_at(self) -> Timestamp {
        alert::after_quiet_hours(&self.routine.notify, self.now, self.config.zone_of(self.routine))
    }

    /// One notice for all of them. An interruption was no fault of the routine's, so its end is no news.
    fn clear_failures(self, row: &Run) -> Result<()> {
        let failures = self.db.standing_items(&self.routine.name, Kind::Failure)?;
        failures.iter().try_for_each(|item| self.db.save_item(&Item { cleared: true, ..item.clone() }))?;
        let told = failures.iter().filter(|item| item.sent && item.outcome != Some(Outcome::Interrupted));
        let Some(last) = told.max_by_key(|item| item.last_at) else { return Ok(()) };
        let text = format!(
            "It works again. Its last failure was: {}",
            one_line(last.text.lines().next().unwrap_or_default(), 300)
        );
        self.raise(Alert { run: Some(row.id), outcome: row.outcome, ..Alert::new(Kind::Recovery, &text) })
    }

    /// Each is reported once, for as long as it stands, even as it moves up or down the file.
    pub(super) fn report_problems(self, problems: &[Remark]) -> Result<()> {
        let file = self.routine.checklist().map(|file| file.display().to_string()).unwrap_or_default();
        let alert = |problem: &Remark| Alert {
            key: alert::key(&problem.text, ""),
            ..Alert::new(Kind::Problem, &format!("{file}:{}: {}", problem.line, problem.text))
        };
        let alerts: Vec<_> = problems.iter().take(20).map(alert).collect();
        for item in self.db.standing_items(&self.routine.name, Kind::Problem)? {
            if alerts.iter().all(|alert| alert.key != item.key) {
                self.db.save_item(&Item { cleared: true, ..item })?;
            }
        }
        alerts.into_iter().try_for_each(|alert| self.raise(alert))
    }

    pub fn raise(self, alert: Alert) -> Result<()> {
        let (name, notify) = (&self.routine.name, &self.routine.notify);
        let is_wanted = alert::is_wanted(&alert, notify);
        if alert.kind == Kind::Info && !is_wanted {
            return Ok(());
        }
        let channels = self.config.channels_for(self.routine);
        let can_send = self.sends && is_wanted && !channels.is_empty();
        let earlier = self.db.standing_item(name, &alert.key)?;
        let reminder = earlier.as_ref().is_some_and(|item| item.sent) && !alert::is_always_news(alert.kind, notify);
        let (item, sends) = alert::take(alert, earlier, name, notify, can_send, self.now);
        self.db.save_item(&item)?;
        if !sends {
            return Ok(());
        }
        let is_request = matches!(item.kind, Kind::Question | Kind::Approval);
        let stored = if is_request { self.db.standing_item(name, &item.key)? } else { None };
        let message = Message::new(item.kind, &alert::title(&item, reminder), item.text, self.now);
        let Item { routine, run, outcome, count, .. } = item;
        let message = Message { routine: Some(routine), run, outcome, count, reminder, ..message };
        post(self.db, self.config, &channels, &message, stored.map(|it| it.id), self.due_at())
    }
}

/// With buttons for each channel that takes answers. `request` is the inbox's item, if the message asks something.
pub fn post(
    db: Db<'_>,
    config: &Config,
    channels: &[String],
    message: &Message,
    request: Option<ItemId>,
    due_at: Timestamp,
) -> Result<()> {
    let all = chat::buttons(message.kind, &message.text);
    channels.iter().try_for_each(|channel| {
        let has_buttons = !all.is_empty() && config.channels.get(channel).is_some_and(|it| it.answers.is_some());
        let code = has_buttons.then(|| db.add_code(channel, message.run.zip(request), due_at)).transpose()?;
        let buttons = code.map(|code| Buttons { code, all: all.clone() });
        db.post(channel, &Message { buttons, ..message.clone() }, due_at)
    })
}
