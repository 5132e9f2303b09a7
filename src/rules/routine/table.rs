//! Reading TOML by hand, because derived readers lose the place of an error inside a value of several shapes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use strum::VariantNames;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::text::{nearest, quoted};

/// The keys of one kind of table.
pub struct Keys {
    pub known: &'static [&'static str],
    /// Keys that belong somewhere else, with the way to get them there.
    pub misplaced: Misplaced,
}

pub type Misplaced = &'static [(&'static [&'static str], &'static str)];

/// Where each top-level value stands, for errors that only the machine can reveal.
#[derive(Debug, Clone, Default)]
pub struct Spans(BTreeMap<String, Range<usize>>);

impl Spans {
    /// The place of the first of `keys` that the file has.
    pub fn of(&self, keys: &[&str]) -> Option<Range<usize>> {
        keys.iter().find_map(|key| self.0.get(*key).cloned())
    }
}

pub fn document(text: &str) -> Result<DeTable<'_>, Diagnostic> {
    DeTable::parse(text).map(Spanned::into_inner).map_err(|error| {
        let at = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let line = text[text[..at].rfind('\n').map_or(0, |start| start + 1)..].lines().next().unwrap_or_default();
        let message = error.message();
        let fix = if message.contains("recurs") {
            "nest less: the limit is 32 levels of checks"
        } else if message.contains("duplicate") {
            "keep one of the two"
        } else if line.trim_start().starts_with("```") {
            "remove the ``` lines, which were copied along with the text"
        } else if line.contains(['“', '”', '‘', '’']) {
            "replace the curly quotes with straight ones (\")"
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "replace the special space on this line with a plain one"
        } else if message.contains("escape") {
            "put text with backslashes in single quotes ('…'), or double each backslash"
        } else {
            "write each setting as key = \"text in quotes\"; text of several lines goes between \"\"\" marks"
        };
        Diagnostic::new(format!("this is not valid TOML: {message}"), fix).at(error.span())
    })
}

#[derive(Clone, Copy)]
pub struct Table<'a>(&'a DeTable<'a>);

impl<'a> Table<'a> {
    pub fn new(entries: &'a DeTable<'a>, keys: &Keys) -> Result<Self, Diagnostic> {
        match entries.keys().find(|key| !keys.known.contains(&&**key.get_ref())) {
            Some(key) => Err(refuse_key(key.get_ref(), keys).at(key.span())),
            None => Ok(Self(entries)),
        }
    }

    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        self.0.iter().map(|(key, value)| Value { key: key.get_ref(), value })
    }

    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.values().find(|value| value.key == key)
    }

    pub fn read<T>(
        self,
        key: &str,
        read: impl FnOnce(Value<'a>) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, Diagnostic> {
        self.get(key).map(|value| read(value).map_err(|diagnostic| diagnostic.at(value.span()))).transpose()
    }

    /// The one of `keys` that is set. Two are an error that calls them two of `what`.
    pub fn one_of(self, keys: &[&str], what: &str, fix: &str) -> Result<Option<Value<'a>>, Diagnostic> {
        let mut set = self.values().filter(|value| keys.contains(&value.key));
        match (set.next(), set.next()) {
            (Some(first), Some(second)) => {
                Err(second.diagnostic(format!("`{}` and `{}` are two {what}", first.key, second.key), fix))
            }
            (first, _) => Ok(first),
        }
    }

    pub fn spans(self) -> Spans {
        Spans(self.values().map(|value| (value.key.to_owned(), value.span())).collect())
    }
}

