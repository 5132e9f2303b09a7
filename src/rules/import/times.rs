//! A job's schedule in loopd's keys, beside the times at which its own tool would run it.

use std::iter::successors;

use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use toml::Value;

use super::fields::Read;
use crate::model::cron::Cron;
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::routine::Routine;
use crate::model::text::quoted;
use crate::rules::schedule::{Timetable, phases};

pub const COMPARED: usize = 10;

#[derive(Clone)]
pub enum Due {
    Never,
    At(Timestamp),
    Every(Period),
    Cron(Cron),
}

#[derive(Clone)]
pub struct Times {
    pub due: Due,
    pub zone: TimeZone,
    /// The next ones by the tool's own rules, before `expires` and `runs_left`.
    pub original: Vec<Timestamp>,
    /// It has none before this.
    pub start: Option<Timestamp>,
    pub jitter: Option<Period>,
    pub expires: Option<Timestamp>,
    pub runs_left: Option<u32>,
}

impl Times {
    pub fn new(due: Due, zone: &TimeZone, original: Vec<Timestamp>) -> Self {
        Self { due, zone: zone.clone(), original, start: None, jitter: None, expires: None, runs_left: None }
    }

    pub fn once(at: Timestamp, zone: &TimeZone, now: Timestamp) -> Self {
        Self::new(Due::At(at), zone, Some(at).filter(|at| *at > now).into_iter().collect())
    }

    /// `every` counts from when it is added, so where it can, a cron in UTC keeps the anchor.
    pub fn interval(period: Period, anchor: Option<Timestamp>, zone: &TimeZone, now: Timestamp) -> Self {
        let anchor = anchor.map(whole_second);
        let from = anchor.unwrap_or(now);
        let steps = if from > now { 0 } else { Period::between(from, now).as_millis() / period.as_millis() + 1 };
        let original = (steps..).take(COMPARED).map(|step| period.times(step).after(from)).collect();
        let times = match anchor.and_then(|anchor| on_grid(period, anchor)) {
            Some(cron) => Self::new(Due::Cron(cron), &TimeZone::UTC, original),
            None => Self::new(Due::Every(period.max(Period::seconds(1))), zone, original),
        };
        Self { start: anchor, ..times }
    }

    /// In these tools either of two day fields may match. In Debian's cron both must, if one starts with `*`.
    pub fn cron(text: &str, zone: &TimeZone, now: Timestamp) -> Read<Self> {
        let mut fields: Vec<_> = text.split_whitespace().map(|it| it.replace('?', "*")).collect();
        let as_given = fields.join(" ");
        if let [.., _, _, day, _, weekday] = &mut fields[..]
            && day != "*"
            && weekday != "*"
        {
            (*day, *weekday) = (day.replace('*', "1-31"), weekday.replace('*', "0-6"));
        }
        let cron: Cron = fields.join(" ").parse()?;
        let theirs = CronParser::builder().sloppy_ranges(true).build().parse(&as_given.replace("@midnight", "@daily"));
        let theirs = theirs
            .map_err(|_| Diagnostic::new(format!("{} is not a cron expression", quoted(text)), "mend the job"))?;
        let next = |after: &Timestamp| {
            let after = whole_second(*after).to_zoned_datetime(zone.clone());
            theirs.find_next_occurrence(&after, false).ok().map(|next| next.timestamp())
        };
        Ok(Self::new(Due::Cron(cron), zone, successors(next(&now), next).take(COMPARED).collect()))
    }

    fn remaining(&self) -> Vec<Timestamp> {
        let most = self.runs_left.map_or(COMPARED, |left| left as usize);
        self.original.iter().copied().filter(|at| self.expires.is_none_or(|end| *at < end)).take(most).collect()
    }

    /// Why it has nothing left to run.
    pub fn hindrance(&self, now: Timestamp) -> Option<String> {
        let why = match self.due {
            Due::Never => return None,
            _ if self.runs_left == Some(0) => "it has had all its runs",
            _ if self.expires.is_some_and(|end| end <= now) => "it has expired",
            Due::At(_) if self.original.is_empty() => "its time has passed",
            _ if self.remaining().is_empty() => "it has no time left",
            _ => return None,
        };
        Some(why.to_owned())
    }

