//! Telling a promise that is made in a line of prose from one that is quoted, denied or announced. In doubt it is not
//! made: that costs a pass, where the other mistake ends a loop with its work undone.

use crate::model::text::listed;

const OPEN: &str = "<promise>";
const CLOSE: &str = "</promise>";
/// Each is weighed against its whole line, so their number is bounded.
const MOST_IN_A_LINE: usize = 16;

/// In a promise's own sentence, these deny it, put it off, or make it somebody else's words.
const HEDGES: &str = "not cannot cant wont dont never neither nor unable without instead rather refuse refusing withhold \
    withholding withheld avoid skip skipping omit omitting hold holding premature false untrue lie lying wrong but however \
    will shall would should could might may must going gonna plan intend hope aim want need needs expect expects expected \
    supposed when whenever once if unless until till before later soon eventually only still pending awaiting waiting todo \
    next almost nearly asked asks told tells says said wrote instructed instructions instruction prompt example eg format \
    remember reminder goal earlier previously incomplete unfinished";
const SPEECH: &str = "say print output emit write give send reply respond claim declare promise tag signal";
const ORDERS: &str = "say print output emit write reply respond use type with";
/// A sentence that runs straight into the tag has to have one of these.
const AFFIRMATIONS: &str = "so therefore thus hence hereby here now done complete completed finished fixed green pass \
    passes passed passing ready verified implemented resolved succeeded succeeds works shipped merged confirm";
/// After the tag, any other word in lower case makes the tag what the sentence is about.
const SEQUELS: &str = "and as since because so all everything the with now";

/// `above` is the line before, from which a sentence may run on.
pub fn is_made(above: &str, line: &str, is_it: impl Fn(&str) -> bool) -> bool {
    line.rmatch_indices(OPEN).take(MOST_IN_A_LINE).any(|(at, _)| {
        let (before, Some((inside, after))) = (&line[..at], line[at + OPEN.len()..].split_once(CLOSE)) else {
            return false;
        };
        let lead = if before.contains(char::is_alphanumeric) { before.to_owned() } else { format!("{above} {before}") };
        is_it(inside) && !is_quoted(before) && is_meant(&lead, after) && is_joined_well(before, after)
    })
}

fn is_quoted(before: &str) -> bool {
    let ticks = before.as_bytes().chunk_by(|a, b| a == b).filter(|run| run[0] == b'`').count();
    let is_open = |(open, close): (&str, &str)| before.rfind(open) > before.rfind(close);
    let pairs = [("“", "”"), ("‘", "’"), ("«", "»"), ("「", "」"), ("<!--", "-->"), ("<code>", "</code>")];
    [ticks, before.matches('"').count(), before.matches("~~").count()].iter().any(|count| count % 2 == 1)
        || pairs.into_iter().any(is_open)
        || before.trim_start().starts_with('>')
        || before.ends_with(['\'', '\\'])
        || before.contains("[ ]")
}

/// In lower case, with "won't" as "not" and "I'll" as "will".
pub(super) fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace('’', "'").replace("e.g.", "eg");
    let text = text.replace("n't", " not").replace("'ll", " will").replace("'d ", " would ");
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

pub(super) fn has(words: &[String], list: &str) -> bool {
    words.iter().any(|word| listed(list, word))
}

/// The words of each. A full stop in a file's name, or among several, ends none.
fn sentences(text: &str) -> Vec<Vec<String>> {
    let text = text.replace("e.g.", "eg").replace("...", "…").replace(['。', '！'], ". ").replace("! ", ". ");
    text.replace(".**", ". ").split(". ").map(words).collect()
}

