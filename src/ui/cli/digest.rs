//! `loopctl digest`

use super::Cli;
use super::style::{BOLD, clip, paint};
use crate::daemon::report::Digest;
use crate::model::fault::Result;

impl Cli {
    pub(super) async fn digest(&self, since: Option<String>) -> Result<()> {
        let parsed = since.as_deref().map(str::parse).transpose()?;
        let digest: Digest = self.client.read("digest", &[("since", since)], |reports| reports.digest(parsed)).await?;
        self.print(&digest, |it| {
            it.lines(|heading| paint(BOLD, heading)).iter().map(|line| clip(line)).collect::<Vec<_>>().join("\n")
        });
        Ok(())
    }
}
