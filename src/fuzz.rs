//! What must hold of each parser, whatever it is given. `fuzz/run` looks for an input that breaks it.

#![allow(clippy::unwrap_used, reason = "a panic is the find")]

use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::cron::Cron;
use crate::model::hours::ActiveHours;
use crate::model::money::Usd;
use crate::model::period::{Moment, Period};
use crate::model::routine::{Format, Routine, Snapshot};
use crate::model::tokens::Tokens;
use crate::rules::alert;
use crate::rules::checklist;
use crate::rules::import::{self, Setting, Tool};
use crate::rules::policy::{ack, tags};
use crate::rules::routine::{self, encoding, line};
use crate::rules::schedule::{Timetable, phases};
use crate::rules::todo;
use crate::work::agent;
use crate::work::meter;

/// Half an hour before its clocks go forward.
const NOW: Timestamp = Timestamp::constant(1_806_193_800, 0);
static ZONE: LazyLock<TimeZone> = LazyLock::new(|| TimeZone::get("Europe/Berlin").unwrap());

pub fn feed(parser: &str, input: &[u8]) {
    let text = encoding::prose(input);
    match parser {
        "amounts" => amounts(&text),
        "hours" => hours(&text),
        "lines" => lines(&text),
        "files" => files(&text),
        "checklists" => checklists(&text),
        "jobs" => jobs(&text),
        "tags" => reply(&text),
        "streams" => agent::fuzz::stream(input),
        "replies" => meter::fuzz::reply(input),
        "requests" => meter::fuzz::request(input),
        _ => panic!("there is no parser named {parser:?}"),
    }
}

/// What is written reads back the same.
fn amounts(text: &str) {
    if let Ok(period) = text.parse::<Period>() {
        assert_eq!(period.to_string().parse(), Ok(period));
        assert!(period.before(NOW) <= period.rounded().after(NOW));
    }
    if let Ok(moment) = text.parse::<Moment>() {
        let again: Moment = serde_json::from_value(serde_json::json!(moment)).unwrap();
        assert_eq!(again.resolve(NOW, &ZONE).as_second(), moment.resolve(NOW, &ZONE).as_second());
    }
    if let Ok(usd) = text.parse::<Usd>() {
        assert_eq!(usd.exact().parse(), Ok(usd));
    }
    if let Ok(tokens) = text.parse::<Tokens>() {
        assert_eq!(tokens.0.to_string().parse(), Ok(tokens));
    }
}

fn hours(text: &str) {
    if let Ok(hours) = text.lines().map(str::parse).collect::<Result<_, _>>().map(ActiveHours) {
        let opening = hours.opening(NOW, &ZONE);
        assert!(opening >= NOW && hours.is_open(opening, &ZONE));
        assert!(hours.closing(opening, &ZONE).is_none_or(|end| end > opening && !hours.is_open(end, &ZONE)));
    }
    if let Ok(cron) = text.parse::<Cron>() {
        assert!(cron.next_after(NOW, &ZONE).is_none_or(|next| next > NOW));
    }
}

fn read(text: &str) -> Option<Routine> {
    let (file, user_home) = ("/jobs/r.toml".into(), Some("/home/u".into()));
    let snapshot = Snapshot { file, format: Format::Toml, text: text.to_owned(), name: None, path: None, user_home };
    let routine = routine::parse(&snapshot).ok()?.routine;
    let standing = phases::fresh(&routine, NOW, &ZONE);
    let table = Timetable::new(&routine, &standing, &ZONE);
    let first = table.due_after(None);
    assert!(first.and_then(|first| table.due_after(Some(first))).is_none_or(|second| Some(second) > first));
    Some(routine)
}

/// A line's own words never break out of their place in the file. Each line of the input is an argument.
fn lines(text: &str) {
    let Ok(line) = line::parse(&text.split('\n').map(str::to_owned).collect::<Vec<_>>()) else { return };
    let Ok(toml) =
        line.name().and_then(|name| line.toml(&name, Path::new("/here"), None, &NOW.to_zoned_datetime(TimeZone::UTC)))
    else {
        return;
    };
    assert_eq!(toml.parse::<toml::Table>().unwrap()["prompt"].as_str(), line.prompt().as_deref());
    line.prompt().iter().for_each(|prompt| drop(line::warnings(prompt)));
    read(&toml);
}

fn files(text: &str) {
    read(text);
    let _ = routine::config::parse(Path::new("/config.toml"), text, None, TimeZone::UTC);
    let _ = routine::env_file::parse(Path::new("/.env"), text);
}

/// One that was saved on Windows reads the same.
fn checklists(text: &str) {
    let it = checklist::parse(text, None);
    it.brief(&it.tasks().map(|(part, _)| &*part.title).collect(), true);
    let mut names: Vec<_> = it.tasks().map(|(part, _)| &part.title).collect();
    names.sort();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "two tasks share a name");
    if !text.contains(['\r', '\u{feff}']) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(checklist::parse(&encoding::prose(windows.as_bytes()), None), it);
    }
    let _ = (todo::open(text), todo::progress(text, &[]), todo::unticked(text));
}

fn jobs(text: &str) {
    let (zone, secrets) = (ZONE.clone(), Vec::new());
    let setting = Setting { home: None, workspace: None, profile: None, zone, secrets, now: NOW };
    for tool in [Tool::OpenClaw, Tool::Hermes, Tool::Codex, Tool::Claude] {
        let records = import::records(tool, Path::new("/jobs"), text).unwrap_or_default();
        records.into_iter().for_each(|record| drop(import::jobs(tool, record, 1, &setting)));
    }
}

/// Nothing that is only quoted counts.
fn reply(text: &str) {
    let _ = (tags::without_tags(text), tags::hypothesis(text), tags::answer(text), tags::review(text));
    let _ = (tags::status(text), tags::question(text), tags::pace(text), tags::decisions(text).count());
    let _ = (ack::is_quiet(text, 300), alert::key::key("", text));
    let fence = "`".repeat(text.matches('`').count() + 3);
    let quoted = format!("{fence}\n{text}\n{fence}");
    assert!(tags::ruling(&quoted).is_none() && tags::question(&quoted).is_none() && !tags::promises(&quoted, "DONE"));
}

#[test]
fn every_input_that_is_kept_passes() {
    let inputs = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/inputs")).min_depth(2);
    let feed = |file: &walkdir::DirEntry| {
        println!("{}", file.path().display());
        let parser = file.path().parent().unwrap().file_name().unwrap();
        feed(parser.to_str().unwrap(), &std::fs::read(file.path()).unwrap());
    };
    assert!(inputs.into_iter().flatten().inspect(feed).count() > 9);
}
