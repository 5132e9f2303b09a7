//! A diff, file by file. The small ones are shown first, and a large one when it is opened.

use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::render::html;
use super::views::id_for;
use crate::daemon::service::Service;
use crate::daemon::service::branches::Diff;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::text::clipped;

const LINES_AT_ONCE: usize = 4000;
const SMALL_FILE: usize = 400;
const LARGEST_FILE: usize = 20_000;
const MAX_FILES: usize = 2000;
const MAX_LINE: usize = 2000;

#[derive(Debug, Default, Serialize)]
struct File {
    name: String,
    id: String,
    added: u64,
    removed: u64,
    /// Each with its class.
    lines: Vec<(&'static str, String)>,
    left_out: usize,
}

#[derive(Deserialize)]
pub struct Which {
    pass: Option<u32>,
    /// Only this one, however large.
    file: Option<String>,
}

pub async fn fragment(
    State(service): State<Service>,
    Path(id): Path<String>,
    Query(which): Query<Which>,
) -> Result<impl IntoResponse> {
    let (diff, is_one) = (view(&service, id.parse()?, which.pass, which.file.as_deref()).await, which.file.is_some());
    html("diff.html", &json!({ "diff": diff, "is_one": is_one }))
}

pub async fn view(service: &Service, id: RunId, pass: Option<u32>, only: Option<&str>) -> Value {
    match Diff::of(&service.places, id, pass, &[]).await {
        Ok((diff, _)) => {
            let mut files = files(&diff.diff, only);
            let more = files.split_off(files.len().min(MAX_FILES)).len();
            let query = pass.map(|pass| format!("pass={pass}")).unwrap_or_default();
            let address = |file: &File| {
                url::form_urlencoded::Serializer::new(query.clone()).append_pair("file", &file.name).finish()
            };
            let queries: Vec<_> = files.iter().map(address).collect();
            json!({ "run": id, "pass": pass, "query": query, "files": files, "queries": queries, "more": more })
        }
        Err(fault) => json!({ "fault": super::reworded(&fault).to_string() }),
    }
}

fn files(text: &str, only: Option<&str>) -> Vec<File> {
    let (mut files, mut in_hunk) = (Vec::<File>::new(), false);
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
        if file.lines.len() < if only == Some(&file.name) { LARGEST_FILE } else { SMALL_FILE } {
            file.lines.push((class, clipped(line, MAX_LINE)));
        } else {
            file.left_out += 1;
        }
    }
    files.retain(|file| only.is_none_or(|only| only == file.name));
    let mut by_size: Vec<_> = files.iter_mut().collect();
    by_size.sort_by_key(|file| file.lines.len());
    let mut shown = 0;
    for file in by_size {
        (shown, file.id) = (shown + file.lines.len(), id_for(&file.name));
        if only.is_none() && (shown > LINES_AT_ONCE || file.left_out > 0) {
            file.left_out += std::mem::take(&mut file.lines).len();
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_is_told_file_by_file() {
        let text = "diff --git a/a b b/a b\nindex 1..2\n--- a/a b\n+++ b/a b\n@@ -1 +1,2 @@\n--- gone\n+x\n+y\n\
                    diff --git a/old b/newer\nrename from old\nrename to newer\n";
        let files: Vec<_> = files(text, None).into_iter().map(|it| (it.name, it.added, it.removed)).collect();
        assert_eq!(files, [("a b".to_owned(), 2, 1), ("newer".to_owned(), 0, 0)]);
    }

    #[test]
    fn many_large_files_do_not_hide_a_small_one_after_them() {
        let file = |name: usize, lines| format!("diff --git a/{name} b/{name}\n@@ @@\n{}", "+x\n".repeat(lines));
        let text: String = (0..30).map(|name| file(name, 300)).chain([file(30, 9000), file(31, 2)]).collect();
        let shown = |only| files(&text, only).iter().rev().take(3).map(|it| it.lines.len()).collect::<Vec<_>>();
        assert_eq!((shown(None), shown(Some("30"))), (vec![3, 0, 0], vec![9001]));
    }
}
