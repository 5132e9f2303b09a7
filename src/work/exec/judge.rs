//! The `judge` check: a second, read-only agent looks, and says whether the goal is met.

use super::check::Checker;
use crate::model::agent::{Access, AgentChoice};
use crate::model::check::{Finding, Proof, Verdict};
use crate::model::fault::Result;
use crate::model::step::{AgentTask, Ledger, Role, Stop, WorkEnd, WorkReport};
use crate::model::story::Ruling;
use crate::model::text::{one_line, quoted};
use crate::rules::policy::{prompt, tags};

pub(super) async fn ask(
    checker: &mut Checker<'_, impl Ledger>,
    goal: &str,
    agent: Option<&AgentChoice>,
) -> Result<Finding, Stop> {
    let Checker { workspace, step, ledger, .. } = checker;
    let unanswered = |verdict, why: &str| Ok(Finding::new(verdict, format!("the judge of {} {why}", quoted(goal))));
    let Ok(profile) = &workspace.profile(&step.agent.or(agent)) else {
        return unanswered(Verdict::Broken, "is an agent that config.toml no longer has");
    };
    match ledger.admit().await {
        Ok(None) => {}
        Ok(Some(gauge)) => return unanswered(Verdict::NoAnswer, &format!("was not asked, with {gauge}")),
        Err(fault) => return unanswered(Verdict::NoAnswer, &format!("was not asked: {fault}")),
    }
    let prompt =
        prompt::for_judge(goal, &step.reply, workspace.site.child_of.as_ref().map(|(_, item)| &**item), &step.words);
    let task = AgentTask {
        profile: profile.clone(),
        access: Access::Read,
        prompt,
        resume: None,
        is_kept: false,
        listens_after: None,
    };
    let report = workspace.agent(&task, Role::Judge, step.pass, step.timeouts, *ledger).await;
    let WorkReport { end, reply, unbooked, denied, .. } =
        report.unwrap_or_else(|fault| WorkReport::new(WorkEnd::Failed(fault.to_string())));
    checker.unbooked.extend(unbooked);
    checker.denied = denied.or(checker.denied.take());

    let ruling = tags::ruling(&reply);
    let word = match (end, ruling) {
        (WorkEnd::Stopped(stop), _) => return Err(stop),
        (WorkEnd::Failed(why), _) => return unanswered(Verdict::Broken, &format!("failed: {why}")),
        (WorkEnd::Troubled(trouble), _) => {
            let finding = unanswered(Verdict::Broken, &format!("failed: {trouble}"));
            checker.trouble = Some((workspace.route(profile).account, trouble));
            return finding;
        }
        (WorkEnd::TimedOut(why), _) => return unanswered(Verdict::NoAnswer, &format!("timed out: {why}")),
        (WorkEnd::OverBudget(refusal), None) => {
            return unanswered(Verdict::NoAnswer, &format!("was stopped, with {refusal}"));
        }
        (_, None) => {
            return unanswered(
                Verdict::NoAnswer,
                &format!("gave no verdict that can be read: {}", one_line(&reply, 120)),
            );
        }
        (_, Some(Ruling::Yes)) => "says yes",
        (_, Some(Ruling::No)) => "says no",
        (_, Some(Ruling::Impossible)) => "finds it impossible",
    };
    let output = tags::without_tags(&reply);
    let summary = format!("the judge of {} {word}: {}", quoted(goal), one_line(&output, 200));
    Ok(Finding {
        output: output[..output.floor_char_boundary(16 * 1024)].to_owned(),
        is_impossible: ruling == Some(Ruling::Impossible),
        ..Finding::of(ruling == Some(Ruling::Yes), Proof::Reviewed, summary.trim_end_matches([':', ' ']).to_owned())
    })
}