fn refuse_key(key: &str, keys: &Keys) -> Diagnostic {
    if let Some((_, fix)) = keys.misplaced.iter().find(|(group, _)| group.contains(&key)) {
        return Diagnostic::new(format!("`{key}` does not belong here"), *fix);
    }
    let fix = match nearest(key, keys.known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("the keys here are {}", keys.known.join(", ")),
    };
    Diagnostic::new(format!("unknown key {}", quoted(key)), fix)
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub fn diagnostic(self, cause: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic::new(cause, fix).at(self.span())
    }

    fn wrong_type(self, wanted: &str) -> Diagnostic {
        let found = self.value.get_ref().type_str();
        self.diagnostic(format!("{} cannot be a TOML {found}", quoted(self.key)), format!("write {wanted}"))
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn is_word(self, word: &str) -> bool {
        self.value.get_ref().as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// A string as it is, which may be empty.
    pub fn raw(self) -> Result<String, Diagnostic> {
        match self.value.get_ref().as_str() {
            Some(text) if text.contains('\0') => {
                Err(self.diagnostic(format!("{} holds a NUL", quoted(self.key)), "remove it"))
            }
            Some(text) => Ok(text.to_owned()),
            None => Err(self.wrong_type("text in quotes")),
        }
    }

    /// A string as it is, which must say something.
    pub fn text(self) -> Result<String, Diagnostic> {
        let text = self.raw()?;
        if text.trim().is_empty() {
            return Err(self.diagnostic(format!("{} is empty", quoted(self.key)), "give it a value, or remove it"));
        }
        Ok(text)
    }

    pub fn trimmed(self) -> Result<String, Diagnostic> {
        Ok(self.text()?.trim().to_owned())
    }

    /// Any single value, as text.
    pub fn scalar(self) -> Result<String, Diagnostic> {
        match self.value.get_ref() {
            DeValue::Integer(number) => Ok(i64::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |n| n.to_string())),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::Datetime(moment) => Ok(moment.to_string()),
            _ => self.raw(),
        }
    }

    pub fn parse<T: FromStr<Err = Diagnostic>>(self) -> Result<T, Diagnostic> {
        self.scalar()?.trim().parse().map_err(|diagnostic: Diagnostic| diagnostic.at(self.span()))
    }

    /// A length of time that is not zero.
    pub fn period(self) -> Result<Period, Diagnostic> {
        match self.parse()? {
            Period::ZERO => {
                Err(self.diagnostic(format!("`{}` is zero", self.key), "write a longer time, or remove it"))
            }
            period => Ok(period),
        }
    }

    pub fn number(self, least: u32, or: &str) -> Result<u32, Diagnostic> {
        let text = self.scalar()?;
        text.trim().parse().ok().filter(|number| *number >= least).ok_or_else(|| {
            self.diagnostic(
                format!("`{}` cannot be {}", self.key, quoted(&text)),
                format!("write a whole number from {least} up{or}"),
            )
        })
    }

    /// A positive number, or `None` for the word that means no limit.
    pub fn count_or(self, word: &str) -> Result<Option<u32>, Diagnostic> {
        if self.is_word(word) { Ok(None) } else { self.number(1, &format!(", or \"{word}\"")).map(Some) }
    }

    pub fn flag(self) -> Result<bool, Diagnostic> {
        self.scalar()?.trim().to_lowercase().parse().map_err(|_| self.wrong_type("true or false"))
    }

    pub fn choice<T: FromStr + VariantNames>(self) -> Result<T, Diagnostic> {
        let text = self.scalar()?;
        text.trim().to_lowercase().parse().map_err(|_| {
            let fix = format!("write \"{}\"", T::VARIANTS.join("\" or \""));
            self.diagnostic(format!("`{}` cannot be {}", self.key, quoted(&text)), fix)
        })
    }

    /// The items of a list, or the value itself when it is no list.
    pub fn items(self) -> Vec<Value<'a>> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Value { key: self.key, value }).collect(),
            None => vec![self],
        }
    }

    pub fn table(self, keys: &Keys) -> Result<Table<'a>, Diagnostic> {
        Table::new(self.map()?.0, keys)
    }

    /// A table whose keys are the user's own.
    pub fn map(self) -> Result<Table<'a>, Diagnostic> {
        let wanted = || self.wrong_type(&format!("a table: [{}], with its keys on the lines below", self.key));
        self.value.get_ref().as_table().map(Table).ok_or_else(wanted)
    }
}
