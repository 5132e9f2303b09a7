//! A commit's checks, by whichever way the token may read them.

use super::{Client, Snag};
use crate::model::period::Period;
use crate::rules::triage::checks;
use crate::rules::triage::github::{Annotation, CheckRun, WorkflowRun};
use crate::system::os::clock;

/// A refusal is no conditional request, and so is not asked for at each poll.
const ASK_AGAIN: Period = Period::hours(1);

impl Client {
    /// A fine-grained token cannot be given the Checks API. It sees the jobs of GitHub Actions, and no other app's.
    pub(super) async fn checks(&mut self, repo: &str, commit: &str) -> Result<Vec<CheckRun>, Snag> {
        let now = clock::now();
        if self.checks_refused_at.is_none_or(|at| ASK_AGAIN.after(at) <= now) {
            match self.list(&format!("{repo}/commits/{commit}/check-runs?"), Some("check_runs")).await {
                Err(snag) if snag.is(403) => self.checks_refused_at = Some(now),
                all => {
                    self.checks_refused_at = None;
                    let latest = self.latest(repo, commit, all?).await?;
                    return self.with_time_outs(repo, latest).await;
                }
            }
        }
        let mut all = Vec::new();
        for run in checks::latest_runs(self.workflow_runs(repo, commit).await?) {
            let jobs = self.list(&format!("{repo}/actions/runs/{}/jobs?filter=latest&", run.id), Some("jobs")).await?;
            all.extend(checks::of_workflow(run, jobs));
        }
        self.with_time_outs(repo, all).await
    }

    async fn workflow_runs(&mut self, repo: &str, commit: &str) -> Result<Vec<WorkflowRun>, Snag> {
        self.list(&format!("{repo}/actions/runs?head_sha={commit}&"), Some("workflow_runs")).await
    }

    async fn latest(&mut self, repo: &str, commit: &str, all: Vec<CheckRun>) -> Result<Vec<CheckRun>, Snag> {
        if !checks::has_namesakes(&all) {
            return Ok(all);
        }
        match self.workflow_runs(repo, commit).await {
            // They may be of two workflows, and the one that passes must not hide the other.
            Err(snag) if snag.is(403) => Ok(all),
            Err(snag) if snag.is(404) => Ok(checks::latest(all, &[])),
            runs => Ok(checks::latest(all, &runs?)),
        }
    }

    async fn with_time_outs(&mut self, repo: &str, mut all: Vec<CheckRun>) -> Result<Vec<CheckRun>, Snag> {
        for check in all.iter_mut().filter(|check| check.is_cancelled()) {
            let Some(job) = check.job() else { continue };
            let has_timed_out = match self.time_outs.get(&job) {
                Some(known) => *known,
                None => checks::tells_of_time_out(&self.last_words(repo, job).await?),
            };
            self.time_outs.insert(job, has_timed_out);
            if has_timed_out {
                check.conclusion = Some("timed_out".to_owned());
            }
        }
        Ok(all)
    }

    async fn last_words(&mut self, repo: &str, job: u64) -> Result<String, Snag> {
        let said = match self.checks_refused_at {
            Some(_) => self.end_of(&format!("{repo}/actions/jobs/{job}/logs")).await,
            None => (self.list(&format!("{repo}/check-runs/{job}/annotations?"), None).await)
                .map(|all: Vec<Annotation>| all.into_iter().filter_map(|it| it.message).collect()),
        };
        said.or_else(|snag| if let Snag::Refused(..) = snag { Ok(String::new()) } else { Err(snag) })
    }
}
