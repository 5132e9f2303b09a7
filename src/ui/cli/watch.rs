//! `loopctl status --watch`

use std::io::{IsTerminal, Write};
use std::time::Duration;

use super::Cli;
use super::style::{DIM, clip, paint};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::system::os::clock;

const PERIOD: Duration = Duration::from_secs(1);

impl Cli {
    /// A terminal is redrawn. Anything else gets the status again whenever it has changed.
    pub(super) async fn watch(&self, name: Option<RoutineName>) -> Result<()> {
        let (is_screen, mut last) = (std::io::stdout().is_terminal() && !self.json, String::new());
        loop {
            let status = self.read_status(name.as_ref()).await?;
            let json = serde_json::to_string(&status).unwrap_or_default();
            let text = || super::status::text(&status, name.is_some(), clock::now());
            let written = match (is_screen, json != last) {
                (true, _) => draw(&text(), last.is_empty()),
                (false, true) if self.json => writeln!(std::io::stdout(), "{json}"),
                (false, true) => writeln!(anstream::stdout(), "{}\n", text()),
                (false, false) => Ok(()),
            };
            if written.is_err() {
                return Ok(());
            }
            last = json;
            tokio::time::sleep(PERIOD).await;
        }
    }
}

/// Over the last frame, and with no mode left on, so that Ctrl-C has nothing to undo.
fn draw(text: &str, is_first: bool) -> std::io::Result<()> {
    let height = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_row));
    let room = if height < 3 { usize::MAX } else { height - 2 };
    let coloured = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let more = text.lines().count().checked_sub(room.saturating_add(1)).filter(|more| *more > 0);
    let lines = text.lines().take(room.saturating_add(more.is_none().into())).map(str::to_owned);
    let lines = lines.chain(more.map(|more| paint(DIM, format!("… and {} more lines", more + 1))));
    let line = |line: String| if coloured { line } else { anstream::adapter::strip_str(&line).to_string() };
    let body: String = lines.map(|it| format!("\x1b[2K{}\n", line(clip(&it)))).collect();
    let clear = if is_first { "\x1b[2J" } else { "" };
    let mut out = std::io::stdout();
    write!(out, "{clear}\x1b[H{body}\x1b[J").and_then(|()| out.flush())
}
