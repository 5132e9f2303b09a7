//! Time zones, as people name them.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::tz::TimeZone;

use crate::model::text::listed;
use crate::model::zone::Zone;

/// These are other words too, so they are zones only beside a time.
const WEAK: &str = "z et ct mt pt est wet west eastern central mountain pacific";
const AREAS: [&str; 6] = ["Europe", "America", "Asia", "Australia", "Africa", "Pacific"];

static CITIES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let city = |name: String| Some((name.split_once('/').filter(|it| AREAS.contains(&it.0))?.1.to_lowercase(), name));
    jiff::tz::db().available().map(|name| name.to_string()).filter_map(city).collect()
});

/// `word` is in lower case. For a time that comes round, "EST" is New York's clock in July too.
pub fn named(word: &str, is_expected: bool) -> Option<TimeZone> {
    let short = match word {
        _ if !is_expected && listed(WEAK, word) => return None,
        "utc" | "gmt" | "z" => return Some(TimeZone::UTC),
        "eastern" | "central" | "mountain" | "pacific" => &format!("{}t", &word[..1]),
        _ if word.len() > 4 && !word.contains('/') => return None,
        _ => word,
    };
    Zone::read(short).ok().flatten().map(Zone::rules).filter(|zone| zone.iana_name().is_some())
}

/// The "Berlin" of "Berlin time".
pub fn of_city(city: &str) -> Option<TimeZone> {
    let city = if city == "beijing" { "shanghai" } else { city };
    TimeZone::get(CITIES.get(city)?).ok()
}

/// Hours ahead of UTC. The database's names have the sign turned round.
pub fn of_offset(hours: i32) -> Option<TimeZone> {
    TimeZone::get(&format!("Etc/GMT{:+}", -hours)).ok()
}

/// Whether a word that was not read as a zone looks like one.
pub fn is_unread(word: &str) -> bool {
    let area = word.split_once('/').map(|(area, _)| area);
    (word.len() == 3 && Zone::read(word).is_err())
        || listed("utc gmt timezone tz sgt brt wib pht ict sast acst awst gst", word)
        || AREAS.iter().any(|it| area.is_some_and(|area| it.eq_ignore_ascii_case(area)))
}
