//! Advice in the dashboard's words. Somebody on a phone has no terminal, so it never names a command.

use crate::model::fault::Fault;
use crate::model::remedy::Remedy;

const COMMAND: &str = "`loopctl";

/// Those that a control stands for. A line's own flags can be typed here too.
const FLAGS: [&str; 3] = ["--into", "--now", "--to "];
const PLAIN: [(&str, &str); 6] = [
    ("`loopctl pause --all`", "the brake"),
    ("`pause --all`", "the brake"),
    ("by `loopctl pause`", "by hand"),
    ("by `loopctl start`", "when you start it"),
    (" and `loopctl add` that, or in config.toml and `loopctl reload`", ", or in config.toml"),
    (" and `loopctl add` that", ""),
];

fn advice(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::Start { routine } => format!("press Start on the page of {routine}"),
        Remedy::StopAndStart { routine } => format!("press Stop and then Start on the page of {routine}"),
        Remedy::Resume { routine } => format!("press Resume on the page of {routine} first"),
        Remedy::ReleaseBrake => "release the brake first".to_owned(),
        Remedy::Stop { run } => format!("wait for it, or press Stop on the page of run {run}"),
        Remedy::Reply { .. } => "answer it in the inbox".to_owned(),
        Remedy::Approve { .. } => "approve or reject it in the inbox".to_owned(),
        Remedy::Continue { budget, .. } => format!("give it more of that with Continue, such as {budget}"),
        Remedy::ResumeRun { run } => format!("press Resume on the page of run {run} first"),
        Remedy::SeeRoutines => "the first page lists the routines".to_owned(),
        Remedy::SeeRuns | Remedy::SeeEvents => "each routine's page lists its own".to_owned(),
        Remedy::SeeInbox => "the inbox lists what needs you".to_owned(),
        Remedy::Unknown => return None,
    })
}

pub fn reworded(fault: &Fault) -> Fault {
    let has_no_flag = |clause: &&str| !FLAGS.iter().any(|flag| clause.contains(flag));
    let in_words = || {
        let clauses =
            without_commands(fault.fix.as_deref()?).split("; ").filter(has_no_flag).collect::<Vec<_>>().join("; ");
        Some(clauses).filter(|fix| !fix.is_empty())
    };
    let fix = fault.remedy.as_deref().map_or_else(in_words, advice);
    Fault { message: in_plain_words(&fault.message), fix, excerpt: None, ..fault.clone() }
}

fn in_plain_words(text: &str) -> String {
    PLAIN.iter().fold(text.to_owned(), |text, (command, words)| text.replace(command, words))
}

/// For loopd's own stored sentences, which the terminal and the channels show too: each loses the clauses that advise a command.
pub fn without_commands(text: &str) -> String {
    let text = in_plain_words(text);
    let paragraph = |paragraph: &str| {
        let paragraph = paragraph.split_once(&format!(" ({COMMAND}")).map_or(paragraph, |(before, _)| before);
        let clause = |clause: &str| match clause.split_once(&format!("and run {COMMAND}")) {
            Some((before, _)) => Some(format!("{before}and reload loopd")),
            // `loopctl run` is what some runs were made by, and no advice.
            None => (!clause.replace("`loopctl run`", "").contains(COMMAND)).then(|| clause.to_owned()),
        };
        paragraph.split("; ").filter_map(clause).collect::<Vec<_>>().join("; ")
    };
    text.split("\n\n").map(paragraph).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::without_commands;

    #[test]
    fn only_the_advice_goes() {
        for (stored, shown) in [
            ("it asks: Why? (`loopctl reply 3 TEXT` answers)", "it asks: Why?"),
            ("3 runs failed\n\n`loopctl resume a` goes on.", "3 runs failed"),
            ("its file differs; `loopctl add a.toml` applies it", "its file differs"),
            ("put the file back, and run `loopctl reload`", "put the file back, and reload loopd"),
            ("`loopctl run` died during this run", "`loopctl run` died during this run"),
        ] {
            assert_eq!(without_commands(stored), shown);
        }
    }
}
