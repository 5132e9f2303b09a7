//! `loopctl next`

use std::path::Path;

use jiff::Timestamp;

use super::Cli;
use super::style::warn;
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::period::Moment;
use crate::rules::routine;
use crate::rules::schedule::{Timetable, phases};
use crate::system::load;
use crate::system::os::clock;

impl Cli {
    pub(super) async fn next(&self, routine: &Path, from: Option<Moment>, count: u32) -> Result<()> {
        let (config, now) = (load::config(&self.places)?, clock::now());
        let is_file = routine.is_file() || routine.extension().is_some_and(|end| end == "toml" || end == "md");
        let times: Vec<Timestamp> = match routine.to_string_lossy().parse::<RoutineName>().ok().filter(|_| !is_file) {
            Some(name) => {
                let from = from.map(|from| from.resolve(now, &config.timezone));
                let query = [("from", from.map(|from| from.to_string())), ("n", Some(count.to_string()))];
                self.client
                    .read(&format!("routines/{name}/next"), &query, |reports| reports.next(&name, from, count as usize))
                    .await?
            }
            // As if it were added at `from`. Times need no agent and no folder, so those are not tested.
            None => {
                let routine = routine::parse(&load::snapshot(routine, None)?)?.routine;
                let zone = routine.schedule.timezone.as_ref().unwrap_or(&config.timezone);
                let from = from.map_or(now, |from| from.resolve(now, zone));
                Timetable::new(&routine, &phases::fresh(&routine, from, zone), zone)
                    .starts_after(from)
                    .take(count as usize)
                    .collect()
            }
        };
        if times.is_empty() && count > 0 {
            warn("it has no due time after that moment");
        }
        self.print(&times, |times| times.iter().map(Timestamp::to_string).collect::<Vec<_>>().join("\n"));
        Ok(())
    }
}
