//! `loopctl reply`, `approve`, `reject` and `continue`

use std::process::ExitCode;

use reqwest::Method;

use super::{Cli, runs};
use crate::daemon::command::{Command, Receipt};
use crate::daemon::service::{Foreground, branches};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::run::{Cause, RunState};
use crate::model::story::{Extension, Word};
use crate::ui::api::TextRequest;

impl Cli {
    pub(super) async fn say(&self, id: RunId, word: Word) -> Result<()> {
        let (verb, text) = match word.clone() {
            Word::Reply(text) => ("reply", Some(text)),
            Word::Approve => ("approve", None),
            Word::Reject(text) => ("reject", text),
        };
        let cancels = word == Word::Reject(None);
        self.command_anyhow(&format!("runs/{id}/{verb}"), &TextRequest { text, item: None }, Command::Say(id, word))
            .await?;
        if cancels {
            self.print(&self.wait_for(id, |run| run.state == RunState::Ended).await?, runs::summary);
            return Ok(());
        }
        self.goes_on(id).await
    }

    pub(super) async fn goes_on(&self, id: RunId) -> Result<()> {
        self.print(&self.client.bare_run(id).await?, |run| match run.state {
            RunState::Ended => runs::summary(run),
            RunState::Waiting if run.trigger != Cause::Foreground => runs::summary(run),
            _ => format!("run {id} of {} goes on; `loopctl logs -f {id}` follows it", run.routine),
        });
        Ok(())
    }

    pub(super) async fn reopen(&self, id: RunId, extension: Extension) -> Result<ExitCode> {
        branches::refuse_if_moved(&self.places, id)?;
        if let Some(foreground) = Foreground::again(&self.places, id, extension)? {
            return self.run_here(foreground).await;
        }
        self.client.change::<Receipt>(Method::POST, &format!("runs/{id}/continue"), &extension).await?;
        self.goes_on(id).await.map(|()| ExitCode::SUCCESS)
    }
}
