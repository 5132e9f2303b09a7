//! Every act on a run's folder, as a value. The daemon performs it itself, or sends it to a worker, which does the same.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::model::agent::{Chosen, Wanted};
use crate::model::check::Finding;
use crate::model::fan::Items;
use crate::model::fault::Result;
use crate::model::metric::{Metric, Score};
use crate::model::routine::Timeouts;
use crate::model::step::{CheckReport, CheckStep, Ledger, Stop, WorkEnd, WorkReport, WorkStep};
use crate::model::story::Progress;
use crate::model::worktree::{Purpose, Worktree};
use crate::system::git::{self, Candidate};
use crate::system::os::runtime::blocking;

pub trait Step: Into<AnyStep> + Send {
    type Report: Serialize + DeserializeOwned + Send;

    fn perform(
        self,
        workspace: &mut Workspace,
        ledger: &impl Ledger,
    ) -> impl Future<Output = Result<Self::Report>> + Send;
}

macro_rules! steps {
    (|$workspace:ident, $ledger:ident| $($(#[$when:meta])? $name:ident($($field:ident: $kind:ty),*) -> $report:ty = $body:expr;)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum AnyStep { $($(#[$when])? $name(Box<$name>)),* }

        #[cfg(feature = "temporal")]
        impl AnyStep {
            pub async fn perform(self, workspace: &mut Workspace, ledger: &impl Ledger) -> Result<serde_json::Value> {
                Ok(match self { $(Self::$name(step) => serde_json::json!(Box::pin(step.perform(workspace, ledger)).await?)),* })
            }
        }

        $(
            $(#[$when])?
            #[derive(Serialize, Deserialize)]
            pub struct $name { $(pub $field: $kind),* }

            $(#[$when])?
            impl From<$name> for AnyStep {
                fn from(step: $name) -> Self {
                    Self::$name(Box::new(step))
                }
            }

            $(#[$when])?
            impl Step for $name {
                type Report = $report;

                #[allow(unused_variables, reason = "few steps spend")]
                async fn perform(self, $workspace: &mut Workspace, $ledger: &impl Ledger) -> Result<$report> {
                    let Self { $($field),* } = self;
                    $body
                }
            }
        )*
    };
}

steps! { |workspace, ledger|
    Prepare() -> () = workspace.prepare();
    WriteEvents(json: Option<String>, has_none: bool) -> () = workspace.write_events(json.as_deref(), has_none);
    WriteChildren(json: String) -> () = workspace.write_children(&json);
    ReadPrompt(file: PathBuf, is_masked: bool) -> String = workspace.read(&file, is_masked);
    ReadOwn(file: String) -> Option<String> = Ok(workspace.read_own(&file).ok());
    ReadProgress(file: String) -> Option<Progress> = Ok(workspace.progress(&file).ok());
    Choose(agent: Wanted) -> Chosen = workspace.choose(&agent);
    Work(step: WorkStep) -> WorkReport = Ok(workspace.work(&step, ledger).await);
    Check(step: CheckStep) -> CheckReport = Ok(workspace.check(&step, ledger).await);
    List(items: Items) -> Result<Vec<String>, Stop> = workspace.items(&items).await;

    RememberMatches(patterns: Vec<String>) -> Vec<String> = workspace.remember_matches(patterns).await;
    RememberSpecs(specs: Vec<String>) -> () = workspace.remember_specs(specs).await;
    ExcuseAdditions() -> () = workspace.excuse_additions().await;
    CheckProtected() -> Finding = Ok(workspace.check_protected().await);

    PlanWorktree(purpose: Purpose) -> Worktree = workspace.plan_worktree(purpose).await;
    Enter(tree: Worktree) -> bool = workspace.enter(tree).await;
    MakeWorktree(tree: Worktree) -> bool = workspace.make_worktree(tree).await;
    SetUp(script: String, timeouts: Timeouts) -> WorkEnd = workspace.set_up(&script, timeouts).await;

    SaveOriginals(tree: Worktree) -> () = blocking(move || git::save_originals(&tree)).await;
    StartTrials(tree: Worktree) -> String = workspace.with_git(tree, git::start).await;
    Sample(metric: Metric, pass: u32) -> Result<Result<Score, String>, Stop> = workspace.sample(&metric, pass).await;
    Guard(metric: Metric, pass: u32) -> Result<Vec<String>, Stop> = workspace.guard(&metric, pass).await;
    FindCandidate(tree: Worktree, best: String) -> Candidate =
        workspace.with_git(tree, move |git, tree| git::candidate(git, tree, &best)).await;
    Restore(tree: Worktree, best: String, contents: String) -> () =
        workspace.with_git(tree, move |git, tree| git::restore(git, tree, &best, &contents)).await;
    Commit(tree: Worktree, contents: String, parent: String, message: String) -> String =
        workspace.with_git(tree, move |git, _| git::record(git, &contents, &parent, &message)).await;

    #[cfg(feature = "temporal")]
    FindHome() -> Option<PathBuf> = Ok(crate::system::os::places::user_home());
    #[cfg(feature = "temporal")]
    UpdateClone(url: String) -> Result<PathBuf, Stop> = workspace.update_clone(&url).await;
    #[cfg(feature = "temporal")]
    Export(tree: Worktree) -> super::Returned = workspace.export(tree).await;
    #[cfg(feature = "temporal")]
    Peek(tree: Worktree, options: Vec<String>) -> crate::model::pool::Bytes = workspace.peek(tree, options).await;
    #[cfg(feature = "temporal")]
    Import(tree: Worktree, bundle: crate::model::pool::Bytes) -> () = workspace.import(tree, bundle).await;
}
