//! Telling "nothing to report" from a report.

use super::promise::{has, words};
use crate::model::text::listed;

const TOKENS: [&str; 3] = ["HEARTBEAT_OK", "NO_REPLY", "[SILENT]"];
/// In any case. "No reply" is not among them, as it may be what was found.
const LOOSE: [&str; 5] = ["heartbeat_ok", "heartbeat ok", "heartbeat-ok", "no_reply", "[silent]"];
const CONTRASTS: &str = "but however except although though";
const TROUBLES: &str = "not failed fails failing down broken full expired overdue urgent critical missing unreachable";
/// The first word and the second of each way to say that all is well.
const ALL_CLEAR: [(&str, &str); 3] = [
    ("nothing", "new to needs needed changed due pending happened"),
    ("no", "news change changes issues problems errors failures alerts updates action"),
    ("all everything is are looks checks", "well good fine clear quiet ok okay normal healthy green passed"),
];

/// Whether `reply` starts or ends with an acknowledgement, and has at most `max_chars` of other text.
pub fn is_quiet(reply: &str, max_chars: usize) -> bool {
    let reply = undecorated(reply);
    let is_short = |rest: &str| rest.trim_matches(|c: char| !c.is_alphanumeric()).chars().count() <= max_chars;
    let lower = reply.to_lowercase();
    TOKENS.iter().flat_map(|token| rests(&reply, token)).any(is_short)
        || LOOSE.iter().flat_map(|token| rests(&lower, token)).any(|rest| is_short(rest) && is_all_clear(rest))
}

/// Without what Markdown and HTML spell with letters or backslashes.
fn undecorated(reply: &str) -> String {
    let is_fence =
        |line: &&str| line.trim().strip_prefix("```").is_some_and(|it| listed("text txt plaintext md markdown", it));
    let reply = reply.lines().filter(|line| !is_fence(line)).collect::<Vec<_>>().join("\n");
    let reply = reply.replace("\\_", "_").replace("\\[", "[").replace("\\]", "]");
    let tags = ["b", "i", "p", "em", "strong", "code"].map(|tag| [format!("<{tag}>"), format!("</{tag}>")]);
    tags.as_flattened().iter().fold(reply, |reply, tag| reply.replace(tag, " "))
}

/// What follows `token` if it starts the reply, and what precedes it if it ends it, unless that takes it back.
fn rests<'a>(reply: &'a str, token: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_decoration = |text: &str| !text.contains(char::is_alphanumeric);
    let is_qualified = |after: &str| words(after).first().is_some_and(|word| listed(CONTRASTS, word));
    let is_denied = |before: &str| {
        let clause = words(before.rsplit(['.', ',', ';', ':', '!', '\n', '-', '—']).next().unwrap_or_default());
        has(&clause[clause.len().saturating_sub(3)..], "not cannot never")
    };
    let leading = reply
        .split_once(token)
        .filter(|(before, after)| is_decoration(before) && ends_word(after.chars()) && !is_qualified(after));
    let trailing = reply
        .rsplit_once(token)
        .filter(|(before, after)| is_decoration(after) && ends_word(before.chars().rev()) && !is_denied(before));
    leading.map(|(_, after)| after).into_iter().chain(trailing.map(|(before, _)| before))
}

/// In another spelling the word may be a metric's name or an address, so the text beside it has to agree.
fn is_all_clear(rest: &str) -> bool {
    let says_so = |clause: &str| {
        let is_it = |pair: &[String]| ALL_CLEAR.iter().any(|(a, b)| listed(a, &pair[0]) && listed(b, &pair[1]));
        let words = words(clause);
        words.iter().all(|word| listed("status result reply response ok", word))
            || (words.first().is_some_and(|word| word == "checked") && !clause.contains(char::is_numeric))
            || words.windows(2).any(is_it)
    };
    let all = words(rest);
    rest.split(['.', ',', ':', ';', '!', '—', '\n']).all(says_so) && !has(&all, CONTRASTS) && !has(&all, TROUBLES)
}

/// Whether a token with these characters beside it is a whole word: `HEARTBEAT_OK_NOT` is not, `_HEARTBEAT_OK_` is.
fn ends_word(mut beside: impl Iterator<Item = char>) -> bool {
    beside.find(|c| *c != '_').is_none_or(|c| !c.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::is_quiet;

    #[test]
    fn an_acknowledgement_starts_or_ends_the_reply() {
        for reply in [
            "HEARTBEAT_OK",
            "**HEARTBEAT_OK**.",
            "_NO_REPLY_",
            "```\n[SILENT]\n```",
            "✅ HEARTBEAT\\_OK",
            "All is well. HEARTBEAT_OK!",
            "HEARTBEAT_OK - nothing new",
            "一切正常HEARTBEAT_OK",
        ] {
            assert!(is_quiet(reply, 300), "{reply}");
        }
    }

    #[test]
    fn a_mention_is_no_acknowledgement() {
        for reply in ["", "I cannot say HEARTBEAT_OK, the disk is full", "HEARTBEAT_OKAY", "NOT_HEARTBEAT_OK", "silent"]
        {
            assert!(!is_quiet(reply, 300), "{reply}");
        }
    }

    #[test]
    fn other_text_is_counted_in_characters() {
        let with = |count| format!("HEARTBEAT_OK\n\n{}", "é".repeat(count));
        assert!(is_quiet(&with(300), 300));
        assert!(!is_quiet(&with(301), 300));
        assert!(is_quiet("**HEARTBEAT_OK**", 0));
    }

    #[test]
    fn its_case_and_decoration_do_not_matter() {
        for reply in [
            "heartbeat_ok",
            "Heartbeat_Ok.",
            "**heartbeat\\_ok** ✅",
            "Heartbeat OK",
            "<b>heartbeat_ok</b>",
            "```text\nno_reply\n```",
            "[Silent]",
            "Status: heartbeat_ok",
            "heartbeat_ok - nothing new",
            "Checked the inbox. All is well.\n\nheartbeat_ok",
        ] {
            assert!(is_quiet(reply, 300), "{reply}");
        }
    }

    #[test]
    fn a_finding_is_not_swallowed() {
        for reply in [
            "heartbeat_ok is false on db1",
            "heartbeat_ok=0",
            "no_reply@example.com bounced",
            "No reply",
            "Checked the mail: an invoice is due. heartbeat_ok",
            "The disk is at 97%. heartbeat_ok",
            "Mail is fine. The certificate ends tomorrow. heartbeat_ok",
            "heartbeat_ok, web is fine and db is down",
            "HEARTBEAT_OK, but the disk is full",
            "The disk is full, so I can't say HEARTBEAT_OK.",
        ] {
            assert!(!is_quiet(reply, 300), "{reply}");
        }
    }
}
