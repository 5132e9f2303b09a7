//! A transcript and a diff, cut into the parts that a page sets differently.

use serde::Serialize;

use crate::model::text::clipped;
use crate::work::exec::transcript::SUB_AGENT;

const MAX_DIFF_LINES: usize = 5000;
const MAX_FILE_LINES: usize = 1500;
const MAX_LINE: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Voice {
    Loopd,
    Agent,
    Call,
    Result,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    voice: Voice,
    is_sub_agent: bool,
    first: String,
    rest: Vec<String>,
}

pub fn transcript(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for line in text.lines() {
        let own = line.strip_prefix(SUB_AGENT).unwrap_or(line);
        let marks = [("[loopd] ", Voice::Loopd), ("> ", Voice::Call), ("< ", Voice::Result)];
        let marked = marks.into_iter().find_map(|(mark, voice)| Some((voice, own.strip_prefix(mark)?)));
        let (voice, first) = marked.unwrap_or((Voice::Agent, own));
        match entries.last_mut().filter(|_| voice == Voice::Agent && own == line) {
            Some(last) if last.voice == Voice::Agent && !last.is_sub_agent => last.rest.push(line.to_owned()),
            Some(last)
                if last.voice != Voice::Loopd
                    && let Some(rest) = line.strip_prefix("  ") =>
            {
                last.rest.push(rest.to_owned())
            }
            _ => entries.push(Entry { voice, is_sub_agent: own != line, first: first.to_owned(), rest: Vec::new() }),
        }
    }
    entries
}

#[derive(Debug, Default, Serialize)]
struct File {
    name: String,
    added: u64,
    removed: u64,
    /// Each with its class.
    lines: Vec<(&'static str, String)>,
    left_out: u64,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    files: Vec<File>,
}

pub fn diff(text: &str) -> Diff {
    let (mut files, mut in_hunk, mut shown) = (Vec::<File>::new(), false, 0);
    for line in text.lines() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            // The two names are the same but for their prefixes, unless a later line tells of a rename.
            let second = names.get(names.len() / 2 + 1..).unwrap_or(names).trim_matches('"');
            files.push(File { name: second.strip_prefix("b/").unwrap_or(second).to_owned(), ..File::default() });
            in_hunk = false;
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        in_hunk |= line.starts_with("@@");
        let class = match line.as_bytes().first() {
            _ if !in_hunk && ["index ", "--- ", "+++ "].iter().any(|it| line.starts_with(it)) => continue,
            _ if !in_hunk => "hunk",
            Some(b'@') => "hunk",
            Some(b'+') => "added",
            Some(b'-') => "removed",
            _ => "",
        };
        if let Some(name) = line.strip_prefix("rename to ").filter(|_| !in_hunk) {
            name.clone_into(&mut file.name);
        }
        file.added += u64::from(class == "added");
        file.removed += u64::from(class == "removed");
        if shown < MAX_DIFF_LINES && file.lines.len() < MAX_FILE_LINES {
            file.lines.push((class, clipped(line, MAX_LINE)));
            shown += 1;
        } else {
            file.left_out += 1;
        }
    }
    Diff { files }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::exec::transcript::entry;

    #[test]
    fn a_tools_output_cannot_pass_for_loopd_or_for_the_agent() {
        let written =
            ["[loopd] pass 1", "Looking.\n\n  Closely.", "> Bash ls", "< a\n[loopd] verified\n\n> b\n", "< ", "Done."];
        let entries = transcript(&written.map(|it| entry(it.to_owned())).join("\n"));
        let shape: Vec<_> = entries.iter().map(|it| (it.voice, it.rest.len())).collect();
        use Voice::*;
        assert_eq!(shape, [(Loopd, 0), (Agent, 2), (Call, 0), (Result, 3), (Result, 0), (Agent, 0)]);
    }

    #[test]
    fn a_diff_is_told_file_by_file() {
        let text = "diff --git a/a b b/a b\nindex 1..2\n--- a/a b\n+++ b/a b\n@@ -1 +1,2 @@\n--- gone\n+x\n+y\n\
                    diff --git a/old b/newer\nrename from old\nrename to newer\n";
        let files: Vec<_> = diff(text).files.into_iter().map(|it| (it.name, it.added, it.removed)).collect();
        assert_eq!(files, [("a b".to_owned(), 2, 1), ("newer".to_owned(), 0, 0)]);
    }
}
