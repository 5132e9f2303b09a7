//! A job's fields, taken one by one, so that what is left is what did not carry over.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use crate::model::fault::Diagnostic;
use crate::model::period::{Moment, Period};
use crate::model::text::{listed, quoted};

pub type Read<T> = Result<T, Diagnostic>;

const MEND: &str = "mend the job, or write its routine by hand";

pub struct Fields {
    /// Such as `payload.`.
    path: String,
    left: Map<String, Value>,
}

impl Fields {
    pub fn of(job: Value) -> Read<Self> {
        match job {
            Value::Object(left) => Ok(Self { path: String::new(), left }),
            _ => Err(Diagnostic::new("it is not an object", MEND)),
        }
    }

    pub fn name(&self, key: &str) -> String {
        quoted(&format!("{}{key}", self.path))
    }

    pub fn wrong(&self, key: &str, what: &str) -> Diagnostic {
        Diagnostic::new(format!("{} {what}", self.name(key)), MEND)
    }

    /// A blank text is as good as none.
    fn take<T>(&mut self, key: &str, kind: &str, read: impl FnOnce(Value) -> Option<T>) -> Read<Option<T>> {
        let is_set = |value: &Value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty());
        let value = self.left.remove(key).filter(is_set);
        value.map(|value| read(value).ok_or_else(|| self.wrong(key, &format!("is not {kind}")))).transpose()
    }

    /// With one of the readers below, a field that has to be there.
    pub fn need<T>(&mut self, key: &str, read: impl FnOnce(&mut Self, &str) -> Read<Option<T>>) -> Read<T> {
        read(self, key)?.ok_or_else(|| self.wrong(key, "is missing"))
    }

    pub fn text(&mut self, key: &str) -> Read<Option<String>> {
        self.take(key, "text", as_text)
    }

    /// A text whose outer spaces mean nothing.
    pub fn word(&mut self, key: &str) -> Read<Option<String>> {
        Ok(self.text(key)?.map(|text| text.trim().to_owned()))
    }

    pub fn texts(&mut self, key: &str) -> Read<Vec<String>> {
        let read = |value| match value {
            Value::Array(items) => items.into_iter().map(as_text).collect(),
            one => as_text(one).map(|text| vec![text]),
        };
        self.take(key, "a list of texts", read).map(Option::unwrap_or_default)
    }

    pub fn flag(&mut self, key: &str) -> Read<Option<bool>> {
        self.take(key, "true or false", |value| match &*as_text(value)?.trim().to_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn number(&mut self, key: &str) -> Read<Option<f64>> {
        self.take(key, "a number", |value| as_text(value)?.trim().parse().ok().filter(|it: &f64| it.is_finite()))
    }

    /// A count of `unit`s. Zero and less are none.
    pub fn period(&mut self, key: &str, unit: Period) -> Read<Option<Period>> {
        let millis = self.number(key)?.map(|count| (count * unit.as_millis() as f64) as i64).filter(|it| *it > 0);
        let read = |millis| Period::millis(millis).to_string().parse().map_err(|_| self.wrong(key, "is too long"));
        millis.map(read).transpose()
    }

    /// Milliseconds or seconds since 1970, or a date and time, which is in `zone` if it has no offset.
    pub fn moment(&mut self, key: &str, zone: &TimeZone) -> Read<Option<Timestamp>> {
        self.take(key, "a moment", |value| {
            let text = as_text(value)?;
            match text.trim().parse::<f64>() {
                // As milliseconds it would be before 1974.
                Ok(seconds @ 1e9..1e11) => Timestamp::from_second(seconds as i64).ok(),
                Ok(millis) => Timestamp::from_millisecond(millis as i64).ok(),
                Err(_) => match text.parse().ok()? {
                    Moment::After(_) => None,
                    moment => Some(moment.resolve(Timestamp::UNIX_EPOCH, zone)),
                },
            }
        })
    }

    pub fn zone(&mut self, key: &str) -> Read<Option<TimeZone>> {
        self.take(key, "the IANA name of a time zone", |value| TimeZone::get(as_text(value)?.trim()).ok())
    }

    pub fn table(&mut self, key: &str) -> Read<Option<Self>> {
        let path = format!("{}{key}.", self.path);
        self.take(key, "an object", |value| Self::of(value).ok().map(|fields| Self { path, ..fields }))
    }

    /// Takes a field of any type, and tells whether it said anything.
    pub fn had(&mut self, key: &str) -> bool {
        self.left.remove(key).is_some_and(|value| says_something(&value))
    }

    pub fn keys(self) -> Vec<String> {
        self.left.into_iter().map(|(key, _)| key).collect()
    }

    /// A line for each field that is left, but for the `bookkeeping`. Values are not shown, as any may be a secret.
    pub fn rest(self, bookkeeping: &str) -> Vec<String> {
        let lost = self.left.iter().filter(|(key, value)| says_something(value) && !listed(bookkeeping, key));
        lost.map(|(key, _)| format!("{} is not carried over", self.name(key))).collect()
    }
}

fn as_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        Value::Bool(_) | Value::Number(_) => true,
    }
}
