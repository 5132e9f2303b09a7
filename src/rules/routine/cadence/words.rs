//! The words of a cadence, with those of other languages put into English.

use std::collections::HashMap;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    Number(f64),
    Clock(u8, u8),
    Word(String),
    /// Part of a range, or else, with spaces around it, a break.
    Dash {
        spaced: bool,
    },
    /// A bracket or punctuation.
    Break,
    /// Stands before a word that was translated.
    Foreign,
}

/// Scripts with no spaces between words, longest first.
#[rustfmt::skip]
const PHRASES: &[(&str, &str)] = &[
    ("每周一次", "weekly"), ("每周一", "every monday"), ("每周二", "every tuesday"), ("每周三", "every wednesday"),
    ("每周四", "every thursday"), ("每周五", "every friday"), ("每周六", "every saturday"), ("每周日", "every sunday"),
    ("每周", "weekly"), ("毎週", "weekly"), ("每天", "daily"), ("每日", "daily"), ("毎日", "daily"), ("매일", "daily"),
    ("每小时", "hourly"), ("毎時", "hourly"), ("每次心跳", "every heartbeat"), ("每次", "every"), ("每隔", "every"),
    ("每", "every"), ("分钟", "minutes"), ("个小时", "hours"), ("小时", "hours"), ("定时", "run"), ("执行", "run"),
];

#[rustfmt::skip]
const WORDS: &[(&str, &str)] = &[
    ("every", "cada alle jede jeden chaque toutes tous ogni каждые каждый каждую"),
    ("minutes", "minutos minuto minuten minuti минут минуты"),
    ("hours", "horas hora stunden stunde heures heure ore час часа часов"),
    ("days", "días día dias dia tage tag jours jour день дня"),
    ("weeks", "semanas semana wochen woche semaines semaine неделю"),
    ("hourly", "stündlich stündliche ежечасно"),
    ("daily", "täglich tägliche diario diaria diarias diariamente diário diária quotidien quotidienne ежедневно"),
    ("weekly", "wöchentlich wöchentliche semanal semanalmente hebdomadaire еженедельно"),
    ("the", "les"),
];

static ENGLISH: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    WORDS.iter().flat_map(|(english, others)| others.split(' ').map(move |other| (other, *english))).collect()
});

/// Days and times of day in other languages. Where one is left over, a cadence beside it is only half understood.
#[rustfmt::skip]
const FOREIGN_TIMES: &[&str] = &[
    "晚", "夜", "午", "晨", "早", "周", "曜", "星期", "工作日", "montag", "dienstag", "mittwoch", "donnerstag", "freitag",
    "samstag", "sonntag", "abend", "lunes", "martes", "miércoles", "jueves", "viernes", "sábado", "domingo", "noche", "tarde",
    "feira", "lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche", "soir", "вечер",
];

pub fn is_foreign_time(word: &str) -> bool {
    FOREIGN_TIMES.iter().any(|time| if time.is_ascii() { word.starts_with(time) } else { word.contains(time) })
}

/// Words for "every" and "weekly" that are not translated.
pub fn hints_at_cadence(word: &str) -> bool {
    ["毎", "ごと", "おき", "週", "日次", "마다", "매주", "hàng", "mỗi"].iter().any(|hint| word.contains(hint))
}

pub fn tokens(text: &str) -> Vec<Token> {
    let mut text = text.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm");
    if !text.is_ascii() {
        let narrow = |c: char| match c {
            '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
            _ => c,
        };
        text = PHRASES.iter().fold(text.nfc().map(narrow).collect(), |text: String, (phrase, english)| {
            if text.contains(phrase) { text.replace(phrase, &format!(" \u{1} {english} ")) } else { text }
        });
    }
    let (mut tokens, mut rest) = (Vec::new(), without_numbering(&text));
    let mut after_space = false;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match c {
            '0'..='9' => {
                let (token, used) = number(rest);
                tokens.push(token);
                length = used;
            }
            _ if c.is_alphabetic() => {
                length = rest.find(|c: char| !c.is_alphabetic() && !matches!(c, '\'' | '’')).unwrap_or(rest.len());
                let word = &rest[..length];
                let english = ENGLISH.get(word).copied();
                tokens.extend(english.map(|_| Token::Foreign));
                tokens.push(Token::Word(english.unwrap_or(word).replace('’', "'")));
            }
            '\u{1}' => tokens.push(Token::Foreign),
            '-' | '–' | '—' => tokens.push(Token::Dash { spaced: after_space || c == '—' }),
            '(' | ')' | '[' | ']' | ':' | ',' | ';' | '|' | '、' | '【' | '】' | '·' => tokens.push(Token::Break),
            '@' | '/' | '×' | '&' | '+' | '<' | '>' => tokens.push(Token::Word(c.to_string())),
            _ => {}
        }
        after_space = c.is_whitespace();
        rest = &rest[length..];
    }
    tokens
}

/// "4. Daily checks" has no number in its cadence.
fn without_numbering(text: &str) -> &str {
    let text = text.trim_start();
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered =
        rest.len() < text.len() && [". ", ") ", "\u{fe0f}", "\u{20e3}"].iter().any(|mark| rest.starts_with(mark));
    if is_numbered { rest } else { text }
}

/// The number or the clock time that `text` starts with, and its length.
fn number(text: &str) -> (Token, usize) {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits(text);
    let more = text.get(whole + 1..).map_or(0, digits);
    let end = whole + 1 + more;
    match (text.as_bytes().get(whole), text[..whole].parse()) {
        (Some(b':'), Ok(hour)) if more == 2 => {
            (Token::Clock(hour, text[whole + 1..end].parse().unwrap_or(u8::MAX)), end)
        }
        (Some(b'.' | b','), _) if more == 1 => {
            (Token::Number(text[..end].replace(',', ".").parse().unwrap_or(0.0)), end)
        }
        _ => (Token::Number(text[..whole].parse().unwrap_or(0.0)), whole),
    }
}
