//! How much of each subscription is used, and how far loopd may take it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reports, words};
use crate::model::agent::LoginKey;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::period::Instant;
use crate::model::quota::{Ceiling, QuotaKeys, QuotaLimits, QuotaState, QuotaWindow, Share};
use crate::model::schedule_state::RoutineState;
use crate::model::text::one_line;
use crate::rules::{quota, routine};
use crate::system::os::clock;
use crate::system::store::{Db, LoginRow};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct QuotaStatus {
    /// The profile that used this login last.
    pub agent: String,
    /// Tells one login from another.
    pub login: String,
    pub window: QuotaWindow,
    /// From 0 to 1, its owner's own use included. Null while it is unknown.
    pub used: Option<Share>,
    /// The highest that a routine on this login may work up to just now. Null is "unlimited".
    pub limit: Option<Share>,
    /// That limit as it is written.
    pub rule: Ceiling,
    #[schemars(with = "Option<Instant>")]
    pub resets_at: Option<Timestamp>,
    #[schemars(with = "Option<Instant>")]
    pub seen_at: Option<Timestamp>,
    /// The plan is used up, and its provider charges for further calls.
    pub overage: bool,
}

impl QuotaStatus {
    /// A row for each window, under the most generous of `limits`.
    pub fn of(agent: &str, login: &LoginKey, state: &QuotaState, limits: &[QuotaLimits], now: Timestamp) -> Vec<Self> {
        let row = |window| {
            let ceilings = limits.iter().map(|it| (quota::ceiling(*it, window, state, now), it.on(window)));
            let (limit, rule) = ceilings.max_by_key(|(share, _)| share.map_or(u32::MAX, |it| it.0))?;
            let figure = quota::believed(state, window, now).map(|(figure, _)| figure);
            Some(Self {
                agent: agent.to_owned(),
                login: login.0.chars().take(6).collect(),
                used: figure.map(|it| it.level.used),
                resets_at: figure.and_then(|it| it.level.resets_at),
                seen_at: figure.map(|it| it.seen_at),
                overage: quota::is_charged(state, now),
                window,
                limit,
                rule,
            })
        };
        QuotaWindow::ALL.into_iter().filter_map(row).collect()
    }

    pub fn is_reached(&self) -> bool {
        self.used.zip(self.limit).is_some_and(|(used, limit)| used >= limit)
    }

    /// "week 42% used, limit 80%, resets in 3d"
    pub fn words(&self, now: Timestamp) -> String {
        let used = self.used.map_or("unknown".to_owned(), |used| format!("{used} used"));
        let limit = match (self.rule, self.limit) {
            (Ceiling::Spare, Some(share)) => format!("limit {} for now (spare)", Share::percent(share.0 / 100)),
            (Ceiling::Unlimited, _) => "no limit".to_owned(),
            (rule, _) => format!("limit {rule}"),
        };
        let reset = self.resets_at.map(|at| format!(", resets {}", words::relative(at, now))).unwrap_or_default();
        format!("{} {used}, {limit}{reset}", self.window.words())
    }

    /// A line for each login, with whether a limit of it is reached.
    pub fn lines(all: &[Self], now: Timestamp) -> Vec<(String, bool)> {
        let line = |rows: &[Self]| {
            let windows: Vec<_> = rows.iter().map(|row| row.words(now)).collect();
            let seen = rows.iter().filter_map(|row| row.seen_at).max().filter(|at| quota::FRESH.after(*at) <= now);
            let seen = seen.map(|at| format!(" (as of {})", words::relative(at, now))).unwrap_or_default();
            let overage = if rows[0].overage { "; further calls have a price" } else { "" };
            let text = format!("{}: {}{overage}{seen}", one_line(&rows[0].agent, 40), windows.join("; "));
            (text, rows.iter().any(|row| row.is_reached() || row.overage))
        };
        all.chunk_by(|one, other| one.login == other.login).map(line).collect()
    }
}

impl Reports {
    /// Of the logins that runs have used, or one routine's runs.
    pub fn quota(&self, only: Option<&RoutineName>) -> Result<Vec<QuotaStatus>> {
        self.read(|db| quotas(db, &self.config, only, clock::now()))
    }
}

pub(super) fn quotas(
    db: Db<'_>,
    config: &Config,
    only: Option<&RoutineName>,
    now: Timestamp,
) -> Result<Vec<QuotaStatus>> {
    let mut all = Vec::new();
    for LoginRow { key, agent, state, is_certain } in db.logins(now)? {
        let mut users = db.login_users(&key)?;
        users.retain(|name| only.is_none_or(|only| only == name));
        // One that has finished or gone, or only ever ran in the foreground, speaks for a login that no other uses.
        let is_held = |name: &RoutineName| db.named(name).is_ok_and(|it| it.standing.state() != RoutineState::Finished);
        if users.iter().any(is_held) {
            users.retain(is_held);
        }
        let own = |name| db.newest_snapshot(name).and_then(|it| routine::parse(&it)).map(|it| it.routine.quota);
        let limits: Vec<_> =
            users.iter().map(|it| QuotaLimits::of(own(it).unwrap_or(QuotaKeys::default()), config.quota)).collect();
        if is_certain || !state.figures.is_empty() {
            all.extend(QuotaStatus::of(&agent, &key, &state, &limits, now));
        }
    }
    Ok(all)
}
