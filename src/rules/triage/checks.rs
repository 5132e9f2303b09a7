//! Which of a commit's check runs count.

use std::collections::{BTreeMap, HashSet};

use super::github::{App, CheckRun, WorkflowRun};

const TIME_OUT: &str = "exceeded the maximum execution time";

/// Only then does it matter which workflow each belongs to.
pub fn has_namesakes(checks: &[CheckRun]) -> bool {
    checks.iter().map(|check| &check.name).collect::<HashSet<_>>().len() < checks.len()
}

/// Each new trigger on a commit leaves the old runs in the list. The latest of each name, workflow and event counts.
pub fn latest(mut checks: Vec<CheckRun>, runs: &[WorkflowRun]) -> Vec<CheckRun> {
    // One that has not started is the newest.
    checks.sort_by_key(|check| (check.started_at.is_none(), check.started_at.clone(), check.id));
    let key = |check: &CheckRun| {
        let suite = check.check_suite.as_ref().map(|suite| suite.id);
        let run = runs.iter().find(|run| Some(run.check_suite_id) == suite);
        let app = check.app.as_ref().map(|app| app.slug.clone());
        (check.name.clone(), app, run.map(|run| (run.workflow_id, run.event.clone())))
    };
    checks.into_iter().map(|check| (key(&check), check)).collect::<BTreeMap<_, _>>().into_values().collect()
}

pub fn latest_runs(mut runs: Vec<WorkflowRun>) -> Vec<WorkflowRun> {
    runs.sort_by_key(|run| run.id);
    let keyed = runs.into_iter().map(|run| ((run.workflow_id, run.event.clone()), run));
    keyed.collect::<BTreeMap<_, _>>().into_values().collect()
}

/// The run itself is one more check while it may yet get jobs, or if it has had none.
pub fn of_workflow(run: WorkflowRun, mut jobs: Vec<CheckRun>) -> Vec<CheckRun> {
    if jobs.is_empty() || run.status != "completed" {
        let WorkflowRun { id, name, status, conclusion, html_url, .. } = run;
        let (name, app) = (name.unwrap_or_default(), Some(App { slug: "workflow".to_owned() }));
        jobs.push(CheckRun { id, name, status, conclusion, html_url, app, ..CheckRun::default() });
    }
    jobs
}

/// A job that passes its `timeout-minutes` is `cancelled`, and only these words tell it from one that was.
pub fn tells_of_time_out(text: &str) -> bool {
    text.contains(TIME_OUT)
}

/// Those that were cancelled, once nothing else can wake the agent: a failure often cancels the jobs beside it.
pub fn cancelled(checks: &[CheckRun]) -> Vec<String> {
    let is_alone = checks.iter().all(|check| check.status == "completed" && !check.has_failed());
    checks.iter().filter(|check| is_alone && check.is_cancelled()).map(|check| check.name.clone()).collect()
}
