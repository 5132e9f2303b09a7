//! Words of time in other languages, put into English.

use std::collections::HashMap;
use std::sync::LazyLock;

/// For scripts with no spaces between words. The first that fits is taken.
#[rustfmt::skip]
const PHRASES: &[(&str, &str)] = &[
    ("每周一次", "weekly"), ("每週一次", "weekly"), ("每周一", "every monday"), ("每周二", "every tuesday"),
    ("每周三", "every wednesday"), ("每周四", "every thursday"), ("每周五", "every friday"), ("每周六", "every saturday"),
    ("每周日", "every sunday"), ("每周天", "every sunday"), ("每周", "every week"), ("毎週", "weekly"), ("每月", "monthly"),
    ("每天", "daily"), ("每日", "daily"), ("毎日", "daily"), ("매일", "daily"), ("每晚", "daily evening"), ("毎朝", "daily morning"),
    ("每小时", "every hour"), ("每小時", "every hour"), ("毎時", "hourly"), ("每次心跳", "every heartbeat"), ("每次", "every"),
    ("每隔", "every"), ("每个", "every"), ("每", "every"), ("分钟", "minutes"), ("分鐘", "minutes"), ("半个小时", "half hour"),
    ("半小时", "half hour"), ("半小時", "half hour"), ("个小时", "hours"), ("個小時", "hours"), ("小时", "hours"), ("小時", "hours"),
    ("工作日", "weekdays"), ("周末", "weekends"), ("早上", "morning"), ("上午", "morning"), ("早晨", "morning"), ("凌晨", "night"),
    ("下午", "afternoon"), ("오전", "morning"), ("오후", "afternoon"), ("晚上", "evening"), ("北京时间", "asia/shanghai"), ("一次", "run"), ("定时", "run"), ("执行", "run"),
];

/// Parts of many words, which are units only after a number.
#[rustfmt::skip]
const UNITS: &[(&str, &str)] = &[
    ("秒钟", "seconds"), ("秒", "seconds"), ("天", "days"), ("周", "weeks"), ("点半", "o'clock half"), ("點半", "o'clock half"),
    ("点", "o'clock"), ("時間", "hours"), ("時半", "o'clock half"), ("時", "o'clock"), ("시간", "hours"), ("시", "o'clock"), ("點", "o'clock"), ("次", "times"),
];

#[rustfmt::skip]
const WORDS: &[(&str, &str)] = &[
    ("every", "cada alle jede jeden chaque toutes tous todos todas ogni каждые каждый каждую"),
    ("seconds", "segundos sekunden secondes secondi секунд"),
    ("minutes", "minutos minuto minuten minuti минут минуты"),
    ("hours", "horas hora stunden stunde heures heure ore час часа часов"),
    ("days", "días día dias dia tage tag jours jour giorni giorno день дня"),
    ("weeks", "semanas semana wochen woche semaines semaine неделю"),
    ("hourly", "stündlich stündliche ежечасно"),
    ("daily", "täglich tägliche diario diaria diarias diariamente diário diária quotidien quotidienne ежедневно"),
    ("weekly", "wöchentlich wöchentliche semanal semanalmente hebdomadaire еженедельно"),
    ("o'clock", "uhr"),
    ("at", "um à às las в"),
    ("the", "les los"),
];

static ENGLISH: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    WORDS.iter().flat_map(|(english, others)| others.split(' ').map(move |other| (other, *english))).collect()
});

/// Days, times of day, counts and denials. Where one is left over, a cadence beside it is only half understood.
#[rustfmt::skip]
const UNTRANSLATED: &[&str] = &[
    "除了", "除外", "晚", "夜", "午", "晨", "早", "周", "週", "曜", "星期", "最多", "不超", "不要", "montag", "dienstag", "mittwoch",
    "donnerstag", "freitag", "samstag", "sonntag", "abend", "morgens", "werktag", "außer", "zweimal", "dreimal", "lunes", "martes",
    "miércoles", "jueves", "viernes", "sábado", "domingo", "noche", "tarde", "mañana", "laborable", "excepto", "veces", "vezes",
    "feira", "útil", "lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche", "soir", "matin", "ouvr", "sauf",
    "fois", "вечер", "утр", "кроме",
];

/// The rest of "每周一三五", or the "1号" of a month.
const REST_OF_A_DATE: &str = "二三四五六至到号號";

pub fn word(word: &str) -> Option<&'static str> {
    ENGLISH.get(word).copied()
}

/// What `text` starts with, in English, and its length.
pub fn phrase(text: &str, follows_number: bool) -> Option<(&'static str, usize)> {
    let units = UNITS.iter().filter(|_| follows_number);
    let mut known = PHRASES.iter().chain(units).take_while(|_| text.starts_with(|c| c >= '\u{3000}'));
    known.find(|(phrase, _)| text.starts_with(phrase)).map(|(phrase, english)| (*english, phrase.len()))
}

/// A Chinese number under 100 that a unit follows.
pub fn numeral(text: &str) -> Option<(f64, usize)> {
    let digit = |c: char| {
        "一二三四五六七八九十".chars().position(|it| it == c || (it, c) == ('二', '两')).map(|at| at as u8 + 1)
    };
    let digits: Vec<_> = text.chars().take(3).map_while(digit).collect();
    let count = match digits[..] {
        [one] => one,
        [10, ones] => 10 + ones,
        [tens, 10] => tens * 10,
        [tens, 10, ones] => tens * 10 + ones,
        _ => return None,
    };
    let length = digits.len() * '十'.len_utf8();
    let has_unit = !text.starts_with("一次") && phrase(&text[length..], true).is_some();
    has_unit.then_some((count.into(), length))
}

pub fn is_untranslated(word: &str) -> bool {
    let is_in =
        |time: &&str| if time.starts_with(|c| c >= '\u{3000}') { word.contains(time) } else { word.starts_with(time) };
    goes_on_with_a_time(word) || UNTRANSLATED.iter().any(is_in)
}

/// In a script with no spaces a word may be a whole clause, of which only the start counts.
pub fn goes_on_with_a_time(word: &str) -> bool {
    word.starts_with(|c| REST_OF_A_DATE.contains(c)) || UNTRANSLATED.iter().any(|time| word.starts_with(time))
}

/// Words for "every" and "weekly" that are not translated.
pub fn hints_at_cadence(word: &str) -> bool {
    !word.is_ascii()
        && ["毎", "ごと", "おき", "週", "日次", "마다", "매주", "hàng", "mỗi"].iter().any(|hint| word.contains(hint))
}
