//! Advice in the dashboard's words. Somebody on a phone has no terminal, so it never names a command.

use crate::model::fault::Fault;
use crate::model::remedy::Remedy;

const COMMAND: &str = "`loopctl";

fn advice(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::Start { routine } => format!("press Start on the page of {routine}"),
        Remedy::StopAndStart { routine } => format!("press Stop and then Start on the page of {routine}"),
        Remedy::Resume { routine } => format!("press Resume on the page of {routine} first"),
        Remedy::ReleaseBrake => "release the brake first".to_owned(),
        Remedy::Stop { run } => format!("wait for it, or press Stop on the page of run {run}"),
        Remedy::Reply { .. } => "answer it in the inbox".to_owned(),
        Remedy::Approve { .. } => "approve or reject it in the inbox".to_owned(),
        Remedy::Continue { .. } => "raise that limit in its routine".to_owned(),
        Remedy::ResumeRun { run } => format!("press Resume on the page of run {run} first"),
        Remedy::SeeRoutines => "Fleet lists the routines".to_owned(),
        Remedy::SeeRuns | Remedy::SeeEvents => "each routine's page lists its own".to_owned(),
        Remedy::SeeInbox => "the inbox lists what needs you".to_owned(),
        Remedy::Unknown => return None,
    })
}

pub fn reworded(fault: &Fault) -> Fault {
    let in_words = || fault.fix.as_deref().map(without_commands).filter(|fix| !fix.is_empty());
    Fault { fix: fault.remedy.as_deref().map_or_else(in_words, advice), excerpt: None, ..fault.clone() }
}

/// For loopd's own stored sentences, which the terminal and the channels show too: each loses the clauses that advise a command.
pub fn without_commands(text: &str) -> String {
    let text = text.replace("by `loopctl pause --all`", "by the brake").replace("by `loopctl pause`", "by hand");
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
