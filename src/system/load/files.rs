//! Reading files within the size limit.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use crate::model::agent::Env;
use crate::model::config::Config;
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::id::RoutineName;
use crate::model::routine::{Format, MAX_FILE_BYTES, Snapshot};
use crate::rules::checklist::{self, Checklist};
use crate::rules::routine::{self, encoding};
use crate::system::os;
use crate::system::os::places::{Places, user_home};

/// One byte more than `most` where the file is longer.
fn first_bytes(file: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    os::files::open(file)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn bytes(file: &Path) -> Result<Vec<u8>> {
    match first_bytes(file, MAX_FILE_BYTES) {
        Ok(bytes) if bytes.len() > MAX_FILE_BYTES => Err(encoding::too_large().in_file(file, "")),
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(unreadable(file, &error)),
    }
}

/// For another program's file, which is not loopd's to complain of.
pub fn prose_up_to(file: &Path, most: usize) -> Option<String> {
    first_bytes(file, most).ok().filter(|bytes| bytes.len() <= most).map(|bytes| encoding::prose(&bytes))
}

pub(super) fn unreadable(file: &Path, error: &io::Error) -> Fault {
    match error.kind() {
        ErrorKind::NotFound => {
            Fault::bad_input(format!("{} does not exist", file.display())).fix("create it, or correct the path")
        }
        _ => Fault::bad_input(format!("cannot read {}: {error}", file.display())).fix("name a file that you may read"),
    }
}

pub fn prose(file: &Path) -> Result<String> {
    bytes(file).map(|bytes| encoding::prose(&bytes))
}

pub fn checklist(file: &Path) -> Result<Checklist> {
    prose(file).map(|text| checklist::parse(&text, user_home().as_deref()))
}

pub fn env_file(file: &Path) -> Result<Env> {
    routine::env_file::parse(file, &encoding::exact(file, &bytes(file)?)?)
}

/// A routine file as it is now, with this process's PATH.
pub fn snapshot(file: &Path, name: Option<RoutineName>) -> Result<Snapshot> {
    let content = bytes(file)?;
    // The folder is resolved and the file is not: a link to a routine belongs to the folder that holds the link.
    let folder = std::path::absolute(file).and_then(|path| path.parent().unwrap_or(&path).canonicalize());
    let file = folder.map_err(|error| unreadable(file, &error))?.join(file.file_name().unwrap_or_default());
    if file.to_str().is_none() {
        return Err(
            Fault::bad_input(format!("the path {} is not UTF-8", file.display())).fix("rename the file or its folder")
        );
    }
    let (format, text) = if has_extension(&file, "md") || has_extension(&file, "markdown") {
        (Format::Checklist, String::new())
    } else {
        (Format::Toml, encoding::exact(&file, &content)?)
    };
    Ok(Snapshot { file, format, text, name, path: std::env::var("PATH").ok(), user_home: user_home() })
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The `*.toml` in a folder, by name. Hidden files are editors' leavings.
pub fn routine_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files =
        fs::read_dir(folder.canonicalize()?)?.map(|entry| entry.map(|it| it.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        has_extension(file, "toml") && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    Ok(files)
}

/// `config.toml`, or the defaults if there is none.
pub fn config(places: &Places) -> Result<Config> {
    Ok(Config { own_folders: vec![places.config.clone(), places.state.clone()], ..written_config(places)? })
}

fn written_config(places: &Places) -> Result<Config> {
    let file = places.config_file();
    // A dangling link is an error: taking it for no file would drop its budgets.
    if file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(Config::new(TimeZone::system()));
    }
    let text = encoding::exact(&file, &bytes(&file)?)?;
    let (config, spans) = routine::config::parse(&file, &text, user_home().as_deref(), TimeZone::system())?;
    if let Some(Err(fault)) = config.env_file.as_deref().map(env_file) {
        return Err(as_diagnostic(fault).at(spans.of(&["env_file"])).in_file(&file, &text));
    }
    Ok(config)
}

/// A fault in one file, to be shown at the line of another file that names it.
pub fn as_diagnostic(fault: Fault) -> Diagnostic {
    Diagnostic::new(fault.message, fault.fix.unwrap_or_default())
}
