//! The shape of a JSON value, with the text of each part as it was sent.
//!
//! serde_json gives a part's text only by reading it again at each level, which took most of the proxy's time.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub type Members<'a> = BTreeMap<Cow<'a, str>, Outline<'a>>;

pub struct Outline<'a> {
    pub text: &'a str,
    pub shape: Shape<'a>,
}

pub enum Shape<'a> {
    Object(Members<'a>),
    Array(Vec<Outline<'a>>),
    /// A single value, or one that lies too deep to be opened.
    Whole,
}

impl<'a> Outline<'a> {
    /// Opens `levels` of objects and arrays. A `RawValue` is valid JSON, so nothing is checked again.
    pub fn of(value: &'a RawValue, levels: usize) -> Self {
        Scanner { text: value.get(), at: 0 }.value(levels)
    }
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Moves to the next value or closing bracket, and returns its first byte.
    fn advance(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| b" \t\r\n,:".contains(byte)).count();
        self.rest().first().copied()
    }

    fn value(&mut self, levels: usize) -> Outline<'a> {
        let (first, start) = (self.advance(), self.at);
        let shape = match first {
            Some(b'{') if levels > 0 => {
                Shape::Object(self.parts(|it| (unquoted(it.value(0).text), it.value(levels - 1))))
            }
            Some(b'[') if levels > 0 => Shape::Array(self.parts(|it| it.value(levels - 1))),
            _ => {
                self.skip();
                Shape::Whole
            }
        };
        Outline { text: self.text.get(start..self.at).unwrap_or_default(), shape }
    }

    fn parts<T, All: FromIterator<T>>(&mut self, part: impl Fn(&mut Self) -> T) -> All {
        self.at += 1;
        let all =
            std::iter::from_fn(|| self.advance().filter(|byte| !b"]}".contains(byte)).map(|_| part(self))).collect();
        self.at += 1;
        all
    }

    /// With no recursion, as a value may be nested to any depth.
    fn skip(&mut self) {
        let mut open = 0;
        while let Some(first) = self.advance() {
            self.at += 1;
            match first {
                b'{' | b'[' => open += 1,
                b'}' | b']' => open -= 1,
                b'"' => self.skip_string(),
                _ => self.at += self.rest().iter().take_while(|byte| !b" \t\r\n,]}".contains(byte)).count(),
            }
            if open <= 0 {
                return;
            }
        }
    }

    fn skip_string(&mut self) {
        let rest = self.rest();
        let is_end = |at: &usize| rest[..*at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
        self.at += memchr::memchr_iter(b'"', rest).find(is_end).map_or(rest.len(), |at| at + 1);
    }
}

/// The text of a JSON string. Anything else stays as it is.
pub fn unquoted(key: &str) -> Cow<'_, str> {
    serde_json::from_str(key).map(Cow::Borrowed).unwrap_or_else(|_| serde_json::from_str(key).unwrap_or(key.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::rules::routine::tests::seeded;

    fn rebuilt(outline: &Outline<'_>) -> Value {
        let value = match &outline.shape {
            Shape::Object(members) => members.iter().map(|(key, it)| (key.to_string(), rebuilt(it))).collect(),
            Shape::Array(items) => items.iter().map(rebuilt).collect(),
            Shape::Whole => outline.text.parse().unwrap(),
        };
        assert_eq!(outline.text.parse::<Value>().unwrap(), value);
        value
    }

    fn any_json() -> impl Strategy<Value = Value> {
        const TEXT: &str = "[\"\\\\{}\\[\\],: \né1]{0,6}";
        let single = prop_oneof![
            TEXT.prop_map(Value::from),
            any::<Option<i8>>().prop_map(Value::from),
            any::<f32>().prop_map(Value::from)
        ];
        single.prop_recursive(5, 40, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(TEXT, inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn it_reads_what_serde_json_reads(value in any_json(), levels in 0..6usize) {
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(&rebuilt(&Outline::of(&RawValue::from_string(text).unwrap(), levels)), &value);
            }
        }
    }

    #[test]
    fn any_depth_and_a_key_that_is_no_text_are_kept() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        let value = RawValue::from_string(format!(r#"{{"\ud83d": {deep}, "a": 1}}"#)).unwrap();
        let Shape::Object(members) = Outline::of(&value, 16).shape else { panic!("it was not opened") };
        assert_eq!(members.values().map(|it| it.text).collect::<Vec<_>>(), [&*deep, "1"]);
    }
}
