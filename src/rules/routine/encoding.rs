//! Bytes as editors save them, to text with no byte-order mark and Unix line ends.

use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::model::fault::{Diagnostic, Fault, Result};

pub fn too_large() -> Diagnostic {
    Diagnostic::new(
        "the file is over the limit of 1 MiB",
        "shorten it, and let the agent read the bulk from another file",
    )
}

/// With whether every byte could be read. Those that could not are U+FFFD.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    // A byte-order mark overrules this. UTF-16 without one has always opened, and would not as UTF-8.
    let encoding = match bytes {
        [1..=255, 0, _, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, had_errors) = encoding.decode(bytes);
    (text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"), !had_errors)
}

/// For files whose every character matters. The error names the line and does not show it.
pub fn exact(file: &Path, bytes: &[u8]) -> Result<String> {
    match decode(bytes) {
        (text, true) => Ok(text),
        (text, false) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(Fault::bad_input(format!("{}:{line}: this is not UTF-8 text", file.display()))
                .fix("save the file as UTF-8"))
        }
    }
}

/// For prose, which is never refused.
pub fn prose(bytes: &[u8]) -> String {
    decode(bytes).0.replace('\0', "")
}
