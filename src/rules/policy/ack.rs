//! Telling "nothing to report" from a report.

const TOKENS: [&str; 3] = ["HEARTBEAT_OK", "NO_REPLY", "[SILENT]"];

/// Whether `reply` starts or ends with an acknowledgement, and has at most `max_chars` of other text.
pub fn is_quiet(reply: &str, max_chars: usize) -> bool {
    // Markdown renderers' habit of escaping underscores and brackets changes nothing.
    let reply = reply.replace("\\_", "_").replace("\\[", "[").replace("\\]", "]");
    let is_decoration = |text: &str| !text.contains(char::is_alphanumeric);
    TOKENS.iter().any(|token| {
        let leading =
            reply.split_once(token).filter(|(before, after)| is_decoration(before) && ends_word(after.chars()));
        let trailing =
            reply.rsplit_once(token).filter(|(before, after)| is_decoration(after) && ends_word(before.chars().rev()));
        let rests = leading.map(|(_, after)| after).into_iter().chain(trailing.map(|(before, _)| before));
        rests
            .map(|rest| rest.trim_matches(|c: char| !c.is_alphanumeric()))
            .any(|rest| rest.chars().count() <= max_chars)
    })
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
}
