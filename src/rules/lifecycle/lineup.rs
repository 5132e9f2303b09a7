//! Which agent a step goes to: the first that can work, of its own and its fallbacks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::agent::{AccountKey, Login};
use crate::model::config::Config;
use crate::model::id::RunId;
use crate::model::period::Period;
use crate::model::quota::{QuotaLimits, QuotaState};
use crate::model::trouble::Hold;
use crate::rules::quota::{self, Asker, Bar};

/// How often a run looks whether the one that went first has learnt the figure.
const LOOK_AGAIN: Period = Period::seconds(1);

/// The agents that a step could go to, in order. It is stored with a run that waits for them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineup {
    pub callers: Vec<Caller>,
    /// Of the config that they were chosen under. Under another they are chosen anew.
    pub stamp: Option<AccountKey>,
}

impl Lineup {
    pub fn stamp_of(config: &Config) -> AccountKey {
        AccountKey::of(&(&config.agents, &config.default_agent, &config.fallback))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub account: AccountKey,
    pub login: Option<Login>,
    /// For a fallback that has turned this run away.
    pub not_before: Option<Timestamp>,
}

impl Caller {
    pub fn of(account: AccountKey) -> Self {
        Self { name: String::new(), account, login: None, not_before: None }
    }
}

/// What the store has on one caller.
#[derive(Debug, Clone, Default)]
pub struct CallerFacts {
    pub hold: Option<Hold>,
    pub quota: QuotaState,
    /// Another run, which has gone first to learn its login's figures.
    pub scout: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    Provider(Hold),
    Quota(Vec<Bar>),
    Scout(RunId),
    SetAside(Timestamp),
}

impl Obstacle {
    pub fn until(&self, now: Timestamp) -> Timestamp {
        match self {
            Self::Provider(hold) => hold.until,
            Self::Quota(bars) => bars.iter().map(|bar| bar.until).max().unwrap_or(now),
            Self::Scout(_) => LOOK_AGAIN.after(now),
            Self::SetAside(until) => *until,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pick {
    /// Those of the first callers.
    pub obstacles: Vec<Obstacle>,
    /// The place of the one that can work.
    pub free: Option<usize>,
    /// Its figures are stale or unknown, so this step goes first and the rest wait.
    pub goes_first: bool,
}

pub fn pick(callers: &[(&Caller, CallerFacts)], limits: QuotaLimits, now: Timestamp) -> Pick {
    let mut obstacles = Vec::new();
    for (place, (caller, facts)) in callers.iter().enumerate() {
        let bars = quota::bars(limits, &facts.quota, Asker::NewPass, now);
        let has_plan = caller.login.as_ref().is_some_and(|it| it.is_certain || !facts.quota.figures.is_empty());
        let is_blind = has_plan && !quota::is_fresh(&facts.quota, now);
        obstacles.push(match (&facts.hold, caller.not_before.filter(|at| *at > now), facts.scout) {
            (Some(hold), ..) => Obstacle::Provider(hold.clone()),
            _ if !bars.is_empty() => Obstacle::Quota(bars),
            (_, Some(until), _) => Obstacle::SetAside(until),
            // That takes one call, which is no reason to pay another agent.
            (.., Some(scout)) if is_blind => {
                obstacles.push(Obstacle::Scout(scout));
                break;
            }
            _ => return Pick { obstacles, free: Some(place), goes_first: is_blind },
        });
    }
    Pick { obstacles, free: None, goes_first: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::agent::LoginKey;
    use crate::model::quota::{Figure, Level, QuotaWindow, Share};
    use crate::model::trouble::HeldBy;

    /// Each word is one agent. Returns the one that is picked, whether it goes first, and how many were looked at before.
    fn picked(agents: &str) -> (Option<usize>, bool, usize) {
        let (now, later) = (Timestamp::UNIX_EPOCH, Period::hours(1).after(Timestamp::UNIX_EPOCH));
        let agent = |word| {
            let (mut caller, mut facts) = (Caller::of(AccountKey(String::new())), CallerFacts::default());
            caller.login =
                (word != "key").then(|| Login { key: LoginKey(String::new()), is_certain: word != "wrapped" });
            let level = Level { used: Share::percent(95), resets_at: Some(later), length: Period::hours(5) };
            match word {
                "held" => {
                    facts.hold = Some(Hold {
                        account: caller.account.clone(),
                        by: HeldBy::Provider,
                        until: later,
                        reason: String::new(),
                    })
                }
                "full" => drop(facts.quota.figures.insert(QuotaWindow::Short, Figure { level, seen_at: now })),
                "fresh" => (facts.quota.looked_at, facts.scout) = (Some(now), Some(RunId(1))),
                "scouted" => facts.scout = Some(RunId(1)),
                "aside" => caller.not_before = Some(later),
                _ => {}
            }
            (caller, facts)
        };
        let agents: Vec<_> = agents.split(' ').map(agent).collect();
        let pick = pick(
            &agents.iter().map(|(it, facts)| (it, facts.clone())).collect::<Vec<_>>(),
            QuotaLimits::default(),
            now,
        );
        (pick.free, pick.goes_first, pick.obstacles.len())
    }

    #[test]
    fn the_first_that_can_work_is_picked_and_none_for_want_of_a_figure() {
        assert_eq!(picked("fresh key"), (Some(0), false, 0));
        assert_eq!(picked("unknown key"), (Some(0), true, 0));
        assert_eq!(picked("wrapped key"), (Some(0), false, 0));
        assert_eq!(picked("held full aside key unknown"), (Some(3), false, 3));
        assert_eq!(picked("full held"), (None, false, 2));
        assert_eq!(picked("scouted key"), (None, false, 1));
    }
}
