//! Telling a repeat from news. Counters and times are left out of an alert's key; numbers that name a thing stay.

use sha2::{Digest, Sha256};

use crate::model::text::listed;

/// A number after one of these names something.
const NAMERS: &str =
    "pr mr issue ticket bug order invoice port host node server id version code status http error line with";
/// After one of these, a number that could be an HTTP status is taken for one.
const ANSWERS: &str = "returned returns answered answers responded replied got gave";
/// A `#` number after one of these only counts.
const COUNTERS: &str = "attempt try retry run check beat heartbeat pass count poll failure";
/// Words that come and go with a number.
const UNITS: &str =
    "ms s sec second m min minute h hr hour d day w week am pm a p st nd rd th b k kb mb gb tb g kib mib gib tib";
const DATES: &str = "mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday jan feb mar apr may jun \
    jul aug sep oct nov dec january february march april june july august september october november december";
const MAX_BYTES: usize = 16 * 1024;

/// `scope` is kept as it is; `text` is reduced to what would not change in a repeat.
pub fn key(scope: &str, text: &str) -> String {
    let digest =
        Sha256::digest(format!("{scope}\n{}", gist(&text[..text.floor_char_boundary(MAX_BYTES)].to_lowercase())));
    hex::encode(&digest[..16])
}

fn gist(text: &str) -> String {
    let (mut words, mut rest) = (Vec::<&str>::new(), text);
    while let Some(start) = rest.find(|c: char| c.is_alphanumeric() || c > '\u{2100}') {
        let (gap, from) = rest.split_at(start);
        let last = words.last().copied().unwrap_or_default();
        let word = &from[..length(from)];
        rest = &from[word.len()..];
        let singular = word.strip_suffix('s').filter(|word| word.len() > 1).unwrap_or(word);
        if !word.starts_with(|c: char| c.is_ascii_digit()) {
            match last {
                _ if listed(DATES, word) => words.extend((last != "#").then_some("#")),
                "#" if listed(UNITS, singular) => {}
                "#" => words.push(singular),
                _ => words.push(word),
            }
        } else if names_something(word, gap, last) {
            words.push(word);
        } else if last != "#" {
            words.push("#");
        }
    }
    words.join(" ")
}

/// A word with any digits in it ("web1"), a number with its punctuation and unit ("1h30m", "09:00:00z"), or one
/// character of a script that has no spaces.
fn length(text: &str) -> usize {
    let Some(first) = text.chars().next().filter(char::is_ascii) else {
        return text.chars().next().map_or(0, char::len_utf8);
    };
    let joins = |at: usize, c: char| {
        first.is_ascii_digit() && ".,:-+/".contains(c) && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    text.char_indices().find(|&(at, c)| !c.is_ascii_alphanumeric() && !joins(at, c)).map_or(text.len(), |(at, _)| at)
}

fn names_something(number: &str, gap: &str, last: &str) -> bool {
    let is_date = number.rsplit('.').next().is_some_and(|year| year.len() == 4) || number.find('.') == Some(4);
    let is_address_or_version = number.matches('.').count() >= 2 && !is_date;
    let is_hash = number.len() >= 7
        && number.bytes().all(|b| b.is_ascii_hexdigit())
        && !number.bytes().all(|b| b.is_ascii_digit());
    let is_whole = number.bytes().all(|b| b.is_ascii_digit());
    let is_label = match gap.trim() {
        "#" => !listed(COUNTERS, last),
        "-" | "_" | "/" => gap.len() == 1 && last != "#",
        "" | ":" if listed(ANSWERS, last) => number.parse().is_ok_and(|status: u16| (200..600).contains(&status)),
        "" => listed(NAMERS, last),
        _ => false,
    };
    is_address_or_version || is_hash || (is_whole && is_label)
}

#[cfg(test)]
mod tests {
    use super::key;

    #[test]
    fn a_counter_or_a_time_makes_no_news() {
        for (one, other) in [
            ("Disk is 91% full (attempt 3)", "disk is 92.5% full  (attempt 14)"),
            ("Down since 2027-01-04T09:00:00Z", "Down since 2027-01-05T10:30:12.5+02:00"),
            ("Down at Mon Jan  4 9:00 AM UTC 2027", "Down at Tue Feb 16 11:45 PM UTC 2027"),
            ("1 error in 950 ms", "12 errors in 1m30s"),
            ("Failed, retry #3", "Failed, retry #4."),
            ("free: 1,024 MB, count=5", "free: 2 GB, count=6"),
            ("磁盘使用率91%", "磁盘使用率92%"),
        ] {
            assert_eq!(key("", one), key("", other), "{one}");
        }
    }

    #[test]
    fn another_subject_is_news() {
        for (one, other) in [
            ("web1 is down", "web2 is down"),
            ("PR #12 failed", "PR #13 failed"),
            ("ticket 45 is stale", "ticket 46 is stale"),
            ("PROJ-12 is late", "PROJ-13 is late"),
            ("10.0.0.1 is down", "10.0.0.2 is down"),
            ("3fa9c1d broke it", "4fa9c1d broke it"),
            ("the script exited with 1", "the script exited with 137"),
            ("api returned 200", "api returned 500"),
            ("the disk is full", "the disk is fine"),
            ("backup ✅", "backup ❌"),
            ("磁盘已满", "内存已满"),
        ] {
            assert_ne!(key("", one), key("", other), "{one}");
        }
    }
}
