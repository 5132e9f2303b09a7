//! `loopctl install-skill`

use std::process::ExitCode;

use super::Cli;
use crate::model::fault::{Fault, Result};

impl Cli {
    pub(super) fn install_skill(&self, _: bool) -> Result<ExitCode> {
        Err(Fault::failed("not built yet"))
    }
}
