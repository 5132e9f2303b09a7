//! Where a run's steps are performed: here, or on a worker.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Job;
use super::account::Account;
use super::driver::{Driver, Leave};
use super::remote::Away;
use crate::model::fault::{Fault, Result};
use crate::model::step::{Role, Site};
use crate::rules::policy::RunProgress;
use crate::system::os::lock::Lock;
use crate::work::exec::Workspace;
use crate::work::exec::steps::Step;

pub enum Place {
    Here(Box<Workspace>),
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    Away(Box<Away>),
}

/// Names a step that does the work or may spend, and so must not be made twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub pass: u32,
    pub role: Role,
    /// Tells it from others of the same pass and role.
    pub label: String,
    pub may_spend: bool,
}

pub fn site(job: &Job, progress: &RunProgress) -> Site {
    let routine = &job.routine;
    Site {
        routine: routine.name.clone(),
        run: job.id,
        dir: routine.dir.clone(),
        path: routine.path.clone(),
        env_file: routine.env_file.clone(),
        env: routine.env.clone(),
        secret_variables: job.config.secret_variables(routine),
        child_of: progress.fan.child_of.clone(),
        sandbox: routine.sandbox.clone(),
        prices: job.config.prices.clone(),
    }
}

macro_rules! either {
    ($place:expr, $it:ident => $act:expr) => {
        match $place {
            Place::Here($it) => $act,
            Place::Away($it) => $act,
        }
    };
}

impl Place {
    /// For the steps of what cannot go with `pool`.
    pub fn here(&mut self) -> Result<&mut Workspace> {
        if let Self::Here(workspace) = self {
            Ok(workspace)
        } else {
            Err(Fault::failed("a worker cannot do this step"))
        }
    }

    pub fn note(&mut self, text: &str) {
        either!(self, it => it.note(text));
    }

    pub fn transcript_tail(&self, bytes: u64) -> String {
        either!(self, it => it.transcript_tail(bytes))
    }

    pub fn dir(&self) -> &Path {
        either!(self, it => it.dir())
    }

    pub fn notes(&self) -> &Path {
        either!(self, it => it.notes())
    }

    pub fn hold_turn(&mut self, turn: Option<Lock>) {
        either!(self, it => it.hold_turn(turn));
    }

    /// Gives up its seat on a worker.
    pub async fn rise(&mut self) {
        if let Self::Away(away) = self {
            away.rise().await;
        }
    }

    pub fn close(self, last_words: &str) -> Vec<Lock> {
        either!(self, it => it.close(last_words))
    }
}

impl Driver<'_> {
    pub async fn step<S: Step>(&mut self, step: S) -> Result<S::Report, Leave> {
        self.perform(step, None).await
    }

    pub async fn perform<S: Step>(&mut self, step: S, charge: Option<Charge>) -> Result<S::Report, Leave> {
        let (job, pass) = (self.job, charge.as_ref().map_or(self.progress.passes.started, |charge| charge.pass));
        // Boxed, as each caller's future would otherwise hold a copy, and a fan-out's would fill a thread's stack.
        match &mut self.place {
            Place::Here(workspace) => Ok(Box::pin(step.perform(workspace, &Account { job, pass })).await?),
            Place::Away(away) => Ok(read(Box::pin(away.perform(step.into(), charge)).await?)?),
        }
    }
}

pub fn read<T: serde::de::DeserializeOwned>(report: serde_json::Value) -> Result<T> {
    serde_json::from_value(report).map_err(|error| Fault::failed(format!("a worker's report cannot be read: {error}")))
}
