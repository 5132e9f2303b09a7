//! How long a run waits when its provider turns it away.

use jiff::Timestamp;

use crate::model::period::Period;
use crate::model::trouble::ProviderErrorKind;

/// No plan has a window longer than a month, so a later reset is a mistake, and is tested by then.
const LONGEST_LIMIT: Period = Period::hours(31 * 24);
/// With the waits before it, about a quarter of an hour.
const OVERLOADS: u32 = 6;
/// With the waits before it, over a day, which outlasts any limit that does not name its reset.
const BLIND_WAITS: u32 = 30;
const LONGEST_BLIND_WAIT: Period = Period::hours(1);

/// When to try again, after `waits` waits in a row. `None` if waiting will not help, which fails the pass.
pub fn wait_until(kind: ProviderErrorKind, waits: u32, now: Timestamp) -> Option<Timestamp> {
    let doubling = |first: Period| first.times(1 << waits.min(20)).min(LONGEST_BLIND_WAIT).after(now);
    match kind {
        // An agent can hide that no wait will help, as Codex does of a request that is too large.
        ProviderErrorKind::Limit(reset) if waits >= BLIND_WAITS && reset <= Some(LONGEST_BLIND_WAIT.after(now)) => None,
        // A reset that keeps proving wrong must not make a tight loop.
        ProviderErrorKind::Limit(Some(reset)) => {
            Some(reset.min(LONGEST_LIMIT.after(now)).max(doubling(Period::seconds(1))))
        }
        ProviderErrorKind::Limit(None) => Some(doubling(Period::minutes(1))),
        ProviderErrorKind::Overload => (waits < OVERLOADS).then(|| doubling(Period::seconds(15))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(kind: ProviderErrorKind, waits: u32) -> Option<i64> {
        wait_until(kind, waits, Timestamp::UNIX_EPOCH).map(|until| until.as_second())
    }

    #[test]
    fn a_limit_is_waited_out_until_its_reset_or_for_a_day() {
        let resets = |second| ProviderErrorKind::Limit(Timestamp::from_second(second).ok());
        assert_eq!([seconds(resets(5000), 0), seconds(resets(5000), 99)], [Some(5000); 2]);
        assert_eq!([0, 5, 29, 30].map(|waits| seconds(resets(-9), waits)), [Some(1), Some(32), Some(3600), None]);
        assert_eq!(seconds(resets(99_999_999_999), 0), Some(31 * 86_400));
        let blind: Vec<_> = (0..).map_while(|waits| seconds(ProviderErrorKind::Limit(None), waits)).collect();
        assert_eq!((&blind[..2], blind.iter().sum::<i64>() / 3600), (&[60, 120][..], 25));
    }

    #[test]
    fn an_overload_backs_off_and_in_the_end_is_a_failure() {
        assert_eq!(
            [0, 1, 5, 6].map(|waits| seconds(ProviderErrorKind::Overload, waits)),
            [Some(15), Some(30), Some(480), None]
        );
        assert_eq!([ProviderErrorKind::Auth, ProviderErrorKind::Unreachable].map(|kind| seconds(kind, 0)), [None; 2]);
    }
}
