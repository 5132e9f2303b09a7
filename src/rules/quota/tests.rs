use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::model::agent::LoginKey;
use crate::model::quota::{Level, QuotaKeys, Reading, Sighting};
use crate::rules::routine::tests::seeded;

use QuotaWindow::{Short, Week};

fn at(minute: i64) -> Timestamp {
    Period::minutes(minute).after("2027-01-04T00:00Z".parse().unwrap())
}

/// Each level is a window, its share and the minute of its reset. The agent began a minute before.
fn sighting(minute: i64, levels: &[(QuotaWindow, f64, Option<i64>)], overage: Overage) -> Sighting {
    let level = |&(window, used, reset): &(QuotaWindow, f64, Option<i64>)| {
        (window, Level { used: used.into(), resets_at: reset.map(at), length: window.usual_length() })
    };
    let reading = Reading { levels: levels.iter().map(level).collect(), overage };
    Sighting { login: LoginKey(String::new()), reading, at: at(minute), began: at(minute - 1) }
}

fn after(sightings: &[Sighting]) -> QuotaState {
    let mut state = QuotaState::default();
    sightings.iter().for_each(|it| take_in(&mut state, it));
    state
}

fn limits(short: &str, week: &str, overage: bool) -> QuotaLimits {
    QuotaLimits::of(
        QuotaKeys { short: short.parse().ok(), week: week.parse().ok(), overage: Some(overage) },
        QuotaKeys::default(),
    )
}

fn barred_until(limits: QuotaLimits, state: &QuotaState, minute: i64) -> Option<Timestamp> {
    bars(limits, state, Asker::NewPass, at(minute)).iter().map(|bar| bar.until).max()
}

#[test]
fn a_share_bars_from_when_it_is_reached_until_its_reset() {
    let with =
        |short, week| after(&[sighting(0, &[(Short, short, Some(60)), (Week, week, Some(900))], Overage::Unknown)]);
    let usual = |state: QuotaState, minute| barred_until(QuotaLimits::default(), &state, minute);
    assert_eq!(usual(with(0.89, 0.79), 1), None);
    assert_eq!([1, 59, 60].map(|minute| usual(with(0.9, 0.79), minute)), [Some(at(60)), Some(at(60)), None]);
    assert_eq!([1, 899, 900].map(|minute| usual(with(0.9, 0.8), minute)), [Some(at(900)), Some(at(900)), None]);
    assert_eq!(barred_until(limits("unlimited", "99%", false), &with(0.99, 0.98), 1), None);
}

#[test]
fn a_plan_that_is_used_up_bars_unless_overage_is_allowed_or_cannot_be() {
    let (never, allowed) = (limits("unlimited", "unlimited", false), limits("unlimited", "unlimited", true));
    let full = |overage| after(&[sighting(0, &[(Short, 1.0, Some(60))], overage)]);
    let verdicts =
        [Overage::Offered, Overage::Unknown, Overage::NotOffered].map(|it| barred_until(never, &full(it), 1));
    assert_eq!(verdicts, [Some(at(60)), Some(at(60)), None]);
    // A model's own limit can be the one that is used up.
    let charged = after(&[sighting(0, &[(Week, 0.1, Some(900))], Overage::InUse(Some(at(500))))]);
    assert_eq!([barred_until(never, &charged, 1), barred_until(never, &charged, 500)], [Some(at(500)), None]);
    assert_eq!(barred_until(allowed, &charged, 1), None);
    assert!(is_charged(&charged, at(1)) && !is_charged(&full(Overage::Unknown), at(1)));
}

#[test]
fn a_late_report_of_an_earlier_call_lowers_nothing_and_a_later_call_does() {
    let high = sighting(10, &[(Week, 0.8, Some(900))], Overage::InUse(None));
    let low = |began| Sighting { began: at(began), ..sighting(12, &[(Week, 0.7, Some(901))], Overage::Offered) };
    assert_eq!(bars(QuotaLimits::default(), &after(&[high.clone(), low(5)]), Asker::NewPass, at(13)).len(), 2);
    assert_eq!(barred_until(QuotaLimits::default(), &after(&[high, low(11)]), 13), None);
}

#[test]
fn a_reset_that_is_missing_wild_or_past_holds_nothing_for_long() {
    let until = |reset| {
        barred_until(QuotaLimits::default(), &after(&[sighting(0, &[(Week, 0.9, reset)], Overage::Unknown)]), 1)
    };
    assert_eq!([None, Some(999_999), Some(0), Some(-5)].map(until), [Some(at(60)), Some(at(60)), None, None]);
}

#[test]
fn figures_are_fresh_for_ten_minutes_or_until_a_reset_and_an_empty_reading_keeps_them() {
    let known = sighting(0, &[(Week, 0.5, Some(25))], Overage::Unknown);
    let (first, second) = (after(std::slice::from_ref(&known)), after(&[known, sighting(20, &[], Overage::Unknown)]));
    assert_eq!([-1, 9, 10].map(|minute| is_fresh(&first, at(minute))), [false, true, false]);
    assert_eq!([24, 25].map(|minute| is_fresh(&second, at(minute))), [true, false]);
    assert_eq!(believed(&second, Week, at(24)).map(|(it, _)| (it.level.used, it.seen_at)), Some((Share(5000), at(0))));
    assert!(!is_fresh(&QuotaState::default(), at(0)));
}

const DAY: i64 = 24 * 60;
const WEEK: i64 = 7 * DAY;

