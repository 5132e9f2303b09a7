//! Keeping secrets out of everything that is stored.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

const MASK: &[u8] = b"[secret]";
/// Shorter values (`DEBUG=1`) would blot out ordinary text, and protect nothing.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<(AhoCorasick, Vec<String>)>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Result<Self, aho_corasick::BuildError> {
        let worth_hiding = |value: &String| value.len() >= SHORTEST && !matches!(&**value, "true" | "false");
        let mut forms = Vec::new();
        for value in values.into_iter().filter(worth_hiding) {
            // Also as JSON prints it, and line by line, since tools number or indent the lines of a file.
            let json = serde_json::Value::from(&*value).to_string();
            forms.push(json[1..json.len() - 1].to_owned());
            forms.extend(value.lines().map(|line| line.trim().to_owned()).filter(|line| line.len() >= 16));
            forms.push(value);
        }
        forms.sort();
        forms.dedup();
        if forms.is_empty() {
            return Ok(Self(None));
        }
        Ok(Self(Some(Arc::new((AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&forms)?, forms)))))
    }

    pub fn mask(&self, text: &str) -> String {
        let masked = self.stream().finish_with(text.as_bytes());
        String::from_utf8(masked).unwrap_or_else(|cut| String::from_utf8_lossy(cut.as_bytes()).into_owned())
    }

    /// Going only by long ones, as a short value of an env file may be an ordinary word.
    pub fn is_revealed_by(&self, text: &str) -> bool {
        self.0.as_deref().is_some_and(|(finder, _)| finder.find_iter(text).any(|found| found.len() >= 16))
    }

    pub fn stream(&self) -> Masker {
        Masker { secrets: self.clone(), held: Vec::new() }
    }
}

/// Masks a stream, holding back only an ending that could be the start of a secret.
pub struct Masker {
    secrets: Secrets,
    held: Vec<u8>,
}

impl Masker {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.mask(bytes, false)
    }

    pub fn finish_with(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.mask(bytes, true)
    }

    fn mask(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let Some((finder, forms)) = self.secrets.0.as_deref() else { return bytes.to_vec() };
        let mut held = std::mem::take(&mut self.held);
        let text = if held.is_empty() {
            bytes
        } else {
            held.extend_from_slice(bytes);
            &held
        };
        let undecided_from = |from: usize| {
            let open = forms.iter().filter(|_| !is_last).filter_map(|form| unfinished(&text[from..], form.as_bytes()));
            open.min().map_or(text.len(), |at| from + at)
        };
        let (mut masked, mut done, mut undecided) = (Vec::with_capacity(text.len()), 0, undecided_from(0));
        for found in finder.find_iter(text) {
            if found.start() >= undecided {
                break;
            }
            masked.extend_from_slice(&text[done..found.start()]);
            masked.extend_from_slice(MASK);
            done = found.end();
            if done > undecided {
                undecided = undecided_from(done);
            }
        }
        masked.extend_from_slice(&text[done..undecided]);
        self.held = text[undecided..].to_vec();
        masked
    }
}

/// Where `text` ends in a beginning of `secret`.
fn unfinished(text: &[u8], secret: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(secret.len() - 1);
    memchr::memchr_iter(secret[0], &text[from..]).map(|at| from + at).find(|at| secret.starts_with(&text[*at..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::rules::routine::tests::seeded;

    #[test]
    fn a_secret_is_masked_in_each_of_its_forms() {
        let secrets =
            Secrets::new(["a\"b\\c".to_owned(), "1".to_owned(), "BEGIN\n0123456789abcdef\nEND".to_owned()]).unwrap();
        assert_eq!(
            secrets.mask(r#"1 a"b\c {"k":"a\"b\\c"} 2: 0123456789abcdef"#),
            r#"1 [secret] {"k":"[secret]"} 2: [secret]"#
        );
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn chunks_make_no_difference(values in prop::collection::vec("[ab]{4,7}", 1..4), text in "[ab ]{0,60}", chunk in 1..9usize) {
            let secrets = Secrets::new(values.clone()).unwrap();
            let mut stream = secrets.stream();
            let mut masked: Vec<u8> = text.as_bytes().chunks(chunk).flat_map(|bytes| stream.feed(bytes)).collect();
            masked.extend(stream.finish_with(b""));
            let masked = String::from_utf8(masked).unwrap();
            prop_assert!(values.iter().all(|value| !masked.contains(value)));
            prop_assert_eq!(masked, secrets.mask(&text));
        }
    }
}
