//! Making outside text fit to show.

/// Text that cannot steer a terminal: colour codes go, and other controls become visible marks.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '\n' | '\t' => clean.push(c),
            '\r' if rest.starts_with('\n') => {}
            '\r' => clean.push('\n'),
            '\x1b' if let Some(after) = after_colour_code(rest) => chars = after.chars(),
            '\0'..='\x1f' => clean.extend(char::from_u32(0x2400 + u32::from(c))),
            '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => clean.push('\u{fffd}'),
            _ => clean.push(c),
        }
    }
    clean
}

fn after_colour_code(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix(['m', 'K'])
}

/// One printable line of at most `max` characters.
pub fn one_line(text: &str, max: usize) -> String {
    let text = text.trim_start();
    // Enough to fill the line, without walking all of a huge text.
    let head = &text[..text.floor_char_boundary(max.saturating_mul(16))];
    let line = printable(head).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max && head.len() == text.len() {
        return line;
    }
    line.chars().take(max.saturating_sub(1)).chain(['…']).collect()
}

/// At most about `max` bytes of a text, with a mark where it is cut.
pub fn clipped(text: &str, max: usize) -> String {
    let end = text.floor_char_boundary(max);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// A short quotation, for a message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", one_line(text, 80))
}

/// One word of a shell's command line.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@%+,".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// The last line that says something, which is where programs put their complaint.
pub fn last_line(text: &str) -> Option<String> {
    text.lines().rev().find(|line| !line.trim().is_empty()).map(|line| one_line(line, 200))
}

/// The first few of some names, in a line.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    names.iter().take(SHOWN).map(|name| one_line(name, 100)).collect::<Vec<_>>().join(", ") + &more
}

/// "1 pass", "2 passes".
pub fn counted(count: impl Into<u64>, one: &str, many: &str) -> String {
    let count = count.into();
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `word` is one of the space-separated words of `list`.
pub fn listed(list: &str, word: &str) -> bool {
    list.contains(word) && list.split_whitespace().any(|listed| listed == word)
}

/// A decimal number times `size`, if that is a whole number.
pub fn scaled(number: &str, size: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = Some(format!("{whole}{fraction}")).filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()))?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.parse::<u128>().ok()?.checked_mul(size.into())?;
    product.is_multiple_of(divisor).then(|| (product / divisor).try_into().ok())?
}

/// Puts a zero-width space after each `@` that could start a mention. An address in an email is left alone.
pub fn without_mentions(text: &str) -> String {
    let mut safe = String::new();
    let mut before = ' ';
    for (at, c) in text.char_indices() {
        safe.push(c);
        let is_for_all = || ["@everyone", "@here", "@channel"].iter().any(|all| text[at..].starts_with(all));
        if c == '@' && (!before.is_ascii_alphanumeric() || is_for_all()) {
            safe.push('\u{200b}');
        }
        before = c;
    }
    safe
}

/// Stores a type as the text that it is parsed from.
macro_rules! stored_as_text {
    ($kind:ty, $text:expr) => {
        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                let text: fn(&$kind) -> String = $text;
                out.serialize_str(&text(self))
            }
        }

        impl schemars::JsonSchema for $kind {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($kind).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }

        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(super) use stored_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("\x1b[1;31mred\x1b[0m\r\n"), "red\n");
        assert_eq!(printable("\x1b]0;title\x07\x1b[2J\u{9b}\u{202e}"), "␛]0;title␇␛[2J\u{fffd}\u{fffd}");
    }

    #[test]
    fn a_line_is_cut_on_a_character() {
        assert_eq!(one_line("  看看\n有没有  新的评论", 6), "看看 有没…");
        assert_eq!(one_line("fits", 4), "fits");
    }
}