#[test]
fn spare_follows_the_week_a_whole_percent_at_a_time() {
    let waits = |used| {
        let state = after(&[sighting(WEEK / 2, &[(Week, used, Some(WEEK))], Overage::Unknown)]);
        barred_until(limits("", "spare", false), &state, WEEK / 2)
            .map(|until| Period::between(at(0), until).as_millis() / 60_000)
    };
    assert_eq!([0.49, 0.495, 0.6, 0.601].map(waits), [None, Some(WEEK / 2), Some(WEEK * 6 / 10), Some(6149)]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_bar_ends_later_than_now_and_is_then_gone(
        readings in prop::collection::vec((0..900i64, 0.0..1.0, prop::option::of(-99..WEEK), 0..4usize), 1..8),
        week in prop::sample::select(&["80%", "spare", "unlimited"][..]),
    ) {
        let (mut state, mut now, limits) = (QuotaState::default(), 0, limits("", week, false));
        for (later, used, reset, overage) in readings {
            now += later;
            let overage = [Overage::Unknown, Overage::Offered, Overage::InUse(None), Overage::InUse(reset.map(at))][overage];
            take_in(&mut state, &sighting(now, &[(Week, used, reset.map(|it| now + it))], overage));
            let (at_work, new) = (bars(limits, &state, Asker::PassAtWork, at(now)), barred_until(limits, &state, now));
            prop_assert!(at_work.is_empty() || new.is_some(), "a pass that is stopped would start again at once");
            if let Some(until) = new {
                prop_assert!(until > at(now) && bars(limits, &state, Asker::NewPass, until).is_empty());
            }
        }
    }
}

/// A provider that reports whole percents. Its short window holds 15% of its week.
struct Provider {
    week: (f64, i64),
    short: (f64, i64),
}

impl Provider {
    fn take(&mut self, minute: i64, share: f64) -> bool {
        if minute >= self.short.1 {
            self.short = (0.0, minute + 300);
        }
        let has_room = self.week.0 < 1.0 && self.short.0 < 1.0;
        if has_room {
            (self.week.0, self.short.0) = (self.week.0 + share, self.short.0 + share / 0.15);
        }
        has_room
    }

    fn sighting(&self, minute: i64) -> Sighting {
        let level = |window, (used, reset): (f64, i64)| (window, (used * 100.0).floor() / 100.0, Some(reset));
        sighting(minute, &[level(Short, self.short), level(Week, self.week)], Overage::NotOffered)
    }
}

#[derive(Default, Debug)]
struct Weeks {
    /// The minutes for which the owner was refused, in the first week and in the rest.
    locked_out: [u32; 2],
    left_over: f64,
    used_by_loop: f64,
}

/// Six weeks of an owner who works from 9 to 17 on weekdays, each day up to a third more or less than the mean, beside a
/// loop that would take 2% of the week in every hour from 22 to 7.
fn weeks(owners_share: f64, reset: i64, seed: u64, week: &str) -> Weeks {
    let (mut random, mut sums, mut state) = (fastrand::Rng::with_seed(seed), Weeks::default(), QuotaState::default());
    let mut provider = Provider { week: (0.0, reset + WEEK), short: (0.0, 0) };
    let (limits, mut effort, mut asker) = (limits("", week, false), 1.0, Asker::NewPass);
    let mut waits_until = None;
    sums.left_over = 6.0;
    for minute in (reset..reset + 6 * WEEK).step_by(3) {
        if minute >= provider.week.1 {
            provider.week = (0.0, provider.week.1 + WEEK);
        }
        let (day, hour) = (minute / DAY % 7, minute % DAY / 60);
        if minute % DAY == 0 {
            effort = 2.0 / 3.0 * (1.0 + random.f64());
        }
        if day < 5 && (9..17).contains(&hour) {
            let share = owners_share * effort / (5.0 * 8.0 * 20.0);
            sums.locked_out[usize::from(minute >= reset + WEEK)] += 3 * u32::from(!provider.take(minute, share));
            sums.left_over -= share;
        }
        let is_night = !(7..22).contains(&hour);
        if is_night && waits_until <= Some(at(minute)) {
            waits_until = bars(limits, &state, asker, at(minute)).iter().map(|bar| bar.until).max();
        }
        let works = is_night && waits_until.is_none();
        if works && provider.take(minute, 0.001) {
            sums.used_by_loop += 0.001;
            take_in(&mut state, &provider.sighting(minute));
        }
        asker = if works { Asker::PassAtWork } else { Asker::NewPass };
    }
    sums
}

/// For a reset at every eleventh hour of the week.
fn owners(owners_share: f64, week: &str) -> Weeks {
    let all = (0..168).step_by(11).map(|hour| weeks(owners_share, hour * 60, hour as u64, week));
    all.fold(Weeks::default(), |sum, it| Weeks {
        locked_out: [0, 1].map(|part| sum.locked_out[part] + it.locked_out[part]),
        left_over: sum.left_over + it.left_over,
        used_by_loop: sum.used_by_loop + it.used_by_loop,
    })
}

/// `--nocapture` prints the figures that docs/subscriptions.md gives.
#[test]
fn spare_leaves_the_owner_their_week_and_uses_most_of_what_would_expire() {
    // The most minutes locked out, summed over all the cases, and the least that the loop gets of the rest.
    for (share, most, least) in [(0.2, [0, 0], 0.9), (0.4, [0, 0], 0.9), (0.6, [30, 0], 0.7), (0.8, [1200, 100], 0.45)]
    {
        let Weeks { locked_out, left_over, used_by_loop } = owners(share, "spare");
        println!(
            "an owner who uses {share}: out for {locked_out:?} minutes, and the loop gets {:.2}",
            used_by_loop / left_over
        );
        assert!(locked_out[0] <= most[0] && locked_out[1] <= most[1] && used_by_loop / left_over > least);
    }
    let fixed = owners(0.4, "80%").locked_out;
    println!("with 80%, one who uses 0.4 is out for {fixed:?} minutes");
    assert!(fixed[1] > 0);
}
