//! When a subscription's allowance lets work go on.

mod figures;
mod spare;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::figures::{believed, doubt, is_charged, is_fresh, take_in};
use crate::model::period::Period;
use crate::model::quota::{Ceiling, Overage, QuotaLimits, QuotaState, QuotaWindow, Share};

/// An older figure may have been overtaken by its owner's own use.
pub const FRESH: Period = Period::minutes(10);

/// One reason why a login may not be called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bar {
    pub limit: Reached,
    pub until: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reached {
    /// With how much is used.
    Share(QuotaWindow, Ceiling, Share),
    /// The plan is used up, and a call may have a price.
    Overage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    NewPass,
    PassAtWork,
}

/// The share at which work stops just now.
pub fn ceiling(limits: QuotaLimits, window: QuotaWindow, state: &QuotaState, now: Timestamp) -> Option<Share> {
    match limits.on(window) {
        Ceiling::At(share) => Some(share),
        Ceiling::Unlimited => None,
        Ceiling::Spare => {
            let week = believed(state, window, now).and_then(|(figure, _)| spare::Week::of(figure.level, state.owner));
            Some(week.map_or(QuotaLimits::USUAL_WEEK, |week| week.ceiling(now)))
        }
    }
}

/// Empty if it may be called. Overage comes first.
pub fn bars(limits: QuotaLimits, state: &QuotaState, asker: Asker, now: Timestamp) -> Vec<Bar> {
    let of_share = |window| {
        let (figure, ends) = believed(state, window, now)?;
        let (used, written) = (figure.level.used, limits.on(window));
        let week = spare::Week::of(figure.level, state.owner).filter(|_| written == Ceiling::Spare);
        // The week creeps on, and a pass that began at the very line would be stopped at its first call, over and over.
        let is_rounded = week.is_some() && asker == Asker::NewPass;
        let needed = if is_rounded { Share::percent(used.0.div_ceil(100)) } else { used };
        let until = week.map_or(ends, |week| week.has_room_above(needed));
        (needed >= ceiling(limits, window, state, now)?)
            .then_some(Bar { limit: Reached::Share(window, written, used), until })
    };
    let overage =
        figures::used_up_until(state, now).filter(|_| !limits.overage && state.overage != Overage::NotOffered);
    let overage = overage.map(|until| Bar { limit: Reached::Overage, until });
    overage.into_iter().chain(QuotaWindow::ALL.into_iter().filter_map(of_share)).collect()
}

impl Reached {
    /// What follows "as".
    pub fn words(self, agent: &str) -> String {
        match self {
            Self::Overage => format!("the plan of {agent} is used up, and overage = false allows no call at a price"),
            Self::Share(window, ceiling, used) => {
                format!("{agent} has used {used} of its {}, and {} = \"{ceiling}\"", window.words(), window.key())
            }
        }
    }

    pub fn key(self) -> &'static str {
        if let Self::Share(window, ..) = self { window.key() } else { "overage" }
    }

    /// The line under `[budget]` that lets work go on.
    pub fn lifted_by(self) -> String {
        match self {
            Self::Overage => "overage = true".to_owned(),
            Self::Share(window, ..) => format!("{} = \"unlimited\"", window.key()),
        }
    }
}

/// All of them, in a line.
pub fn words(bars: &[Bar], agent: &str) -> String {
    bars.iter().map(|bar| bar.limit.words(agent)).collect::<Vec<_>>().join("; ")
}
