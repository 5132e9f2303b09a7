//! Adding routines, from files and from `/loop` lines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;
use crate::daemon::command::{Command, Offer, Receipt};
use crate::daemon::report::{self, Explanation, explain};
use crate::daemon::validate::{Source, validate};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::routine::Snapshot;
use crate::rules::routine::{self, line::Line};
use crate::system::os::clock;
use crate::system::os::places::Places;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddRequest {
    pub routines: Vec<Snapshot>,
    #[serde(default)]
    pub replace: bool,
    /// A run that takes the new revision from its next step.
    #[serde(default)]
    pub into: Option<RunId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddReply {
    #[serde(flatten)]
    pub receipt: Receipt,
    /// In the order of `routines`.
    pub understood: Vec<Explanation>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LineRequest {
    /// As `loopctl loop` takes it, flags and all.
    pub line: String,
    /// Where it works, unless the line has `--dir`: a path from `/` or `~`.
    pub dir: Option<String>,
}

impl LineRequest {
    /// The daemon's own folder means nothing to its caller, so the line's has to be named.
    fn read(&self, places: &Places) -> Result<(Line, Snapshot)> {
        let line = routine::line::parse(std::slice::from_ref(&self.line))?;
        let dir = line.flags.get("--dir").or(self.dir.as_deref()).unwrap_or_default().trim();
        if !dir.starts_with(['/', '~']) {
            return Err(
                Fault::bad_input("the line has no folder to work in").fix("name one from / or ~, such as ~/code/app")
            );
        }
        report::line::snapshot(&line, dir, places).map(|snapshot| (line, snapshot))
    }
}

impl Service {
    /// With the routine that the line makes.
    pub async fn preview_line(&self, request: LineRequest) -> Result<(Explanation, Snapshot)> {
        let preview = self.report(move |reports| {
            let (_, snapshot) = request.read(&reports.places)?;
            report::line::preview(&snapshot, &reports.config, &reports.places).map(|it| (it, snapshot))
        });
        preview.await
    }

    pub async fn add_line(&self, request: LineRequest) -> Result<AddReply> {
        let (line, snapshot) = self.report(move |reports| request.read(&reports.places)).await?;
        if let Some(flag) = ["--dry-run", "--toml", "--help", "--home"].into_iter().find(|flag| line.flags.has(flag)) {
            return Err(
                Fault::bad_input(format!("{flag} is only for the command line, so nothing was added")).fix("remove it")
            );
        }
        self.add(AddRequest { routines: vec![snapshot], replace: line.flags.has("--replace"), into: None }).await
    }

    /// The routines are tested here, against the daemon's own config and its own view of the disk.
    pub async fn add(&self, AddRequest { routines, replace, into }: AddRequest) -> Result<AddReply> {
        let vetted = self.report(|reports| {
            let (config, now) = (&reports.config, clock::now());
            let vet = |snapshot| {
                let parsed = validate(&snapshot, Source::Hand, config, now)?;
                Ok((explain(&parsed, config, &reports.places, now), Offer { snapshot, routine: parsed.routine }))
            };
            routines.into_iter().map(vet).collect::<Result<(Vec<_>, Vec<_>)>>()
        });
        let (mut understood, offers) = vetted.await?;
        let routines: Vec<_> = offers.iter().map(|offer| offer.routine.clone()).collect();
        let receipt = self.command(Command::Add { offers, replace, into }).await?;
        // Afterwards, as one of them may be the routine that another follows.
        let obstacles = self.report(move |reports| {
            Ok(routines.iter().map(|it| reports.obstacles(it).unwrap_or_default()).collect::<Vec<_>>())
        });
        understood.iter_mut().zip(obstacles.await?).for_each(|(understood, more)| understood.warnings.extend(more));
        Ok(AddReply { receipt, understood })
    }
}
