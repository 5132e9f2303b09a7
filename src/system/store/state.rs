//! A run's state in its row. Nothing else writes those columns.

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Row, params};

use super::sql::{Db, Millis, Read};
use crate::model::agent::AccountKey;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::run::{Cause, Ending, Outcome, RunState, WaitsFor};
use crate::model::story::Awaited;
use crate::rules::lifecycle::{self, Effect, Event, State, Wait};

/// What [`state`] reads.
pub(super) const COLUMNS: &str = "state, wait, parked_on, keeps_place, outcome, skip";

pub(super) fn state(row: &Row<'_>) -> Read<State> {
    let word = || row.get::<_, String>("wait");
    let unknown = || rusqlite::Error::InvalidColumnType(0, "wait".to_owned(), Type::Text);
    Ok(match row.get("state")? {
        RunState::Running => State::Running,
        RunState::Ended => State::Ended(row.get("outcome")?, row.get("skip")?),
        RunState::Queued => {
            State::Queued { turn: word()?.parse().map_err(|_| unknown())?, keeps_place: row.get("keeps_place")? }
        }
        RunState::Waiting => State::Waiting(match word()?.parse() {
            Ok(WaitsFor::Reply) => Wait::Person(Awaited::Reply),
            Ok(WaitsFor::Approval) => Wait::Person(Awaited::Approval),
            Ok(WaitsFor::Children) => Wait::Children,
            Ok(WaitsFor::Provider) => Wait::Provider(AccountKey(row.get("parked_on")?)),
            Ok(WaitsFor::Quota) => Wait::Quota(AccountKey(row.get("parked_on")?)),
            Ok(WaitsFor::Pause) => Wait::Pause,
            Ok(WaitsFor::Brake) => Wait::Brake,
            Ok(WaitsFor::Slot | WaitsFor::Folder | WaitsFor::PullRequests) | Err(_) => return Err(unknown()),
        }),
    })
}

impl Db<'_> {
    /// Has the state machine take `event`, and does what it says. Returns whether that could happen to this run.
    pub fn advance(self, id: RunId, event: &Event, reason: Option<&str>, now: Timestamp) -> Result<bool> {
        let before = self.first(&format!("SELECT {COLUMNS} FROM runs WHERE id = ?"), [id], state)?;
        let Some((after, effects)) = before.and_then(|before| lifecycle::next(&before, event)) else {
            return Ok(false);
        };
        self.enter(id, &after, effects, reason, now).map(|()| true)
    }

    /// Ends the open runs of a routine whatever their rows say, as those may be past reading.
    pub fn write_off_runs(self, routine: &RoutineName, reason: &str, now: Timestamp) -> Result<()> {
        let open =
            self.all("SELECT id FROM runs WHERE routine = ? AND ended_at IS NULL", [routine], |row| row.get(0))?;
        let (end, effects) = (State::Ended(Outcome::Cancelled, None), [Effect::CutOff, Effect::CloseRequest]);
        open.into_iter().try_for_each(|id| self.enter(id, &end, &effects, Some(reason), now))
    }

    fn enter(self, id: RunId, state: &State, effects: &[Effect], reason: Option<&str>, now: Timestamp) -> Result<()> {
        let (wait, keeps_place) = match *state {
            State::Queued { turn, keeps_place } => (Some(<&str>::from(turn)), keeps_place),
            _ => (state.waits_for().map(<&str>::from), false),
        };
        let (outcome, skip) =
            if let State::Ended(outcome, skip) = *state { (Some(outcome), skip) } else { (None, None) };
        let (account, ended_at) = (state.parked_on().map(|account| &account.0), outcome.map(|_| Millis(now)));
        self.change(
            "UPDATE runs SET state = ?, wait = ?, parked_on = ?, keeps_place = ?, outcome = ?, skip = ?, reason = ?, \
             ended_at = ? WHERE id = ?",
            params![state.kind(), wait, account, keeps_place, outcome, skip, reason, ended_at, id],
        )?;
        for effect in effects {
            match effect {
                Effect::CutOff => {
                    let ending = outcome.map(|outcome| Ending::new(outcome, reason.unwrap_or_default()));
                    self.cut_off(id, &ending.unwrap_or_else(|| Ending::abandoned(Cause::Schedule)), now)?
                }
                Effect::CloseRequest => self.change(
                    "UPDATE inbox SET read = 1, cleared = 1 WHERE NOT cleared AND kind IN ('question', 'approval') \
                     AND run = ?1 AND routine = (SELECT routine FROM runs WHERE id = ?1)",
                    [id],
                )?,
                Effect::CountAsByHand => self.change("UPDATE runs SET by_hand = 1 WHERE id = ?", [id])?,
                Effect::ForgetStop => self.change("UPDATE runs SET stop_asked = 0 WHERE id = ?", [id])?,
                Effect::Line => self
                    .change("UPDATE runs SET queued_at = ?, is_wait_told = 0 WHERE id = ?", params![Millis(now), id])?,
            };
        }
        Ok(())
    }

    fn cut_off(self, run: RunId, ending: &Ending, now: Timestamp) -> Result<usize> {
        self.forfeit(run, now)?;
        let sql = "UPDATE passes SET ended_at = ?, outcome = ?, reason = ? WHERE run = ? AND ended_at IS NULL";
        self.change(sql, params![Millis(now), ending.outcome, ending.reason, run])
    }

    /// What a run that is at work on a worker is held up by.
    pub fn note_delay(self, id: RunId, delay: Option<&str>) -> Result<()> {
        self.change("UPDATE runs SET reason = ? WHERE id = ? AND state = 'running'", params![delay, id]).map(drop)
    }

    /// For a wait that goes on for another reason than it began with.
    pub fn reword_wait(self, id: RunId, reason: &str) -> Result<()> {
        let sql = "UPDATE runs SET reason = ?1 WHERE id = ?2 AND state = 'waiting' AND reason IS NOT ?1";
        self.change(sql, params![reason, id]).map(drop)
    }

    pub fn note_wait_told(self, id: RunId) -> Result<()> {
        self.change("UPDATE runs SET is_wait_told = 1 WHERE id = ?", [id]).map(drop)
    }
}
