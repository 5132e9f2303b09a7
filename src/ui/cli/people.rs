//! `loopctl reply`, `approve`, `reject` and `continue`

use std::process::ExitCode;

use reqwest::Method;

use super::{Cli, runs};
use crate::daemon::engine::command::Receipt;
use crate::daemon::ops;
use crate::model::fault::{FaultKind, Result};
use crate::model::id::RunId;
use crate::model::run::{Cause, RunState};
use crate::model::story::{Extension, Word};
use crate::system::git::{self, Git};
use crate::system::os::clock;
use crate::system::store::{self, Store};
use crate::ui::api::TextRequest;

impl Cli {
    /// `loopctl run` owns its run, which so needs no daemon.
    fn is_foreground(&self, id: RunId) -> bool {
        store::read(&self.places.database(), |db| db.run(id)).is_ok_and(|run| run.trigger == Cause::Foreground)
    }

    pub(super) async fn say(&self, id: RunId, word: Word) -> Result<()> {
        let (verb, text) = match word.clone() {
            Word::Reply(text) => ("reply", Some(text)),
            Word::Approve => ("approve", None),
            Word::Reject(text) => ("reject", text),
        };
        let cancels = word == Word::Reject(None);
        match self.client.change::<Receipt>(Method::POST, &format!("runs/{id}/{verb}"), &TextRequest { text }).await {
            Err(down) if down.kind == FaultKind::DaemonDown && self.is_foreground(id) => {
                self.refuse_inside_run()?;
                Store::open(&self.places.database())?.write(move |db| ops::hear(db, id, word, clock::now())).await?;
            }
            receipt => drop(receipt?),
        }
        if cancels {
            self.print(&self.wait_for(id, |run| run.state == RunState::Ended).await?, runs::summary);
            return Ok(());
        }
        self.goes_on(id).await
    }

    async fn goes_on(&self, id: RunId) -> Result<()> {
        self.print(&self.client.run(id).await?.run, |run| match run.state {
            RunState::Ended => runs::summary(run),
            RunState::Waiting if run.trigger != Cause::Foreground => runs::summary(run),
            _ => format!("run {id} of {} goes on; `loopctl logs -f {id}` follows it", run.routine),
        });
        Ok(())
    }

    pub(super) async fn reopen(&self, id: RunId, extension: Extension) -> Result<ExitCode> {
        if let Ok(Some(tree)) = store::read(&self.places.database(), |db| db.worktree(id)) {
            git::refuse_if_moved(&Git::reading(&tree.repository, tree.path.clone()), &tree)?;
        }
        if self.is_foreground(id) {
            return self.run_again(id, extension).await;
        }
        self.client.change::<Receipt>(Method::POST, &format!("runs/{id}/continue"), &extension).await?;
        self.goes_on(id).await.map(|()| ExitCode::SUCCESS)
    }
}
