//! Bytes as editors save them, to text with no byte-order mark and Unix line ends.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::model::fault::{Diagnostic, Fault, Result};

pub fn too_large() -> Diagnostic {
    Diagnostic::new(
        "the file is over the limit of 1 MiB",
        "shorten it, and let the agent read the bulk from another file",
    )
}

/// For files whose every character matters. The error names the line and does not show it.
pub fn exact(file: &Path, bytes: &[u8]) -> Result<String> {
    let bytes = as_utf8(bytes);
    match str::from_utf8(&bytes) {
        Ok(text) => Ok(unix_lines(text)),
        Err(error) => {
            let line = bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
            Err(Fault::bad_input(format!("{}:{line}: this is not UTF-8 text", file.display()))
                .fix("save the file as UTF-8"))
        }
    }
}

/// For prose, which is never refused: bytes that are not UTF-8 are read as Windows-1252.
pub fn prose(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in as_utf8(bytes).utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    unix_lines(&text).replace('\0', "")
}

pub fn is_unicode(bytes: &[u8]) -> bool {
    str::from_utf8(&as_utf8(bytes)).is_ok()
}

fn as_utf8(bytes: &[u8]) -> Vec<u8> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, _, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, 0, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let body = &bytes[mark..];
    if encoding == UTF_8 {
        body.to_vec()
    } else {
        encoding.decode_without_bom_handling(body).0.into_owned().into_bytes()
    }
}

fn unix_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}
