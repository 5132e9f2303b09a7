//! The `file` check.

use std::path::PathBuf;

use crate::model::check::{Finding, Proof, Verdict};
use crate::model::text::quoted;
use crate::system::load::glob;

const MAX_LISTED: usize = 50;

pub async fn check(dir: PathBuf, pattern: String) -> Finding {
    let shown = quoted(&pattern);
    let found = tokio::task::spawn_blocking(move || glob::search(&dir, &pattern, MAX_LISTED, |_| false))
        .await
        .unwrap_or_else(|error| Err(error.to_string()));
    match found.map(|found| found.files) {
        Ok(files) if files.is_empty() => Finding::of(false, Proof::Claimed, format!("no file matches {shown}")),
        Ok(files) => {
            Finding { output: files.join("\n"), ..Finding::of(true, Proof::Claimed, format!("a file matches {shown}")) }
        }
        Err(why) => Finding::new(Verdict::Broken, format!("cannot look for {shown}: {why}")),
    }
}
