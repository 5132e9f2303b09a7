//! Every act on a run's folder, as a value. The daemon performs it itself, or sends it to a worker, which does the same.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Bench;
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

    fn perform(self, bench: &mut Bench, ledger: &impl Ledger) -> impl Future<Output = Result<Self::Report>> + Send;
}

macro_rules! steps {
    (|$bench:ident, $ledger:ident| $($(#[$when:meta])? $name:ident($($field:ident: $kind:ty),*) -> $report:ty = $body:expr;)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum AnyStep { $($(#[$when])? $name(Box<$name>)),* }

        #[cfg(feature = "temporal")]
        impl AnyStep {
            pub async fn perform(self, bench: &mut Bench, ledger: &impl Ledger) -> Result<serde_json::Value> {
                Ok(match self { $(Self::$name(step) => serde_json::json!(Box::pin(step.perform(bench, ledger)).await?)),* })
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
                async fn perform(self, $bench: &mut Bench, $ledger: &impl Ledger) -> Result<$report> {
                    let Self { $($field),* } = self;
                    $body
                }
            }
        )*
    };
}

steps! { |bench, ledger|
    Prepare() -> () = bench.prepare();
    WriteEvents(json: Option<String>, has_none: bool) -> () = bench.write_events(json.as_deref(), has_none);
    WriteChildren(json: String) -> () = bench.write_children(&json);
    ReadPrompt(file: PathBuf, is_masked: bool) -> String = bench.read(&file, is_masked);
    ReadOwn(file: String) -> Option<String> = Ok(bench.read_own(&file).ok());
    ReadProgress(file: String) -> Option<Progress> = Ok(bench.progress(&file).ok());
    Choose(agent: Wanted) -> Chosen = bench.choose(&agent);
    Work(step: WorkStep) -> WorkReport = Ok(bench.work(&step, ledger).await);
    Check(step: CheckStep) -> CheckReport = Ok(bench.check(&step, ledger).await);
    List(items: Items) -> Result<Vec<String>, Stop> = bench.items(&items).await;

    RememberMatches(patterns: Vec<String>) -> Vec<String> = bench.remember_matches(patterns).await;
    RememberSpecs(specs: Vec<String>) -> () = bench.remember_specs(specs).await;
    ExcuseAdditions() -> () = bench.excuse_additions().await;
    CheckProtected() -> Finding = Ok(bench.check_protected().await);

    PlanWorktree(purpose: Purpose) -> Worktree = bench.plan_worktree(purpose).await;
    Enter(tree: Worktree) -> bool = bench.enter(tree).await;
    MakeWorktree(tree: Worktree) -> bool = bench.make_worktree(tree).await;
    SetUp(script: String, timeouts: Timeouts) -> WorkEnd = bench.set_up(&script, timeouts).await;

    SaveOriginals(tree: Worktree) -> () = blocking(move || git::save_originals(&tree)).await;
    StartTrials(tree: Worktree) -> String = bench.with_git(tree, git::start).await;
    Sample(metric: Metric, pass: u32) -> Result<Result<Score, String>, Stop> = bench.sample(&metric, pass).await;
    Guard(metric: Metric, pass: u32) -> Result<Vec<String>, Stop> = bench.guard(&metric, pass).await;
    FindCandidate(tree: Worktree, best: String) -> Candidate =
        bench.with_git(tree, move |git, tree| git::candidate(git, tree, &best)).await;
    Restore(tree: Worktree, best: String, contents: String) -> () =
        bench.with_git(tree, move |git, tree| git::restore(git, tree, &best, &contents)).await;
    Commit(tree: Worktree, contents: String, parent: String, message: String) -> String =
        bench.with_git(tree, move |git, _| git::record(git, &contents, &parent, &message)).await;

    #[cfg(feature = "temporal")]
    FindHome() -> Option<PathBuf> = Ok(crate::system::os::places::user_home());
    #[cfg(feature = "temporal")]
    UpdateClone(url: String) -> Result<PathBuf, Stop> = bench.update_clone(&url).await;
    #[cfg(feature = "temporal")]
    Export(tree: Worktree) -> super::Returned = bench.export(tree).await;
    #[cfg(feature = "temporal")]
    Peek(tree: Worktree, options: Vec<String>) -> crate::model::pool::Bytes = bench.peek(tree, options).await;
    #[cfg(feature = "temporal")]
    Import(tree: Worktree, bundle: crate::model::pool::Bytes) -> () = bench.import(tree, bundle).await;
}
