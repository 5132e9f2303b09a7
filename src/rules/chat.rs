//! Which buttons a message has, and what a text from a chat means.

use crate::model::chat::{Button, Code, Said};
use crate::model::notice::Kind;
use crate::model::story::{Awaited, Word};
use crate::model::text::listed;

pub const HELP: &str = "Reply to a question to answer it, or to a request for approval to send it back. Or write: \
                        /reply RUN TEXT, /approve RUN, /reject RUN TEXT, /tell RUN TEXT, /stop RUN, /brake.";
const YES_OR_NO: &str = "is are am was were do does did should shall can could may will would must have has ok okay";

/// The most useful first, as a service may show only three.
pub fn buttons(kind: Kind, text: &str) -> Vec<Button> {
    use Button::*;
    match kind {
        Kind::Question if is_yes_or_no(text) => vec![Yes, No, Stop, Brake],
        Kind::Question => vec![Decide, Stop, Brake],
        Kind::Approval => vec![Approve, Reject, Stop, Brake],
        Kind::Failure | Kind::Budget | Kind::Warning | Kind::Blocked | Kind::Digest => vec![Brake],
        _ => Vec::new(),
    }
}

fn is_yes_or_no(text: &str) -> bool {
    let question = text.split("\n\n").next().unwrap_or_default().to_lowercase();
    let last = question.rsplit(". ").next().unwrap_or_default();
    let begins_so = last.split_whitespace().next().is_some_and(|word| listed(YES_OR_NO, word));
    begins_so && !last.contains(" or ") && question.matches('?').count() <= 1
}

/// What a button says to the run that waits, if it says anything to it.
pub fn word_of(button: Button) -> Option<Word> {
    Some(match button {
        Button::Yes => Word::Reply("Yes.".to_owned()),
        Button::No => Word::Reply("No.".to_owned()),
        Button::Decide => Word::Reply("Decide that yourself, and say what you chose.".to_owned()),
        Button::Approve => Word::Approve,
        Button::Reject | Button::Stop | Button::Brake => return None,
    })
}

/// A typed reply to a request for approval is the reason to send it back, unless it is a plain yes.
pub fn typed_word(awaited: Awaited, text: &str) -> Word {
    let is_yes = listed("approve approved yes ok lgtm", text.to_lowercase().trim().trim_end_matches(['.', '!']));
    match awaited {
        Awaited::Reply => Word::Reply(text.trim().to_owned()),
        Awaited::Approval if is_yes => Word::Approve,
        Awaited::Approval => Word::Reject(Some(text.trim().to_owned())),
    }
}

/// `CODE:BUTTON` from a press, or `CODE TEXT` from a person.
pub fn coded(text: &str) -> Option<Said> {
    let (code, rest) = text.trim().split_at_checked(Code::LENGTH)?;
    let code = code.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Code(code.to_lowercase()))?;
    match rest.strip_prefix(':').and_then(|button| button.parse().ok()) {
        Some(button) => Some(Said::Press(code, button)),
        None => rest.starts_with([' ', '\n', ':']).then(|| Said::Coded(code, rest[1..].trim().to_owned())),
    }
}

/// `None` for a text that is not meant for loopd. Slack keeps the slash for itself, so `loopd` may stand for it.
pub fn command(text: &str) -> Option<Said> {
    fn first_word(text: &str) -> (&str, &str) {
        text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""))
    }
    let line = match first_word(text) {
        (name, rest) if name.eq_ignore_ascii_case("loopd") => rest,
        // A path is an answer.
        (word, _) => text.trim().strip_prefix('/').filter(|_| word.matches('/').count() == 1)?,
    };
    let (verb, rest) = first_word(line);
    let (run, text) = first_word(rest);
    let (run, text) = (run.trim_start_matches('#').parse().ok(), text.trim().to_owned());
    Some(match (&*verb.split('@').next().unwrap_or_default().to_lowercase(), run) {
        ("brake", _) => Said::Brake,
        ("approve", Some(run)) => Said::Approve(run),
        ("stop", Some(run)) => Said::Stop(run),
        ("reply", Some(run)) => Said::Reply(run, text),
        ("reject", Some(run)) => Said::Reject(run, text),
        ("tell", Some(run)) => Said::Tell(run, text),
        _ => Said::Unclear,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::id::RunId;

    #[test]
    fn yes_and_no_are_offered_only_where_they_answer() {
        let first = |text| buttons(Kind::Question, text)[0];
        assert_eq!(["May I drop it?\n\nWhich else?", "It is unused. Should it go?"].map(first), [Button::Yes; 2]);
        assert_eq!(["Which one?", "Should I use A or B?", "Is it A? Why?"].map(first), [Button::Decide; 3]);
    }

    #[test]
    fn a_text_is_a_command_only_if_it_says_so() {
        assert_eq!(
            command("/reply@my_bot #12 use\nPostgres"),
            Some(Said::Reply(RunId(12), "use\nPostgres".to_owned()))
        );
        assert_eq!(
            ["Loopd brake", "/budget 5", "/stop"].map(command),
            [Said::Brake, Said::Unclear, Said::Unclear].map(Some)
        );
        assert_eq!(["stop 12", "/srv/data", ""].map(command), [None, None, None]);
    }

    #[test]
    fn a_code_comes_back_with_a_button_or_with_words() {
        let code = || Code("0123456789ab".to_owned());
        assert_eq!(coded("0123456789ab:stop"), Some(Said::Press(code(), Button::Stop)));
        assert_eq!(coded(" 0123456789AB: stop it\n"), Some(Said::Coded(code(), "stop it".to_owned())));
        assert_eq!(["0123456789ab", "0123456789abc d", "ééééééééééé x"].map(coded), [None, None, None]);
    }
}
