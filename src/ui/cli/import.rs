//! `loopctl import`

use std::process::ExitCode;

use super::Cli;
use crate::model::fault::{Fault, Result};

#[derive(clap::Args)]
pub struct Import {
    words: Vec<String>,
    #[arg(long)]
    to: Option<String>,
}

impl Cli {
    pub(super) fn import(&self, _: &Import) -> Result<ExitCode> {
        Err(Fault::failed("not built yet"))
    }
}