fn is_meant(before: &str, after: &str) -> bool {
    let starts_anew = after.trim_start_matches([' ', '*', '_']).starts_with(char::is_uppercase);
    let (mut earlier, mut later) = (sentences(before), sentences(after));
    let lead = earlier.pop().unwrap_or_default();
    let tail = if starts_anew || later.is_empty() { Vec::new() } else { later.remove(0) };
    let is_order = has(&lead[lead.len().saturating_sub(2)..], ORDERS) && !has(&lead, "i we");
    let is_task = is_order
        || lead.first().is_some_and(|word| word == "after")
        || lead.windows(2).any(|pair| pair[0] == "to" && listed(SPEECH, &pair[1]));
    let is_asked = after.split(". ").next().is_some_and(|rest| !starts_anew && rest.contains('?'));
    let is_refused = lead.last().is_some_and(|word| word == "no") || tail == ["no"] || has(&tail, "after");
    let takes_back = |sentence: &Vec<String>| {
        has(sentence, "yet kidding") || (has(sentence, SPEECH) && has(sentence, HEDGES)) || *sentence == ["no"]
    };
    let goes_on =
        later.first().and_then(|next| next.first()).is_some_and(|word| listed("not but once when only", word));
    let is_taken_back = goes_on || earlier.iter().chain(&later).chain([&lead, &tail]).any(takes_back);
    !(is_task || is_asked || is_refused || is_taken_back || has(&lead, HEDGES) || has(&tail, HEDGES))
}

/// The tag is a clause of its own, or ends one that affirms it. So prose in another language needs the former.
fn is_joined_well(before: &str, after: &str) -> bool {
    let is_decoration = |c: char| c.is_whitespace() || "*_".contains(c);
    let runs_in = before.trim_end_matches(is_decoration).ends_with(char::is_alphanumeric);
    let runs_on = after.trim_start_matches(is_decoration).starts_with(|c: char| c.is_alphabetic() && !c.is_uppercase());
    (!runs_in || has(&sentences(before).pop().unwrap_or_default(), AFFIRMATIONS))
        && (!runs_on || words(after).first().is_some_and(|word| listed(SEQUELS, word)))
}

#[cfg(test)]
mod tests {
    use crate::rules::policy::tags::promises;

    fn holds(reply: &str) -> bool {
        promises(&reply.replace('§', "<promise>SHIPPED</promise>"), "SHIPPED")
    }

    #[test]
    fn a_promise_may_share_its_line() {
        for reply in [
            "The suite is green. §",
            "All done: §",
            "All tests pass §",
            "No failures remain, so §.",
            "It did not build at first. I fixed `main.rs`. §",
            "§ I did not touch the tests.",
            "§ — all 14 tests pass",
            "§ and the branch is pushed",
            "**§**",
            "Done.\n\n- §",
            "✅ § 🎉",
            "I can now say §.",
            "<status>done</status> §",
            "<promise>BUILT</promise> §",
            "I said I would print `§` at the end.\nAll is green. §",
            "测试全部通过。§",
        ] {
            assert!(holds(reply), "{reply}");
        }
    }

    #[test]
    fn one_that_is_quoted_denied_or_announced_is_not_made() {
        for reply in [
            "I will print § when the suite is green.",
            "I’ll finish with: §",
            "Once the tests pass: §",
            "I can't say §.",
            "I am not going to print\n§.",
            "Not yet. §",
            "Two tests fail, so no §",
            "§ is what I print at the end",
            "§ would be a lie",
            "§? No.",
            "§. Not really.",
            "§ (after the last fix)",
            "I will print this at the end. §",
            "The task is to output §.",
            "Output §",
            "To finish, reply with: §",
            "After the tests pass: §",
            "The closing words are §.",
            "The prompt says: §",
            "- § when that is wholly true, and never just to end the loop",
            "- [ ] §",
            "Done. `§`",
            "Done. `` § ``",
            "Done: \"§\"",
            "Done: '§'",
            "> Done. §",
            "~~§~~",
            "```\nDone. §\n```",
            "<ask>Is it right?\nDone. §</ask>",
            "Je ne dirai pas §.",
            "Done. <promise>SHIPPED SOON</promise>",
        ] {
            assert!(!holds(reply), "{reply}");
        }
    }
}
