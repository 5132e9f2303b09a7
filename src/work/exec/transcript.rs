//! A run's transcript on disk: all of it up to 64 MiB, and its head and tail beyond that.
//!
//! The first 32 MiB go to `transcript.log`, and the rest to numbered parts of 8 MiB, of which the newest four are kept.
//! Nothing is ever rewritten, so the cap holds through a crash and a reader can follow along.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::system::os;
use crate::system::os::files::private_file;

const HEAD: u64 = 32 << 20;
const PART: u64 = 8 << 20;
const KEPT_PARTS: u64 = 4;

fn path_of(folder: &Path, part: u64) -> PathBuf {
    folder.join(if part == 0 { "transcript.log".to_owned() } else { format!("transcript.{part}.log") })
}

fn size_of(part: u64) -> u64 {
    if part == 0 { HEAD } else { PART }
}

/// The numbered parts that exist, in order.
fn parts(folder: &Path) -> Vec<u64> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut parts: Vec<u64> = names
        .filter_map(|name| name.to_str()?.strip_prefix("transcript.")?.strip_suffix(".log")?.parse().ok())
        .collect();
    parts.sort_unstable();
    parts
}

fn tail(file: &Path, bytes: u64) -> String {
    let mut tail = Vec::new();
    let _ = os::files::open(file).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        file.take(bytes).read_to_end(&mut tail)
    });
    String::from_utf8_lossy(&tail).into_owned()
}

/// The first line of each of a run's latest tool calls.
pub fn tool_calls(folder: &Path) -> String {
    let tail = tail(&path_of(folder, parts(folder).pop().unwrap_or(0)), 256 * 1024);
    tail.split_inclusive('\n').filter(|line| line.starts_with("> ")).map(|line| line.replacen('>', "\n", 1)).collect()
}

/// What begins a sub-agent's entries.
pub const SUB_AGENT: &str = "[sub-agent] ";

/// Indents the further lines of a tool's call or result, which shows where the agent's own text goes on.
pub fn entry(text: String) -> String {
    let own = text.strip_prefix(SUB_AGENT).unwrap_or(&text);
    if own.starts_with("> ") || own.starts_with("< ") {
        text.trim_end_matches('\n').replace('\n', "\n  ")
    } else {
        text
    }
}

pub struct Transcript {
    folder: PathBuf,
    file: File,
    part: u64,
    written: u64,
    at_line_start: bool,
    error: Option<io::Error>,
}

impl Transcript {
    /// Opens it to go on where it ends. That `first_line` can be written shows that the disk has room.
    pub fn open(folder: &Path, first_line: &str) -> io::Result<Self> {
        let mut transcript = Self::in_folder(folder)?;
        transcript.note(first_line);
        transcript.error.take().map_or(Ok(transcript), Err)
    }

    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let part = parts(folder).pop().unwrap_or(0);
        let file = private_file(&path_of(folder, part))?;
        let written = file.metadata()?.len();
        Ok(Self { folder: folder.to_owned(), file, part, written, at_line_start: true, error: None })
    }

    /// A line of loopd's own.
    pub fn note(&mut self, text: &str) {
        self.line(&format!("[loopd] {text}"));
    }

    pub fn line(&mut self, text: &str) {
        let lead = if self.at_line_start { "" } else { "\n" };
        self.write(format!("{lead}{}\n", text.trim_end_matches('\n')).as_bytes());
    }

    /// A failure loses output and stops nothing: [`Self::trouble`] reports it.
    pub fn write(&mut self, bytes: &[u8]) {
        self.at_line_start = bytes.last().map_or(self.at_line_start, |last| *last == b'\n');
        if let Err(error) = self.append(bytes) {
            self.error = Some(error);
        }
    }

    /// Its last bytes, or as many as the newest part holds.
    pub fn tail(&self, bytes: u64) -> String {
        tail(&path_of(&self.folder, self.part), bytes)
    }

    pub fn trouble(&self) -> Option<String> {
        self.error.as_ref().map(|error| format!("part of the transcript was lost: {error}"))
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.written >= size_of(self.part) {
                self.next_part()?;
            }
            let room = usize::try_from(size_of(self.part) - self.written).unwrap_or(usize::MAX);
            let count = self.file.write(&bytes[..bytes.len().min(room)])?;
            self.written += count as u64;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    fn next_part(&mut self) -> io::Result<()> {
        let part = self.part + 1;
        self.file = private_file(&path_of(&self.folder, part))?;
        (self.part, self.written) = (part, 0);
        if part > KEPT_PARTS {
            fs::remove_file(path_of(&self.folder, part - KEPT_PARTS))?;
        }
        if part == KEPT_PARTS + 1 {
            let note = "\n[loopd] over 64 MiB: the middle is left out, and the tail is in the numbered files beside this one\n";
            private_file(&path_of(&self.folder, 0))?.write_all(note.as_bytes())?;
        }
        Ok(())
    }
}

/// Reads a transcript from the start, as one stream, while it may still be growing.
pub struct Reader {
    folder: PathBuf,
    part: u64,
    offset: u64,
}

impl Reader {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, part: 0, offset: 0 }
    }

    /// From a byte of the whole stream, as [`Self::position`] counts them.
    pub fn at(folder: PathBuf, position: u64) -> Self {
        let (part, offset) = position.checked_sub(HEAD).map_or((0, position), |rest| (1 + rest / PART, rest % PART));
        Self { folder, part, offset }
    }

    pub fn position(&self) -> u64 {
        self.part.checked_sub(1).map_or(0, |before| HEAD + before * PART) + self.offset
    }

    /// The position at which the transcript now ends.
    pub fn end(folder: &Path) -> u64 {
        let part = parts(folder).pop().unwrap_or(0);
        let offset = fs::metadata(path_of(folder, part)).map_or(0, |file| file.len());
        Self { folder: folder.to_owned(), part, offset }.position()
    }

    /// The next piece, which is empty when there is no more for now.
    pub fn read_on(&mut self) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        let left = size_of(self.part) - self.offset;
        let is_gone = match os::files::open(&path_of(&self.folder, self.part)) {
            Ok(mut file) => {
                file.seek(SeekFrom::Start(self.offset))?;
                self.offset += file.take(left.min(256 * 1024)).read_to_end(&mut piece)? as u64;
                false
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(error),
        };
        if left > 0 && !is_gone {
            return Ok(piece);
        }
        let Some(next) = parts(&self.folder).into_iter().find(|part| *part > self.part) else { return Ok(piece) };
        let left_out = left + (next - self.part - 1) * PART;
        (self.part, self.offset) = (next, 0);
        if left_out == 0 {
            return self.read_on();
        }
        Ok(format!("\n[loopd] this transcript is over 64 MiB: {} MiB are left out here\n", left_out >> 20).into_bytes())
    }
}
