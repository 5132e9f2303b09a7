//! Reading from the front of a list of tokens: words, numbers and lengths of time.

use super::words::{Lexeme, Token};
use crate::model::period::Period;
use crate::model::text::listed;

pub const DAY: Period = Period::hours(24);
pub const WEEK: Period = Period::hours(7 * 24);
pub const MONTH: Period = Period::hours(30 * 24);

/// With a note when the words allow other readings.
pub type Length = (Period, Option<&'static str>);

/// A reader that fails may have moved it, so each is tried on a copy.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [Lexeme]);

impl<'a> Cursor<'a> {
    pub fn take<T>(&mut self, read: impl FnOnce(&'a Token) -> Option<T>) -> Option<T> {
        let (first, rest) = self.0.split_first()?;
        read(&first.token).inspect(|_| self.0 = rest)
    }

    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        read(&mut copy).inspect(|_| *self = copy)
    }

    pub fn word<T>(&mut self, meaning: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        self.take(|token| if let Token::Word(word) = token { meaning(word) } else { None })
    }

    /// Takes one of these space-separated words.
    pub fn eat(&mut self, words: &str) -> Option<()> {
        self.word(|word| listed(words, word).then_some(()))
    }

    /// Takes one of `words`, and then whatever `more` finds, if anything.
    pub fn eat_with(&mut self, words: &str, more: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.eat(words).map(|()| more(self).unwrap_or_default())
    }

    /// Takes a word of each list in turn, or nothing.
    pub fn eat_each(&mut self, lists: &[&str]) -> Option<()> {
        self.attempt(|it| lists.iter().try_for_each(|words| it.eat(words)))
    }

    pub fn punctuation(&mut self) -> Option<()> {
        self.take(|token| matches!(token, Token::Break | Token::Dash { .. }).then_some(()))
    }

    pub fn hyphen(&mut self) -> Option<()> {
        self.take(|token| (*token == Token::Dash { spaced: false }).then_some(()))
    }

    pub fn dash(&mut self) -> Option<()> {
        self.take(|token| matches!(token, Token::Dash { .. }).then_some(())).or_else(|| self.eat("to through thru"))
    }

    pub fn count(&mut self) -> Option<f64> {
        const NAMES: &str = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen";
        const TENS: &str = "ten twenty thirty forty fifty sixty seventy eighty ninety";
        let place = |names: &str, word: &str| names.split(' ').position(|name| name == word).map(|at| at as f64 + 1.0);
        let ones = |it: &mut Self| {
            it.hyphen();
            it.word(|word| place(NAMES, word).filter(|ones| *ones < 10.0))
        };
        self.take(|token| if let Token::Number(number) = token { Some(*number) } else { None })
            .or_else(|| self.word(|word| place(NAMES, word)))
            .or_else(|| Some(self.word(|word| place(TENS, word))? * 10.0 + self.attempt(ones).unwrap_or(0.0)))
    }

    pub fn whole(&mut self, range: std::ops::RangeInclusive<u32>) -> Option<u32> {
        self.attempt(|it| it.count().filter(|n| n.fract() == 0.0).map(|n| n as u32).filter(|n| range.contains(n)))
    }

    /// The lower bound of "2", "2-4" or "4+", and whether it was a range.
    pub fn lower_bound(&mut self) -> Option<(f64, bool)> {
        let low = self.count()?;
        let high = self.attempt(|it| it.dash().or_else(|| it.eat("or")).and_then(|()| it.count()));
        Some((high.map_or(low, |high| low.min(high)), self.eat("+").is_some() || high.is_some()))
    }

    fn unit(&mut self) -> Option<Period> {
        self.word(|word| {
            Some(match word {
                "s" | "sec" | "secs" | "second" | "seconds" => Period::seconds(1),
                "m" | "min" | "mins" | "minute" | "minutes" => Period::minutes(1),
                "h" | "hr" | "hrs" | "hour" | "hours" => Period::hours(1),
                "d" | "day" | "days" => DAY,
                "w" | "wk" | "week" | "weeks" => WEEK,
                "month" | "months" => MONTH,
                _ => return None,
            })
        })
    }

    /// "hour", "other day", "2-4 hours", "1h30m", "half hour".
    pub fn length(&mut self) -> Option<Length> {
        let scaled = |unit: Period, by: f64| (unit.as_millis() as f64 * by).round();
        let half = |it: &mut Self| it.eat("half").map(|()| it.eat("an a").or_else(|| it.dash())).map(|_| (0.5, false));
        let (count, is_range) = self
            .lower_bound()
            .or_else(|| self.eat("other").map(|()| (2.0, false)))
            .or_else(|| half(self))
            .unwrap_or((1.0, false));
        self.hyphen();
        let unit = self.unit()?;
        let mut millis = scaled(unit, count);
        let smaller = |it: &mut Self| {
            it.eat("and");
            it.count().zip(it.unit())
        };
        while let Some((count, part)) = self.attempt(|it| smaller(it).filter(|(_, part)| *part < unit)) {
            millis += scaled(part, count);
        }
        if self.eat_each(&["and", "a", "half"]).is_some() {
            millis += scaled(unit, 0.5);
        }
        let note =
            if is_range { Some("the lower bound") } else { (unit == MONTH).then_some("a month is taken as 30 days") };
        (1000.0..=scaled(DAY, 3660.0)).contains(&millis).then(|| (Period::millis(millis as i64), note))
    }
}
