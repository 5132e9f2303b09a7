//! Fitting text to a service.

use crate::model::notice::Message;
use crate::model::text::without_mentions;

/// Escapes `text` a character at a time, and cuts it so that `measure` of the result is at most `limit`. A cut never
/// falls inside an escape.
pub fn fit(text: &str, limit: usize, measure: fn(&str) -> usize, escape: impl Fn(char, &mut String)) -> String {
    let room = limit - measure("…");
    let (mut fitted, mut size, mut last_fit) = (String::new(), 0, 0);
    for c in text.chars() {
        let start = fitted.len();
        escape(c, &mut fitted);
        size += measure(&fitted[start..]);
        if size > limit {
            fitted.truncate(last_fit);
            return fitted + "…";
        }
        if size <= room {
            last_fit = fitted.len();
        }
    }
    fitted
}

/// How JavaScript counts characters, which is never less than any other way.
pub fn utf16(text: &str) -> usize {
    text.encode_utf16().count()
}

/// For services with one field of text.
fn whole(message: &Message) -> String {
    format!("{}\n{}", message.title, message.text)
}

/// As [`fit`], with the message's link on a last line that is never cut.
pub fn linked(message: &Message, limit: usize, escape: impl Fn(char, &mut String)) -> String {
    let link = message.url.as_ref().map(|url| format!("\n{url}")).unwrap_or_default();
    fit(&without_mentions(&whole(message)), limit - utf16(&link), utf16, escape) + &link
}

pub fn xml(c: char, out: &mut String) {
    match c {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        _ => out.push(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_keeps_escapes_and_characters_whole() {
        assert_eq!([6, 7, 8].map(|limit| fit("a&b😀", limit, utf16, xml)), ["a…", "a&amp;…", "a&amp;b…"]);
        assert_eq!(fit("a&b😀", 9, utf16, xml), "a&amp;b😀");
        assert_eq!(fit("ééé", 5, str::len, xml), "é…");
    }
}
