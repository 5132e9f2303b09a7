//! `quota_week = "spare"`: no further than the week has gone, and never into what its owner may yet need.

use jiff::Timestamp;

use super::FRESH;
use crate::model::period::Period;
use crate::model::quota::{Figure, Level, OwnersUse, Share};

const HOUR: f64 = 3_600_000.0;
const DAY: Period = Period::hours(24);
/// Past this, the older half of what is known of the owner is forgotten.
const MEMORY: Period = Period::hours(28 * 24);
/// The owner's week is taken to fall in five days of eight hours, and those to come as soon as they can.
const WORKING_DAY: f64 = 8.0;
const WORKING_WEEK: f64 = 40.0;
/// Some days are heavier than the mean, and the mean itself is a guess.
const MARGIN: f64 = 1.75;

/// What the figure rose by while no run called was its owner's doing.
pub(super) fn learn(owner: &mut OwnersUse, last: Figure, new: Figure, is_same_window: bool) {
    let (from, before) = match new.level.resets_at.filter(|_| !is_same_window) {
        Some(resets_at) => (new.level.length.before(resets_at).max(last.seen_at), Share(0)),
        None => (last.seen_at, last.level.used),
    };
    let gap = Period::between(from, new.seen_at).max(Period::ZERO);
    owner.millis += gap.as_millis().unsigned_abs();
    owner.used += if gap >= FRESH { new.level.used.0.saturating_sub(before.0).into() } else { 0 };
    if owner.millis > MEMORY.as_millis().unsigned_abs() {
        (owner.used, owner.millis) = (owner.used / 2, owner.millis / 2);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Week {
    resets_at: Timestamp,
    length: Period,
    /// The share that its owner uses in an hour at work.
    owners_hour: f64,
}

impl Week {
    /// `None` if the provider has not said when it resets.
    pub fn of(level: Level, owner: OwnersUse) -> Option<Self> {
        let days = owner.millis.max(DAY.as_millis().unsigned_abs()) as f64 / (24.0 * HOUR);
        let weekly = (owner.used as f64 / f64::from(Share::WHOLE.0) / days * 7.0).min(1.0);
        Some(Self { resets_at: level.resets_at?, length: level.length, owners_hour: weekly / WORKING_WEEK * MARGIN })
    }

    /// It only rises, to the whole at the reset.
    pub fn ceiling(self, now: Timestamp) -> Share {
        let left = Period::between(now, self.resets_at).max(Period::ZERO).as_millis() as f64;
        let (days, hours) = ((left / HOUR / 24.0).floor(), left / HOUR % 24.0);
        let working_week = WORKING_WEEK * (self.length.as_millis() as f64 / HOUR / 168.0).max(1.0);
        let at_work = (days * WORKING_DAY + hours.min(WORKING_DAY)).min(working_week);
        Share::from(1.0 - (left / self.length.as_millis().max(1) as f64).max(at_work * self.owners_hour))
    }

    /// The first moment at which the ceiling is higher, or else the reset.
    pub fn has_room_above(self, used: Share) -> Timestamp {
        let (mut early, mut late) = (self.length.before(self.resets_at), self.resets_at);
        while Period::between(early, late) > Period::TICK {
            let middle = Period::millis(Period::between(early, late).as_millis() / 2).after(early);
            *(if self.ceiling(middle) > used { &mut late } else { &mut early }) = middle;
        }
        late
    }
}
