//! Time zones, as people name them.

use jiff::tz::TimeZone;

use crate::model::text::listed;

/// "EST" in July means New York's clock too.
#[rustfmt::skip]
const KNOWN: &[(&str, &str)] = &[
    ("UTC", "utc gmt z zulu"), ("America/New_York", "et est edt eastern"), ("America/Chicago", "ct cdt central"),
    ("America/Denver", "mt mdt mountain"), ("America/Los_Angeles", "pt pst pdt pacific"), ("Europe/Paris", "cet cest"),
    ("Europe/Athens", "eet eest"), ("Europe/London", "bst uk"), ("Europe/Moscow", "msk"), ("Asia/Tokyo", "jst"),
    ("Asia/Seoul", "kst"), ("Asia/Singapore", "sgt"), ("Asia/Hong_Kong", "hkt"), ("Asia/Jakarta", "wib"),
    ("Australia/Sydney", "aedt"), ("Pacific/Auckland", "nzst nzdt"), ("America/Sao_Paulo", "brt"),
];
/// Each stands for several clocks.
const AMBIGUOUS: &str = "cst mst ist aest acst ast gst pht ict sast akst hst";
/// These are other words too, so they are zones only beside a time.
const WEAK: &str = "z zulu et ct mt pt uk est eastern central mountain pacific";
const AREAS: [&str; 6] = ["Europe", "America", "Asia", "Australia", "Africa", "Pacific"];

/// `word` is in lower case.
pub fn named(word: &str, is_expected: bool) -> Option<TimeZone> {
    let short = KNOWN.iter().find(|(_, names)| listed(names, word)).map(|(name, _)| *name);
    let name = short.filter(|_| is_expected || !listed(WEAK, word)).or(word.contains('/').then_some(word))?;
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

/// The "Berlin" of "Berlin time".
pub fn of_city(city: &str) -> Option<TimeZone> {
    let city = if city == "beijing" { "shanghai" } else { city };
    AREAS.iter().find_map(|area| TimeZone::get(&format!("{area}/{city}")).ok())
}

/// Hours ahead of UTC. The database's names have the sign turned round.
pub fn of_offset(hours: i32) -> Option<TimeZone> {
    TimeZone::get(&format!("Etc/GMT{:+}", -hours)).ok()
}

/// Whether a word that was not read as a zone looks like one.
pub fn is_unread(word: &str) -> bool {
    let area = word.split_once('/').map(|(area, _)| area);
    listed(AMBIGUOUS, word)
        || listed("utc gmt timezone tz", word)
        || AREAS.iter().any(|it| area.is_some_and(|area| it.eq_ignore_ascii_case(area)))
}
