//! `loopctl loop`

use super::style::{BOLD, paint, say, warn};
use super::{Cli, check};
use crate::daemon::report;
use crate::model::fault::Result;
use crate::rules::routine;
use crate::rules::routine::line::Line;
use crate::system::load;

impl Cli {
    pub(super) async fn line(&self, line: &Line) -> Result<()> {
        let snapshot = report::line::snapshot(line, ".", &self.places)?;
        routine::parse(&snapshot)?;
        line.flags.warnings().for_each(|it| warn(&it));
        if line.flags.has("--toml") {
            say(snapshot.text.trim_end());
            line.prompt().iter().flat_map(|prompt| routine::line::warnings(prompt)).for_each(|it| warn(&it));
        } else if line.flags.has("--dry-run") {
            let it = report::line::preview(&snapshot, &load::config(&self.places)?, &self.places)?;
            self.print(&it, |it| format!("{} would be added\n{}", paint(BOLD, &it.name), check::facts(it, &it.next)));
        } else {
            self.submit(vec![snapshot], line.flags.has("--replace"), None).await?;
        }
        Ok(())
    }
}
