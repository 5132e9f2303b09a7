//! When to give up: "or stop after 24 turns", "max 10 iterations", "for 2 hours".

use super::cursor::Cursor;
use super::words::lexemes;
use crate::model::period::Period;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Count(u32),
    Time(Period),
}

/// The limit that `text` is, with no other words. Words that may as well describe the work, as in "retry at most 3
/// times" or "stuck for 2 hours", count only if the text `is_set_off` from it.
pub fn limit(text: &str, is_set_off: bool) -> Option<Limit> {
    let lexemes = lexemes(text);
    let it = &mut Cursor(&lexemes);
    let is_set_off = it.punctuation().is_some() || is_set_off;
    let is_joined = it.eat("or and but then otherwise").is_some();
    it.eat("else");
    let stops = it.eat("stop stopping quit abort halt bail").or_else(|| it.eat_each(&["give giving", "up"])).is_some();
    let after = it.eat("after").is_some();
    it.eat("in with using for try within");
    it.eat_each(&["the", "next"]).or_else(|| it.eat_each(&["a", "limit maximum max", "of"]));
    let cap = |it: &mut Cursor<'_>| {
        let word = it.eat_with("max maximum limit", |it| it.punctuation().or_else(|| it.eat("of to")));
        let words = [&["at", "most"][..], &["up", "to"], &["no", "more", "than"]];
        word.or_else(|| words.into_iter().find_map(|words| it.eat_each(words))).is_some()
    };
    let is_capped = cap(it);
    let is_for = text.split_whitespace().any(|word| word.eq_ignore_ascii_case("for"));
    let counted = |it: &mut Cursor<'_>| {
        let count = Limit::Count(it.whole(1..=u32::MAX)?);
        let is_ours = it.eat("turn turns iteration iterations passes rounds loops").is_some();
        (is_ours || it.eat("times tries attempts runs cycles").is_some()).then_some((count, is_ours))
    };
    let timed = |it: &mut Cursor<'_>| {
        it.eat("a an");
        it.length().map(|(period, _)| (Limit::Time(period), false))
    };
    let (limit, is_ours) = it.attempt(counted).or_else(|| it.attempt(timed))?;
    let is_capped = cap(it) || it.eat("tops").is_some() || is_capped;
    while it.punctuation().is_some() {}
    let is_meant = match limit {
        _ if stops || (after && is_joined) => is_set_off || is_joined || is_ours,
        _ if after => false,
        Limit::Count(_) => is_set_off || (is_ours && (is_capped || lexemes.len() > 2)),
        Limit::Time(_) => is_set_off && (is_capped || is_for),
    };
    (is_meant && it.0.is_empty()).then_some(limit)
}
