//! Every act on a run's folder, as a value. The daemon performs it itself, or sends it to a worker, which does the same.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Workspace, check, prove, worktree};
use crate::model::agent::{Chosen, Wanted};
use crate::model::check::Finding;
use crate::model::fan::Items;
use crate::model::fault::{Fault, Result};
use crate::model::metric::{Metric, Score};
use crate::model::proof::{Checkpoint, CommitId, Evidence, Outset, OwnRules, Parting, ProveStep};
use crate::model::routine::Timeouts;
use crate::model::steering::OwnersWork;
use crate::model::step::{CheckReport, CheckStep, Ledger, Stop, WorkEnd, WorkReport, WorkStep};
use crate::model::story::{Blocked, Progress};
use crate::model::worktree::{Purpose, Worktree};
use crate::system::git::{self, Candidate};
use crate::system::os::runtime::blocking;

pub trait Step: Into<AnyStep> + Send {
    type Report;

    fn report(any: AnyReport) -> Result<Self::Report>;
}

macro_rules! steps {
    (|$workspace:ident, $ledger:ident| $($name:ident($($field:ident: $kind:ty),*) -> $report:ty = $body:expr;)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum AnyStep { $($name(Box<$name>)),* }

        #[derive(Serialize)]
        #[serde(untagged)]
        pub enum AnyReport { $($name(Box<$report>)),* }

        impl AnyStep {
            pub async fn perform(self, workspace: &mut Workspace, ledger: &impl Ledger) -> Result<AnyReport> {
                // Boxed, or this future would be as large as the largest step's.
                let report = match self {
                    $(Self::$name(step) => Box::pin(step.perform(workspace, ledger)).await.map(|it| AnyReport::$name(it.into()))),*
                };
                workspace.note_refusals();
                report
            }

            /// What reads its report, when that has come from a worker.
            pub fn reader(&self) -> fn(Value) -> serde_json::Result<AnyReport> {
                match self { $(Self::$name(_) => |report| serde_json::from_value(report).map(AnyReport::$name)),* }
            }
        }

        $(
            #[derive(Serialize, Deserialize)]
            pub struct $name { $(pub $field: $kind),* }

            impl From<$name> for AnyStep {
                fn from(step: $name) -> Self {
                    Self::$name(Box::new(step))
                }
            }

            impl Step for $name {
                type Report = $report;

                fn report(any: AnyReport) -> Result<$report> {
                    if let AnyReport::$name(report) = any { Ok(*report) } else { Err(Fault::failed("another step has answered")) }
                }
            }

            impl $name {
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
    ReadProgress(file: String, blocked: Vec<Blocked>) -> Option<Progress> = Ok(workspace.progress(&file, &blocked).ok());
    Choose(agent: Wanted) -> Chosen = workspace.choose(&agent);
    Work(step: WorkStep) -> WorkReport = Ok(workspace.work(&step, ledger).await);
    Check(step: CheckStep) -> CheckReport = Ok(check::run(workspace, &step, ledger).await);
    List(items: Items) -> Result<Vec<String>, Stop> = workspace.items(&items).await;

    RememberMatches(patterns: Vec<String>) -> Vec<String> = workspace.remember_matches(patterns).await;
    RememberSpecs(specs: Vec<String>) -> () = workspace.remember_specs(specs).await;
    ExcuseAdditions() -> () = workspace.excuse_additions().await;
    CheckProtected() -> Finding = Ok(workspace.check_protected().await);

    PlanWorktree(purpose: Purpose) -> Worktree = worktree::plan(workspace, purpose).await;
    Enter(tree: Worktree) -> bool = worktree::enter(workspace, tree).await;
    MakeWorktree(tree: Worktree) -> bool = worktree::make(workspace, tree).await;
    SetUp(script: String, timeouts: Timeouts, tree: Option<Worktree>) -> WorkEnd =
        workspace.set_up(&script, timeouts, tree.as_ref()).await;

    Begin(tree: Option<Worktree>, rules: Option<OwnRules>, writes: bool) -> Outset =
        workspace.begin(tree, rules, writes).await;
    TakeCheckpoint(tree: Option<Worktree>, pass: u32, parting: Parting) -> Option<Checkpoint> =
        workspace.checkpoint(tree, pass, parting).await;
    Prove(step: ProveStep) -> Result<Evidence, Stop> = prove::run(workspace, &step, ledger).await;
    Accept(work: OwnersWork, rules: Option<OwnRules>) -> bool = workspace.accept(work, rules).await;
    PassOn(accepts: bool) -> () = workspace.pass_on(accepts).await;

    SaveOriginals(tree: Worktree) -> () = blocking(move || git::save_originals(&tree)).await;
    StartTrials(tree: Worktree) -> String = workspace.git().on(tree, git::start).await;
    Sample(metric: Metric, pass: u32) -> Result<Result<Score, String>, Stop> = workspace.sample(&metric, pass).await;
    Guard(metric: Metric, pass: u32) -> Result<Vec<String>, Stop> = workspace.guard(&metric, pass).await;
    FindCandidate(tree: Worktree, best: String) -> Candidate =
        workspace.git().on(tree, move |git, tree| git::candidate(git, tree, &best)).await;
    Restore(tree: Worktree, best: String, contents: String) -> () =
        workspace.git().on(tree, move |git, tree| git::restore(git, tree, &best, &contents)).await;
    Commit(tree: Worktree, contents: String, parent: String, message: String) -> String =
        workspace.git().on(tree, move |git, _| git::record(git, &contents, &parent, &message)).await;

    FindHome() -> Option<PathBuf> = Ok(crate::system::os::places::user_home());
    UpdateClone(url: String) -> Result<PathBuf, Stop> = workspace.update_clone(&url).await;
    Export(tree: Worktree) -> super::remote::Returned = workspace.export(tree).await;
    Peek(tree: Worktree, pass: Option<u32>, options: Vec<String>) -> crate::model::pool::Bytes =
        workspace.peek(tree, pass, options).await;
    Undo(tree: Worktree, to: u32) -> CommitId = workspace.git().on(tree, move |git, tree| git::undo(git, tree, to)).await;
    Import(tree: Worktree, bundle: crate::model::pool::Bytes) -> () = workspace.import(tree, bundle).await;
}
