//! Events, from their arrival to their fate.

use jiff::Timestamp;
use rusqlite::{Params, Row, params};

use super::sql::{Db, Json, Millis, Read, instant, maybe_json};
use crate::model::event::{Arrival, Event, EventId, EventState, MAX_TOLD_BYTES, SourceId};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;
use crate::model::pull::PullRef;
use crate::model::remedy::Remedy;
use crate::model::text::{clipped, one_line};

/// Of a payload, in one row.
const PART: usize = 256 * 1024;
const WAITING: &str = "INDEXED BY events_waiting WHERE state = 'waiting' AND routine = ?1";

/// The events that wait, of one source and one pull request.
#[derive(Debug, Clone)]
pub struct Queue {
    pub source: SourceId,
    pub pull: Option<PullRef>,
    pub count: u64,
    pub ready_at: Timestamp,
}

impl Db<'_> {
    /// `None` for a duplicate.
    pub fn add_event(
        self,
        routine: &RoutineName,
        source: &SourceId,
        it: &Arrival,
        now: Timestamp,
    ) -> Result<Option<EventId>> {
        let (summary, text) = (one_line(&it.summary, 300), clipped(&it.text, MAX_TOLD_BYTES / 2));
        let size = if it.pull.is_some() { summary.len() + text.len() } else { it.data.len() };
        let state = if it.skip.is_some() { EventState::Skipped } else { EventState::Waiting };
        let not_before = Millis(it.delay.unwrap_or(Period::ZERO).after(now));
        let sql = "INSERT INTO events (routine, source, key, pull, at, summary, detail, size, state, reason, not_before) \
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id";
        let row = params![
            routine,
            source,
            it.key,
            it.pull,
            Millis(now),
            summary,
            Json(&it.detail),
            size,
            state,
            it.skip,
            not_before
        ];
        let Some(id) = self.value(sql, row)? else { return Ok(None) };
        let (first, mut rest) = it.data.split_at(it.data.floor_char_boundary(PART));
        self.change("INSERT INTO payloads (event, text, data) VALUES (?, ?, ?)", params![id, text, first])?;
        while !rest.is_empty() {
            let (position, part);
            (position, (part, rest)) = (it.data.len() - rest.len(), rest.split_at(rest.floor_char_boundary(PART)));
            self.change("INSERT INTO payload_parts VALUES (?, ?, ?)", params![id, position, part])?;
        }
        Ok(Some(id))
    }

    pub fn has_event(self, routine: &RoutineName, key: &str) -> Result<bool> {
        Ok(self.value::<i64>("SELECT id FROM events WHERE routine = ? AND key = ?", params![routine, key])?.is_some())
    }

    pub fn save_event(self, event: &Event) -> Result<()> {
        let Event { id, key, state, reason, run, failures, interruptions, not_before, decision, .. } = event;
        if *state == EventState::Handled {
            self.change("DELETE FROM payloads WHERE event = ?", [id])?;
        }
        let sql = "UPDATE events SET key = ?, state = ?, reason = ?, run = ?, failures = ?, interruptions = ?, \
                   not_before = ?, decision = ? WHERE id = ?";
        let decision = decision.as_ref().map(Json);
        self.change(sql, params![key, state, reason, run, failures, interruptions, Millis(*not_before), decision, id])
            .map(drop)
    }

    pub fn event_text(self, id: EventId) -> Result<String> {
        Ok(self.value("SELECT text FROM payloads WHERE event = ?", [id])?.unwrap_or_default())
    }

    /// Adds its JSON to `out`.
    pub fn append_event_data(self, id: EventId, out: &mut String) -> Result<()> {
        let mut append = |row: &Row<'_>| row.get(0).map(|part: String| out.push_str(&part));
        self.all("SELECT data FROM payloads WHERE event = ?", [id], &mut append)?;
        self.all("SELECT data FROM payload_parts WHERE event = ? ORDER BY position", [id], append).map(drop)
    }

    fn events_where(self, rest: &str, params: impl Params) -> Result<Vec<Event>> {
        self.all(&format!("SELECT * FROM events {rest}"), params, event)
    }

    pub fn event(self, id: EventId) -> Result<Event> {
        let missing = || Fault::new(FaultKind::NotFound, format!("there is no event {id}")).remedy(Remedy::SeeEvents);
        self.events_where("WHERE id = ?", [id])?.pop().ok_or_else(missing)
    }

    /// Newest first.
    pub fn events(self, routine: Option<&RoutineName>, limit: u32) -> Result<Vec<Event>> {
        match routine {
            Some(name) => self.events_where("WHERE routine = ? ORDER BY id DESC LIMIT ?", params![name, limit]),
            None => self.events_where("ORDER BY id DESC LIMIT ?", [limit]),
        }
    }

    /// Those whose latest run it is.
    pub fn events_of(self, run: RunId) -> Result<Vec<Event>> {
        self.events_where("WHERE run = ? ORDER BY id", [run])
    }

    pub fn events_on(self, routine: &RoutineName, pull: &PullRef) -> Result<Vec<Event>> {
        self.events_where(
            "INDEXED BY events_by_pull WHERE routine = ? AND pull = ? ORDER BY id",
            params![routine, pull],
        )
    }

    /// Oldest first.
    pub fn waiting_events(
        self,
        routine: &RoutineName,
        source: &SourceId,
        pull: Option<&PullRef>,
    ) -> Result<Vec<Event>> {
        self.events_where(
            &format!("{WAITING} AND source = ?2 AND pull IS ?3 ORDER BY id"),
            params![routine, source, pull],
        )
    }

    pub fn queues(self, routine: &RoutineName) -> Result<Vec<Queue>> {
        let sql = format!(
            "SELECT source, pull, count(*), min(not_before) AS ready_at FROM events {WAITING} GROUP BY source, pull"
        );
        self.all(&sql, [routine], |row| {
            let ready_at = instant(row, "ready_at")?;
            Ok(Queue { source: row.get(0)?, pull: row.get(1)?, count: row.get(2)?, ready_at })
        })
    }

    /// How many events wait, and their bytes.
    pub fn backlog(self, routine: &RoutineName, source: &SourceId) -> Result<(u64, u64)> {
        let sql = "SELECT count, bytes FROM backlogs WHERE routine = ? AND source = ?";
        Ok(self.first(sql, params![routine, source], |row| row.try_into())?.unwrap_or_default())
    }

    /// Ends every wait for a retry.
    pub fn hasten_events(self, routine: &RoutineName, now: Timestamp) -> Result<()> {
        let sql = "UPDATE events SET not_before = ?2 WHERE state = 'waiting' AND routine = ?1 AND not_before > ?2";
        self.change(sql, params![routine, Millis(now)]).map(drop)
    }

    pub fn has_acts_due(self, routine: &RoutineName) -> Result<bool> {
        let sql =
            "SELECT 1 FROM events JOIN pulls USING (routine, pull) WHERE routine = ? AND decision ->> '$.act.done' = 0";
        Ok(self.value::<i64>(sql, [routine])?.is_some())
    }

    pub fn give_back_events(self, run: RunId) -> Result<()> {
        self.change("UPDATE events SET state = 'waiting' WHERE run = ? AND state = 'taken'", [run]).map(drop)
    }

    /// Those of an open pull request stay, or its feedback would be new again.
    pub fn delete_events_before(self, moment: Timestamp) -> Result<()> {
        let sql = "DELETE FROM events WHERE at < ? AND state NOT IN ('waiting', 'taken') \
                   AND NOT EXISTS (SELECT 1 FROM pulls WHERE routine = events.routine AND pull = events.pull)";
        self.change(sql, [Millis(moment)]).map(drop)
    }

    pub fn set_pull_of(self, run: RunId, pull: Option<&PullRef>) -> Result<()> {
        self.change("UPDATE runs SET pull = ? WHERE id = ?", params![pull, run]).map(drop)
    }
}

fn event(row: &Row<'_>) -> Read<Event> {
    Ok(Event {
        id: row.get("id")?,
        routine: row.get("routine")?,
        source: row.get("source")?,
        key: row.get("key")?,
        pull_request: row.get("pull")?,
        at: instant(row, "at")?,
        summary: row.get("summary")?,
        detail: maybe_json(row, "detail")?.unwrap_or_default(),
        size: row.get("size")?,
        state: row.get("state")?,
        reason: row.get("reason")?,
        run: row.get("run")?,
        failures: row.get("failures")?,
        interruptions: row.get("interruptions")?,
        not_before: instant(row, "not_before")?,
        decision: maybe_json(row, "decision")?,
    })
}
