//! Finding the files that a pattern matches.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

use crate::system::os::descriptors::have_run_out;

#[derive(Debug, Default)]
pub struct Found {
    /// As the pattern spells them.
    pub files: Vec<String>,
    /// Those that were looked in, or in which a missing one would be made.
    pub folders: Vec<PathBuf>,
}

/// The first files that match. As in a shell, `*` crosses no `/`, and finds a hidden name only if the pattern has one.
pub fn search(dir: &Path, pattern: &str, most: usize, is_left_out: impl Fn(&Path) -> bool) -> Result<Found, String> {
    let parts = || Path::new(pattern).components();
    let is_literal = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{', '\\']);
    let (fixed, wild): (PathBuf, PathBuf) =
        (parts().take_while(is_literal).collect(), parts().skip_while(is_literal).collect());
    let (root, wild) = (dir.join(&fixed), wild.to_string_lossy());
    let nearest = root.ancestors().skip(usize::from(wild.is_empty())).find(|folder| folder.is_dir());
    let mut found = Found { folders: nearest.map(Path::to_owned).into_iter().collect(), ..Found::default() };
    if wild.is_empty() {
        found.files.extend(root.is_file().then(|| pattern.to_owned()));
        return Ok(found);
    }
    let glob =
        GlobBuilder::new(&wild).literal_separator(true).build().map_err(|error| error.to_string())?.compile_matcher();
    let wants_hidden = wild.starts_with('.') || ["/.", "{.", ",."].iter().any(|mark| wild.contains(mark));
    let recursive = wild.contains("**");
    let depth = if recursive { usize::MAX } else { wild.matches('/').count() + 1 };
    let walk = WalkDir::new(&root).min_depth(1).max_depth(depth);
    let entries = walk.follow_links(!recursive).sort_by_file_name().into_iter();
    let is_hidden = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    for entry in entries.filter_entry(|entry| (wants_hidden || !is_hidden(entry)) && !is_left_out(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                found.folders.extend((entry.depth() < depth).then(|| entry.into_path()))
            }
            Ok(entry) => {
                let relative =
                    entry.path().strip_prefix(&root).ok().filter(|path| glob.is_match(path) && entry.path().is_file());
                found.files.extend(relative.map(|path| fixed.join(path).display().to_string()));
            }
            // A folder that is not there yet holds no file. One that is there and cannot be read gives no answer.
            Err(error) if error.depth() == 0 && error.io_error().is_some_and(|io| io.kind() != ErrorKind::NotFound) => {
                return Err(error.to_string());
            }
            Err(error) if error.io_error().is_some_and(have_run_out) => return Err(error.to_string()),
            Err(_) => {}
        }
        if found.files.len() == most {
            break;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::search;

    #[test]
    fn globs_match_files_as_a_shell_would() {
        let dir = tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("in/done")).unwrap();
        for file in ["in/a.md", "in/.keep", "in/done/b.md"] {
            std::fs::write(dir.path().join(file), "").unwrap();
        }
        let found = |pattern| search(dir.path(), pattern, 9, |_| false).unwrap().files.join(" ");
        assert_eq!(found("in/*"), "in/a.md");
        assert_eq!(found("**/*.md"), "in/a.md in/done/b.md");
        assert_eq!(found("./in/.k*"), "./in/.keep");
        assert_eq!(found("in/done/../a.md"), "in/done/../a.md");
        assert_eq!([found("*.md"), found("in/done"), found("later/*")], ["", "", ""]);
    }
}