    /// A routine has no date to start on, so it would run before the job does.
    pub fn too_early(&self, now: Timestamp) -> Option<String> {
        let first = match &self.due {
            Due::Cron(cron) => cron.next_after(now, &self.zone)?,
            Due::Every(period) => period.after(now),
            Due::Never | Due::At(_) => return None,
        };
        let start = self.start.filter(|start| first < *start)?;
        Some(format!("it starts on {}; turn it on then", self.zone.to_datetime(start).date()))
    }

    pub fn entries(&self) -> Vec<(&'static str, Option<Value>)> {
        let text = |text: String| Some(Value::from(text));
        let (due, zone) = match &self.due {
            Due::Never => return Vec::new(),
            Due::At(at) => return vec![("at", text(self.written(*at)))],
            Due::Every(period) => (("every", text(period.to_string())), None),
            Due::Cron(cron) => (("cron", text(cron.to_string())), self.zone.iana_name().map(Value::from)),
        };
        vec![
            due,
            ("timezone", zone),
            ("jitter", self.jitter.and_then(|it| text(it.to_string()))),
            ("expires", self.expires.and_then(|it| text(self.written(it)))),
            ("max_runs", self.runs_left.filter(|left| *left > 0).map(Value::from)),
        ]
    }

    fn written(&self, moment: Timestamp) -> String {
        moment.to_zoned_datetime(self.zone.clone()).strftime("%FT%T%:z").to_string()
    }

    /// As if `routine` were added now. Parts of a second do not count.
    pub fn compare(&self, routine: &Routine, now: Timestamp) -> Comparison {
        let table = Timetable::new(routine, &phases::fresh(routine, now, &self.zone), &self.zone);
        let due = successors(table.due_after(None), |due| table.due_after(Some(*due)));
        let most = routine.max_runs.map_or(COMPARED, |runs| COMPARED.min(runs as usize));
        let is_over = self.hindrance(now).is_some();
        Comparison {
            original: self.remaining().into_iter().map(whole_second).collect(),
            routine: due.take(if is_over { 0 } else { most }).map(whole_second).collect(),
            zone: self.zone.clone(),
        }
    }
}

/// A job's next ten due times, and its routine's.
#[derive(Serialize)]
pub struct Comparison {
    pub original: Vec<Timestamp>,
    pub routine: Vec<Timestamp>,
    #[serde(skip)]
    pub zone: TimeZone,
}

impl Comparison {
    pub fn is_same(&self) -> bool {
        self.original == self.routine
    }

    pub(super) fn difference(&self) -> Option<String> {
        let pairs = (0..COMPARED).map(|at| (self.original.get(at), self.routine.get(at)));
        let (number, (theirs, ours)) = pairs.enumerate().find(|(_, (theirs, ours))| theirs != ours)?;
        let [theirs, ours] = [theirs, ours].map(|at| {
            let local = |at: &Timestamp| at.to_zoned_datetime(self.zone.clone()).strftime("%a %F %T %Z").to_string();
            at.map_or("never".to_owned(), local)
        });
        Some(format!("its due times differ: number {} was {theirs}, and is {ours}", number + 1))
    }
}

fn whole_second(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second()).unwrap_or(at)
}

/// The values of a cron field of `size` that are a whole number of steps from `one`.
pub fn stepped(one: i64, step: i64, size: i64) -> String {
    match (one % step, step) {
        (_, 1) => "*".to_owned(),
        (first, _) if step == size => first.to_string(),
        (0, _) => format!("*/{step}"),
        (first, _) => format!("{first}-{}/{step}", size - 1),
    }
}

/// Six fields, less the seconds where they are 0.
pub fn cron_of(fields: &[String]) -> Option<Cron> {
    let text = fields.join(" ");
    text.strip_prefix("0 ").unwrap_or(&text).parse().ok()
}

/// For a period that divides a minute, an hour or a day, or is a week.
fn on_grid(period: Period, anchor: Timestamp) -> Option<Cron> {
    let at = TimeZone::UTC.to_datetime(anchor);
    let mut left = Some(period.as_millis()).filter(|millis| millis % 1000 == 0)? / 1000;
    let mut fields = Vec::new();
    for (value, size) in
        [(at.second(), 60), (at.minute(), 60), (at.hour(), 24), (at.weekday().to_sunday_zero_offset(), 7)]
    {
        let step = left.min(size);
        (size % step == 0 && left % step == 0).then_some(())?;
        fields.push(stepped(value.into(), step, size));
        left /= step;
    }
    fields.splice(3..3, ["*".to_owned(), "*".to_owned()]);
    cron_of(&fields).filter(|_| left == 1)
}
