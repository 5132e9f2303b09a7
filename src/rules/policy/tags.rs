//! What an agent can tell loopd. A tag counts only on a line of its own, outside code fences, in the final message.
//! A promise alone may share its line.

use super::promise;
use crate::model::event::EventId;
use crate::model::period::Period;
use crate::model::pull::Decision;
use crate::model::run::Pace;
use crate::model::story::{Requirement, Review, Ruling};
use crate::model::text::{clipped, one_line, printable};

const TAGS: [&str; 14] = [
    "status",
    "next",
    "promise",
    "verdict",
    "met",
    "unmet",
    "ask",
    "answer",
    "accept",
    "pushback",
    "escalate",
    "rerun",
    "hypothesis",
    "blocked",
];
/// From this one on, they may take several lines.
const FIRST_LONG: usize = 6;
const MAX_REQUIREMENTS: usize = 200;

/// Its name, and the text inside.
type Tag<'a> = (&'static str, &'a str);

/// Each line, with its tag if it is one.
fn lines(reply: &str) -> impl Iterator<Item = (&str, Option<Tag<'_>>)> {
    fenced_lines(reply).map(|(line, tag, _)| (line, tag))
}

/// Also with whether it is in a code fence.
fn fenced_lines(reply: &str) -> impl Iterator<Item = (&str, Option<Tag<'_>>, bool)> {
    let (mut fence, mut rest): (Option<&str>, _) = (None, reply);
    std::iter::from_fn(move || {
        let length =
            fence.is_none().then(|| long_tag(rest)).flatten().or(rest.split_inclusive('\n').next().map(str::len))?;
        let line;
        (line, rest) = rest.split_at(length);
        let (line, text) = (line.trim_end_matches(['\r', '\n']), line.trim());
        let mark = ['`', '~']
            .into_iter()
            .map(|c| &text[..text.len() - text.trim_start_matches(c).len()])
            .find(|mark| mark.len() >= 3);
        match (fence, mark) {
            // "```code```" on one line opens nothing.
            (None, Some(mark)) if !text[mark.len()..].contains('`') => fence = Some(mark),
            (Some(open), Some(mark)) if mark == text && mark.starts_with(open) => fence = None,
            _ => {}
        }
        let inside = |tag| text.strip_prefix(&format!("<{tag}>"))?.strip_suffix(&format!("</{tag}>"));
        let may_be_tag = fence.is_none() && text.starts_with('<');
        let tag = TAGS.into_iter().filter(|_| may_be_tag).find_map(|tag| Some((tag, inside(tag)?.trim())));
        Some((line, tag, fence.is_some()))
    })
}

/// The length of the tag that `text` starts with, if that may take several lines.
fn long_tag(text: &str) -> Option<usize> {
    let start = text.trim_start_matches([' ', '\t']);
    let name = start.strip_prefix('<')?;
    let tag =
        TAGS[FIRST_LONG..].iter().find(|tag| name.strip_prefix(**tag).is_some_and(|rest| rest.starts_with('>')))?;
    let close = &format!("</{tag}>");
    let end = text[..text.floor_char_boundary(16 * 1024)].find(close)? + close.len();
    let after = text[end..].split_inclusive('\n').next().unwrap_or_default();
    after.trim().is_empty().then_some(end + after.len())
}

fn values<'a>(reply: &'a str, wanted: &'static str) -> impl Iterator<Item = &'a str> {
    lines(reply).filter_map(move |(_, tag)| tag.filter(|(name, _)| *name == wanted).map(|(_, value)| value))
}

/// The reply as a person should read it.
pub fn without_tags(reply: &str) -> String {
    lines(reply).filter(|(_, tag)| tag.is_none()).map(|(line, _)| line).collect::<Vec<_>>().join("\n").trim().to_owned()
}

pub fn status(reply: &str) -> Option<String> {
    values(reply, "status").last().map(|status| one_line(status, 200)).filter(|status| !status.is_empty())
}

