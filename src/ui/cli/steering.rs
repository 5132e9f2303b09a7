//! `loopctl tell`, `pause RUN`, `resume RUN`, `undo` and `attach`

use std::process::ExitCode;

use super::style::{plain, warn};
use super::{Cli, runs};
use crate::daemon::command::{Command, Receipt};
use crate::daemon::service::{Attachment, Presence, Undone, branches};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::run::{Cause, RunState};
use crate::model::steering::Steer;
use crate::model::story::Extension;
use crate::system::load;
use crate::system::os::runtime::Signals;
use crate::ui::api::{TellRequest, UndoRequest};

impl Cli {
    pub(super) async fn tell_run(&self, id: RunId, text: String, now: bool) -> Result<ExitCode> {
        let (before, request) = (self.client.bare_run(id).await?, TellRequest { text: text.clone(), now });
        if before.state == RunState::Ended {
            branches::refuse_if_moved(&self.places, id)?;
        }
        self.command_anyhow(&format!("runs/{id}/tell"), &request, Command::Steer(id, Steer::Tell { text, now }))
            .await?;
        if before.state == RunState::Ended && before.trigger == Cause::Foreground {
            return self.reopen(id, Extension::default()).await;
        }
        let how = match (before.state, before.items) {
            (RunState::Ended, _) => "it is reopened".to_owned(),
            (RunState::Waiting, _) => format!("it still waits: {}", plain(before.reason.unwrap_or_default())),
            (RunState::Running, _) if now => "the pass at work is cut short".to_owned(),
            (_, Some(_)) => "so have its children that have not ended".to_owned(),
            _ => "its next pass gets it, if the one at work cannot".to_owned(),
        };
        self.print(&self.client.bare_run(id).await?, |run| format!("run {id} of {} has your word; {how}", run.routine));
        Ok(ExitCode::SUCCESS)
    }

    pub(super) async fn hold(&self, id: RunId) -> Result<()> {
        self.command_anyhow(&format!("runs/{id}/pause"), &(), Command::Steer(id, Steer::Pause)).await?;
        let is_held = |run: &crate::model::run::Run| {
            matches!(run.state, RunState::Waiting | RunState::Ended) || self.client.was_down()
        };
        self.print(&self.wait_for(id, is_held).await?, |run| match run.state {
            RunState::Ended => runs::summary(run),
            _ => format!("run {id} of {} is held; `loopctl resume {id}` lets it go on", run.routine),
        });
        Ok(())
    }

    pub(super) async fn let_go(&self, id: RunId) -> Result<()> {
        self.post_or::<Receipt>(&format!("runs/{id}/resume"), &(), true, async |here| here.let_go(id).await).await?;
        self.goes_on(id).await
    }

    pub(super) async fn undo(&self, id: RunId, to: Option<u32>) -> Result<()> {
        let undone: Undone = self
            .post_or(&format!("runs/{id}/undo"), &UndoRequest { to }, true, async |here| here.undo(id, to).await)
            .await?;
        self.print(&undone, |it| plain(&it.text));
        undone.warnings.iter().for_each(|warning| warn(warning));
        Ok(())
    }

    pub(super) async fn attach(&self, id: RunId, only_prints: bool) -> Result<ExitCode> {
        let it: Attachment =
            self.post_or(&format!("runs/{id}/attach"), &(), true, async |here| here.attach(id).await).await?;
        it.notes.iter().for_each(|note| warn(note));
        let stays_held =
            format!("run {id} is held; `loopctl resume {id}` takes in what you have changed, and lets it go");
        if only_prints || self.json {
            it.env_files.iter().for_each(|file| {
                warn(&format!("the run's keys are in {}; export those that it needs", file.display()))
            });
            warn(&stays_held);
            self.print(&it, |it| plain(&it.command));
            return Ok(ExitCode::SUCCESS);
        }
        let presence = Presence::take(&self.places, id)?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &it.command]);
        for file in &it.env_files {
            shell.envs(load::env_file(file).map_err(|fault| fault.fix(&stays_held))?);
        }
        // Ctrl-C is for the agent.
        let _signals = Signals::listen()?;
        let status = shell
            .status()
            .await
            .map_err(|error| Fault::failed(format!("cannot start a shell: {error}")).fix(&stays_held))?;
        drop(presence);
        if it.was_held {
            warn(&stays_held)
        } else {
            self.let_go(id).await?
        }
        Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
