//! A pass of a `shell` routine, and a worktree's `setup`.

use super::Workspace;
use crate::model::fault::Result;
use crate::model::routine::Timeouts;
use crate::model::step::{Role, WorkEnd, WorkReport, WorkStep};
use crate::model::worktree::Worktree;

impl Workspace {
    pub async fn set_up(&mut self, script: &str, timeouts: Timeouts, tree: Option<&Worktree>) -> Result<WorkEnd> {
        self.watch(tree, true).await;
        let ran = self.shell(script, Role::Setup, 0, Timeouts { idle: None, ..timeouts }).await?;
        self.unwatch(tree).await;
        Ok(ran.ended.as_work("`setup`", &ran.complaint))
    }

    pub(super) async fn script(&mut self, script: &str, step: &WorkStep) -> Result<WorkReport> {
        let ran = self.shell(script, Role::Work, step.pass, step.timeouts).await?;
        let end = ran.ended.as_work("the script", &ran.complaint);
        Ok(WorkReport { reply: ran.output, remarks: ran.ended.remarks(), ..WorkReport::new(end) })
    }
}