pub fn hypothesis(reply: &str) -> Option<String> {
    values(reply, "hypothesis").last().map(|it| one_line(it, 300)).filter(|it| !it.is_empty())
}

/// Why the present task cannot be done.
pub fn blocked(reply: &str) -> Option<String> {
    values(reply, "blocked").last().map(|it| one_line(it, 300)).filter(|it| !it.is_empty())
}

/// Several are put together.
pub fn question(reply: &str) -> Option<String> {
    Some(values(reply, "ask").filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")).filter(|it| !it.is_empty())
}

/// None from a reviewer that asks in its turn.
pub fn answer(reply: &str) -> Option<String> {
    values(reply, "answer").last().filter(|it| !it.is_empty() && question(reply).is_none()).map(|it| clipped(it, 8192))
}

/// A "yes" beside a requirement that is not met is a "no".
pub fn review(reply: &str) -> Review {
    let judged = lines(reply).filter_map(|(_, tag)| tag.filter(|(name, _)| matches!(*name, "met" | "unmet")));
    let mut requirements: Vec<_> =
        judged.map(|(name, text)| Requirement { met: name == "met", text: one_line(text, 500) }).collect();
    // Even where it breaks the rule for tags: in doubt, the work is not accepted.
    let has_unmet = reply.to_ascii_lowercase().contains("</unmet>") || reply.contains("\n<unmet>");
    let verdict = ruling(reply).map(|ruling| if ruling == Ruling::Yes && has_unmet { Ruling::No } else { ruling });
    requirements.truncate(MAX_REQUIREMENTS);
    Review { verdict, requirements, text: clipped(&without_tags(reply), 16 * 1024) }
}

/// `<accept>12: text</accept>` and its kin, each with its event. One that gives no reason is none.
pub fn decisions(reply: &str) -> impl Iterator<Item = (EventId, Decision)> {
    lines(reply).filter_map(|(_, tag)| {
        let (name, inside) = tag?;
        let inside = inside.trim_start_matches("event").trim_start_matches("Event").trim_start_matches([' ', '#']);
        let (id, text) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit())?);
        let text = Some(text.trim_start_matches([':', ' ', '-', '—', '.']).trim()).filter(|text| !text.is_empty())?;
        let decision = Decision {
            choice: name.parse().ok()?,
            text: printable(&clipped(text, 4096)),
            act: None,
            needs_owner: false,
        };
        Some((EventId(id.parse().ok()?), decision))
    })
}

pub fn pace(reply: &str) -> Option<Pace> {
    let value = values(reply, "next").last()?.to_lowercase();
    if value == "never" {
        Some(Pace::Never)
    } else {
        value.trim_start_matches("in ").parse::<Period>().ok().map(Pace::After)
    }
}

pub fn promises(reply: &str, promise: &str) -> bool {
    let says = |text: &str| text.split_whitespace().eq(promise.split_whitespace());
    let mut above = "";
    says(reply)
        || fenced_lines(reply).any(|(line, tag, is_fenced)| {
            let above = std::mem::replace(&mut above, line);
            match tag {
                Some(("promise", inside)) if says(inside) => true,
                Some(("promise", _)) | None => !is_fenced && promise::is_made(above, line, says),
                Some(_) => false,
            }
        })
}

