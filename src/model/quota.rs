//! A subscription's allowance: the provider's figures, and the shares of them that loopd may work up to.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::LoginKey;
use super::fault::Diagnostic;
use super::period::Period;
use super::text::{quoted, scaled, stored_as_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QuotaWindow {
    Short,
    Week,
}

impl QuotaWindow {
    pub const ALL: [Self; 2] = [Self::Short, Self::Week];

    /// The key under `[budget]`.
    pub fn key(self) -> &'static str {
        if self == Self::Short { "quota_short" } else { "quota_week" }
    }

    pub fn usual_length(self) -> Period {
        Period::hours(if self == Self::Short { 5 } else { 7 * 24 })
    }

    pub fn words(self) -> &'static str {
        if self == Self::Short { "short window" } else { "week" }
    }
}

/// In hundredths of a percent. In JSON it is a number from 0 to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
#[schemars(with = "f64", inline)]
pub struct Share(pub u32);

impl Share {
    pub const WHOLE: Self = Self::percent(100);

    pub const fn percent(count: u32) -> Self {
        Self(count * 100)
    }

    /// `None` for what no share can be. A plan in overage is reported as a little over the whole.
    pub fn reported(fraction: f64) -> Option<Self> {
        (0.0..=1.5).contains(&fraction).then(|| Self::from(fraction))
    }
}

impl From<f64> for Share {
    fn from(fraction: f64) -> Self {
        Self((fraction.clamp(0.0, 1.0) * f64::from(Self::WHOLE.0)).round() as u32)
    }
}

impl From<Share> for f64 {
    fn from(share: Share) -> Self {
        Self::from(share.0) / Self::from(Share::WHOLE.0)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 100.0)
    }
}

/// The value of `quota_short` or `quota_week`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ceiling {
    At(Share),
    Spare,
    Unlimited,
}

impl FromStr for Ceiling {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let share = |number: &str| Some(Share(scaled(number.trim(), 100)?.try_into().ok()?));
        match &*text.trim().to_lowercase() {
            "spare" => Ok(Self::Spare),
            "unlimited" => Ok(Self::Unlimited),
            other => {
                let share = other.strip_suffix('%').and_then(share);
                share.filter(|it| (Share::percent(1)..=Share::WHOLE).contains(it)).map(Self::At).ok_or_else(|| {
                    Diagnostic::new(
                        format!("{} is not a share of the allowance", quoted(text)),
                        "write one from \"1%\" to \"100%\", in quotes, or \"unlimited\"; a week also takes \"spare\"",
                    )
                })
            }
        }
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(share) => share.fmt(f),
            Self::Spare => f.write_str("spare"),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

stored_as_text!(Ceiling, Ceiling::to_string);

/// These keys of a `[budget]` table, as written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct QuotaKeys {
    pub short: Option<Ceiling>,
    pub week: Option<Ceiling>,
    pub overage: Option<bool>,
}

/// Those in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct QuotaLimits {
    pub quota_short: Ceiling,
    pub quota_week: Ceiling,
    pub overage: bool,
}

impl QuotaLimits {
    pub const USUAL_WEEK: Share = Share::percent(80);

    pub fn of(routine: QuotaKeys, config: QuotaKeys) -> Self {
        Self {
            quota_short: routine.short.or(config.short).unwrap_or(Ceiling::At(Share::percent(90))),
            quota_week: routine.week.or(config.week).unwrap_or(Ceiling::At(Self::USUAL_WEEK)),
            overage: routine.overage.or(config.overage).unwrap_or(false),
        }
    }

    pub fn on(self, window: QuotaWindow) -> Ceiling {
        if window == QuotaWindow::Short { self.quota_short } else { self.quota_week }
    }
}

impl Default for QuotaLimits {
    fn default() -> Self {
        Self::of(QuotaKeys::default(), QuotaKeys::default())
    }
}

/// How full one window is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub used: Share,
    pub resets_at: Option<Timestamp>,
    pub length: Period,
}

/// Whether the provider goes on at a price once the plan is used up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overage {
    #[default]
    Unknown,
    NotOffered,
    Offered,
    /// With the reset that ends it.
    InUse(Option<Timestamp>),
}

/// What the provider said with one call. A window whose figure is missing or odd is left out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub levels: BTreeMap<QuotaWindow, Level>,
    pub overage: Overage,
}

/// A reading, on its way to the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub login: LoginKey,
    pub reading: Reading,
    pub at: Timestamp,
    /// When its agent started. Its figures may be as old as that.
    pub began: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figure {
    pub level: Level,
    pub seen_at: Timestamp,
}

/// How much of the week's allowance went while no run called, and over how long a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnersUse {
    /// In the steps of a [`Share`], summed over weeks.
    pub used: u64,
    pub millis: u64,
}

/// All that is known of one login.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaState {
    pub figures: BTreeMap<QuotaWindow, Figure>,
    pub overage: Overage,
    pub overage_seen_at: Option<Timestamp>,
    /// When a call last came back, with figures or without.
    pub looked_at: Option<Timestamp>,
    pub owner: OwnersUse,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_a_percentage_and_nothing_that_could_be_misread() {
        for (text, shown) in [("80%", "80%"), (" 87.5 % ", "87.5%"), ("100%", "100%"), ("Spare", "spare")] {
            assert_eq!(text.parse::<Ceiling>().unwrap().to_string(), shown);
        }
        for text in ["80", "0.8", "0%", "0.8%", "101%", "-5%", "%", "", "half", "80%%", "1e2%", "99999999999%"] {
            assert!(text.parse::<Ceiling>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_odd_figure_is_no_figure() {
        let read = [0.0, 0.57, 1.04, 42.0, -0.1, f64::NAN].map(|it| Share::reported(it).map(|it| it.0));
        assert_eq!(read, [Some(0), Some(5700), Some(10_000), None, None, None]);
    }
}
