//! Which of the provider's figures to believe, and for how long.

use jiff::Timestamp;

use super::{FRESH, spare};
use crate::model::period::Period;
use crate::model::quota::{Figure, Level, Overage, QuotaState, QuotaWindow, Share, Sighting};

/// How long a figure stands that names no reset.
const BLIND: Period = Period::hours(1);
/// Two resets this near are one, as a provider may work its own out anew for each call.
const SAME_RESET: Period = Period::minutes(5);
/// No plan has a window longer than a month, so a later reset is a mistake.
const LONGEST: Period = Period::hours(32 * 24);

fn ends(resets_at: Option<Timestamp>, seen_at: Timestamp) -> Timestamp {
    resets_at.filter(|at| *at <= LONGEST.after(seen_at)).unwrap_or(BLIND.after(seen_at))
}

/// With when it ends. `None` once its window has reset.
pub fn believed(state: &QuotaState, window: QuotaWindow, now: Timestamp) -> Option<(Figure, Timestamp)> {
    let figure = *state.figures.get(&window)?;
    Some((figure, ends(figure.level.resets_at, figure.seen_at))).filter(|(_, ends)| *ends > now)
}

fn overage_ends(state: &QuotaState) -> Option<Timestamp> {
    let Overage::InUse(resets_at) = state.overage else { return None };
    Some(ends(resets_at, state.overage_seen_at?))
}

pub(super) fn used_up_until(state: &QuotaState, now: Timestamp) -> Option<Timestamp> {
    let figures = QuotaWindow::ALL.into_iter().filter_map(|window| believed(state, window, now));
    let full = figures.filter(|(figure, _)| figure.level.used == Share::WHOLE).map(|(_, ends)| ends);
    full.chain(overage_ends(state)).filter(|ends| *ends > now).max()
}

/// Whether the provider has said that the next call has a price.
pub fn is_charged(state: &QuotaState, now: Timestamp) -> bool {
    matches!(state.overage, Overage::Offered | Overage::InUse(_)) && used_up_until(state, now).is_some()
}

/// Whether a call has come back lately, and no window has reset since.
pub fn is_fresh(state: &QuotaState, now: Timestamp) -> bool {
    let Some(looked_at) = state.looked_at.filter(|at| *at <= now && FRESH.after(*at) > now) else { return false };
    let resets = state.figures.values().map(|it| ends(it.level.resets_at, it.seen_at));
    !resets.chain(overage_ends(state)).any(|at| looked_at < at && at <= now)
}

/// For an owner who says that things have changed, as after an upgrade of the plan.
pub fn doubt(state: &mut QuotaState) {
    *state = QuotaState { owner: state.owner, ..QuotaState::default() };
}

pub fn take_in(state: &mut QuotaState, Sighting { reading, at, began, .. }: &Sighting) {
    for (&window, &level) in reading.levels.iter().filter(|(_, level)| ends(level.resets_at, *at) > *at) {
        let level = Level { resets_at: level.resets_at.filter(|it| *it <= LONGEST.after(*at)), ..level };
        let (new, old) = (Figure { level, seen_at: *at }, believed(state, window, *at).map(|(figure, _)| figure));
        let is_same_window = |old: &Figure| match (old.level.resets_at, level.resets_at) {
            (Some(one), Some(other)) => Period::between(one.min(other), one.max(other)) <= SAME_RESET,
            _ => true,
        };
        // An agent tells of a call when that is over, by when another's later call may have been heard of.
        if old.filter(is_same_window).is_some_and(|old| old.level.used > level.used && old.seen_at >= *began) {
            continue;
        }
        if let Some(last) = state.figures.insert(window, new).filter(|_| window == QuotaWindow::Week) {
            spare::learn(&mut state.owner, last, new, is_same_window(&last));
        }
    }
    let is_overtaken = overage_ends(state).is_some_and(|ends| ends > *at) && state.overage_seen_at >= Some(*began);
    if matches!(reading.overage, Overage::InUse(_)) || !is_overtaken {
        (state.overage, state.overage_seen_at) = (reading.overage, Some(*at));
    }
    state.looked_at = Some(*at);
}