/// A judge's `<verdict>`, or else a first or last line that is only the answer. Two that differ are none.
pub fn ruling(reply: &str) -> Option<Ruling> {
    let read = |text: &str| match &*text.trim_matches(|c: char| c.is_whitespace() || "*_.!#".contains(c)).to_lowercase()
    {
        "yes" => Some(Ruling::Yes),
        "no" => Some(Ruling::No),
        "impossible" => Some(Ruling::Impossible),
        _ => None,
    };
    let mut answers: Vec<_> = values(reply, "verdict").map(read).collect();
    if answers.is_empty() {
        let bare = |line: &str| {
            read(
                line.split_once(':')
                    .filter(|(label, _)| label.to_lowercase().trim_matches('*') == "verdict")
                    .map_or(line, |it| it.1),
            )
        };
        answers.extend(
            [reply.trim().lines().next(), reply.trim().lines().last()].into_iter().flatten().filter_map(bare).map(Some),
        );
    }
    let first = (*answers.first()?)?;
    answers.iter().all(|answer| *answer == Some(first)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_counts_only_on_its_own_line_outside_fences() {
        for reply in [
            "ALL  FIXED",
            "Done.\n  <promise> ALL FIXED </promise>\r\n",
            "```x```\n```\ncode\n```\n<promise>ALL FIXED</promise>",
        ] {
            assert!(promises(reply, "ALL FIXED"), "{reply}");
        }
        for reply in [
            "I will not print <promise>ALL FIXED</promise> yet.",
            "It is not ALL FIXED",
            "````\n```\n<promise>ALL FIXED</promise>\n````",
            "~~~\n<promise>ALL FIXED</promise>",
            "<promise>all fixed</promise>",
        ] {
            assert!(!promises(reply, "ALL FIXED"), "{reply}");
        }
    }

    #[test]
    fn the_last_status_and_the_last_next_count() {
        let reply =
            "<status>old</status>\nAll well.\n<status>3 of 5</status>\n<next>never</next>\n<next>20 Minutes</next>";
        assert_eq!((status(reply).as_deref(), pace(reply)), (Some("3 of 5"), Some(Pace::After(Period::minutes(20)))));
        assert_eq!(without_tags(reply), "All well.");
        assert_eq!([pace("<next>Never</next>"), pace("<next>soon</next>")], [Some(Pace::Never), None]);
    }

    #[test]
    fn a_question_may_take_several_lines_and_is_none_inside_prose() {
        let reply = "Two ways.\n<ask>\nWhich?\n- a\n- b</ask>\r\n<status>stuck</status>";
        assert_eq!((question(reply).as_deref(), &*without_tags(reply)), (Some("Which?\n- a\n- b"), "Two ways."));
        assert_eq!(status(reply).as_deref(), Some("stuck"));
        for reply in [
            "I could <ask>this</ask>",
            "<ask>this</ask> or not",
            "<ask>open\nend",
            "```\n<ask>a\n</ask>\n```",
            "<ask></ask>",
        ] {
            assert_eq!(question(reply), None, "{reply}");
        }
        assert_eq!(
            [answer("<answer>a\nb</answer>").as_deref(), answer("<answer>a</answer>\n<ask>b</ask>").as_deref()],
            [Some("a\nb"), None]
        );
    }

    #[test]
    fn a_review_is_no_yes_while_a_requirement_is_unmet() {
        let review = review("Fix R2.\n<met>R1</met>\n<unmet>R2 has no test</unmet>\n<verdict>yes</verdict>");
        assert_eq!(
            (&*review.headline(), &*review.text),
            ("the reviewer says no, with 1 of 2 requirements met", "Fix R2.")
        );
        assert_eq!(super::review("2. Export: <unmet>R2</unmet>\n<verdict>yes</verdict>").verdict, Some(Ruling::No));
    }

    #[test]
    fn an_unreadable_verdict_is_never_a_yes() {
        for reply in ["Looked.\n<verdict>Yes</verdict>", "YES\nIt is live.", "It is live.\n**Verdict:** yes."] {
            assert_eq!(ruling(reply), Some(Ruling::Yes), "{reply}");
        }
        assert_eq!(ruling("yes\n<verdict>impossible</verdict>"), Some(Ruling::Impossible));
        for reply in [
            "",
            "Yes, it still fails.",
            "yes?",
            "yes\nno",
            "<verdict>yes</verdict>\n<verdict>no</verdict>",
            "```\n<verdict>yes</verdict>\n```",
        ] {
            assert_eq!(ruling(reply), None, "{reply}");
        }
    }
}
