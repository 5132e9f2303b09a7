//! The daemon's log: structured entries under systemd, plain lines anywhere else.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use super::clock;
use crate::model::text::printable;

pub fn init() {
    let level = std::env::var("LOOPD_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    let journal = stderr_is_journal().then(tracing_journald::layer).and_then(Result::ok);
    let journal = journal.map(|layer| layer.with_field_prefix(None).with_syslog_identifier("loopd".to_owned()));
    // A message is a whole sentence. The other fields repeat parts of it, for `journalctl ROUTINE=…`.
    let message_only = debug_fn(|out, field, value| match field.name() {
        "message" => out.write_str(&printable(&format!("{value:?}"))),
        _ => Ok(()),
    });
    let lines = journal.is_none().then(|| {
        tracing_subscriber::fmt::layer()
            .with_writer(|| Impatient)
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .with_target(false)
            .with_timer(local_time as fn(&mut Writer<'_>) -> std::fmt::Result)
            .log_internal_errors(false)
            .fmt_fields(message_only)
    });
    tracing_subscriber::registry().with(journal).with(lines).with(Targets::new().with_target("loopd", level)).init();
}

/// Standard error, less the lines that it has no room for. A reader that has stopped must not stop the meters too.
struct Impatient;

impl Write for Impatient {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        /// A pipe that has any room takes this much.
        const PIECE: usize = 4096;
        static DROPPED: Mutex<u64> = Mutex::new(0);

        let (mut dropped, stderr) = (DROPPED.lock().unwrap_or_else(PoisonError::into_inner), io::stderr());
        let patience = Timespec { tv_sec: 0, tv_nsec: if *dropped == 0 { 100_000_000 } else { 0 } };
        let put = |piece: &[u8]| {
            retry_on_intr(|| poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&patience))) == Ok(1)
                && (&stderr).write_all(piece).is_ok()
        };
        if *dropped > 0 && put(format!("{dropped} lines of this log were dropped, as it was not read\n").as_bytes()) {
            *dropped = 0;
        }
        *dropped += u64::from(!line.chunks(PIECE).all(put));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn local_time(out: &mut Writer<'_>) -> std::fmt::Result {
    write!(out, "{}", clock::now().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T"))
}

/// The variable alone proves nothing, as a terminal inherits it from a desktop session.
fn stderr_is_journal() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
