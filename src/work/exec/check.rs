//! Evaluating `when` and `until`.

use std::time::SystemTime;

use super::process::{Cut, Ran};
use super::{AccountKey, Call, Denied, ProviderError, Workspace, glob, http, judge, reports};
use crate::model::check::{Check, Finding, Proof, Verdict};
use crate::model::excerpt::Excerpt;
use crate::model::period::Period;
use crate::model::proof::{Answer, Answers};
use crate::model::routine::Timeouts;
use crate::model::step::{CheckReport, CheckStep, Ledger, Role, Stop};
use crate::model::text::quoted;
use crate::rules::policy::tags;
use crate::system::os::keeper::Exit;
use crate::system::os::runtime::blocking;
use crate::system::os::stop::stopped;

const COMMAND_TIMEOUT: Period = Period::minutes(10);
const HTTP_TIMEOUT: Period = Period::seconds(30);
const NOT_FOUND_FIX: &str =
    "; install it or correct the command, then add the routine again from a shell where it works";

/// One evaluation, with what its judges leave to report.
pub(super) struct Checker<'a, L> {
    pub workspace: &'a mut Workspace,
    pub step: &'a CheckStep,
    pub ledger: &'a L,
    /// What a judge spent and the ledger could not take.
    pub unbooked: Vec<Call>,
    pub trouble: Option<(AccountKey, ProviderError)>,
    pub denied: Option<Denied>,
}

pub(super) async fn run(workspace: &mut Workspace, step: &CheckStep, ledger: &impl Ledger) -> CheckReport {
    let secrets = workspace.environment.secrets.clone();
    workspace.note(&secrets.mask(&format!("{}: {}?", step.label, step.check)));
    workspace.watch(step.tree.as_ref(), step.pass == 0).await;
    let mut checker = Checker { workspace, step, ledger, unbooked: Vec::new(), trouble: None, denied: None };
    let mut finding = checker.evaluate(&step.check).await;
    let Checker { unbooked, trouble, denied, .. } = checker;
    workspace.unwatch(step.tree.as_ref()).await;
    if let Ok(finding) = &mut finding {
        finding.summary = secrets.mask(&finding.summary);
        workspace.note(&secrets.mask(&format!("{}: {}", step.label, finding.headline())));
    }
    CheckReport { finding, unbooked, trouble, denied }
}

impl<L: Ledger> Checker<'_, L> {
    async fn evaluate(&mut self, check: &Check) -> Result<Finding, Stop> {
        let step = self.step;
        match check {
            Check::Shell { shell, timeout } => Ok(match self.command(shell, *timeout, step.pass).await? {
                Ok(ran) => {
                    let holds = ran.ended.exit == Exit::Code(0);
                    let summary = format!("{} {}", quoted(shell), ran.ended.describe(&ran.complaint));
                    let answers = [(shell.clone(), Answer { holds, tests: ran.tests, is_decisive: true })].into();
                    Finding { output: ran.output, answers, ..Finding::of(holds, Proof::Verified, summary) }
                }
                Err(finding) => finding,
            }),
            Check::Changed { changed, timeout } => Ok(match self.command(changed, *timeout, step.pass).await? {
                Ok(Ran { output, complaint, digest, ended, .. }) => {
                    let holds = step.baseline.get(changed) != Some(&digest);
                    let summary =
                        format!("the output of {} is {}", quoted(changed), if holds { "new" } else { "unchanged" });
                    // Not an error, as `grep` shows. But a command that always fails must not pass for a quiet one.
                    let summary = match ended.exit {
                        Exit::Code(0) => summary,
                        _ => format!("{summary}, and it {}", ended.describe(&complaint)),
                    };
                    Finding {
                        output,
                        digests: [(changed.clone(), digest)].into(),
                        ..Finding::of(holds, Proof::Verified, summary)
                    }
                }
                Err(finding) => finding,
            }),
            Check::File { file } => self.in_process(glob::check(self.workspace.site.dir.clone(), file.clone())).await,
            Check::Http { http, status, contains, timeout } => {
                let secrets = self.workspace.environment.secrets.clone();
                self.in_process(http::check(
                    http,
                    *status,
                    contains.as_deref(),
                    timeout.unwrap_or(HTTP_TIMEOUT),
                    secrets,
                ))
                .await
            }
            Check::Tasks { tasks } => Ok(self.workspace.tasks(tasks, &step.blocked)),
            Check::Promise { promise } => {
                let holds = tags::promises(&step.reply, promise);
                let summary =
                    format!("the agent {} {}", if holds { "promised" } else { "did not promise" }, quoted(promise));
                let is_near = !holds && step.reply.contains("<promise>");
                let hint = if is_near { " in just those words, as a plain statement outside code" } else { "" };
                Ok(Finding::of(holds, Proof::Claimed, summary + hint))
            }
            Check::Judge { judge, agent } => judge::ask(self, judge, agent.as_ref()).await,
            Check::Not { not } => {
                let mut finding = Box::pin(self.evaluate(not)).await?;
                finding.verdict = match finding.verdict {
                    Verdict::Yes(proof) => Verdict::No(proof),
                    Verdict::No(proof) => Verdict::Yes(proof),
                    undecided => undecided,
                };
                Ok(Finding { is_impossible: false, ..finding })
            }
            Check::All { all } => self.several(all, false).await,
            Check::Any { any } => self.several(any, true).await,
        }
    }

    async fn in_process(&mut self, check: impl Future<Output = Finding>) -> Result<Finding, Stop> {
        tokio::select! {
            finding = check => Ok(Finding { output: self.workspace.environment.secrets.mask(&finding.output), ..finding }),
            stop = stopped(&mut self.workspace.stop) => Err(stop),
        }
    }

    /// Goes from left to right until a part answers `decisive`, as `&&` and `||` do, but with the free parts first.
    async fn several(&mut self, parts: &[Check], decisive: bool) -> Result<Finding, Stop> {
        let mut findings: Vec<Finding> = Vec::new();
        let decides = |finding: &Finding| matches!(finding.verdict, Verdict::Yes(_)) == decisive;
        let (free, paid): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_free());
        for part in free.into_iter().chain(paid) {
            // A `changed` is looked at even so, or the same change would wake the routine twice.
            if findings.iter().any(decides) && !(decisive && part.watches_change()) {
                continue;
            }
            let finding = Box::pin(self.evaluate(part)).await?;
            if matches!(finding.verdict, Verdict::Broken | Verdict::NoAnswer) {
                return Ok(finding);
            }
            findings.push(finding);
        }
        let digests = findings.iter().flat_map(|finding| finding.digests.clone()).collect();
        let decided = findings.iter().any(decides);
        let mut answers = Answers::new();
        for (finding, (command, answer)) in
            findings.iter().flat_map(|it| it.answers.iter().map(move |answer| (it, answer)))
        {
            answers.insert(
                command.clone(),
                Answer { is_decisive: answer.is_decisive && decides(finding) == decided, ..*answer },
            );
        }
        findings.retain(|finding| decides(finding) == decided);
        let proof = findings.iter().filter_map(|finding| finding.verdict.proof()).max().unwrap_or(Proof::Claimed);
        let joined = |part: fn(&Finding) -> &str, between| {
            findings.iter().map(part).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(between)
        };
        let summary = joined(|finding| &finding.summary, ", and ");
        let mut output = Excerpt::for_prompt();
        output.push(joined(|finding| &finding.output, "\n").as_bytes());
        let is_impossible = findings.iter().all(|finding| finding.is_impossible);
        Ok(Finding {
            output: output.into_text(),
            digests,
            is_impossible,
            answers,
            ..Finding::of(decided == decisive, proof, summary)
        })
    }

    /// Runs a check's command. The inner error is the finding for one that gave no answer.
    async fn command(
        &mut self,
        command: &str,
        timeout: Option<Period>,
        pass: u32,
    ) -> Result<Result<Ran, Finding>, Stop> {
        let timeouts = Timeouts { total: timeout.unwrap_or(COMMAND_TIMEOUT), idle: None };
        let began = SystemTime::now();
        let ran = match self.workspace.shell(command, Role::Check, pass, timeouts).await {
            Ok(ran) => ran,
            Err(fault) => return Ok(Err(Finding::new(Verdict::Broken, fault.to_string()))),
        };
        // `python -m` has no exit code for this. After a pass it may be the agent's doing, and so the agent's to mend.
        let lacks_runner = pass == 0 && ran.output.trim_end().ends_with("No module named pytest");
        let is_missing = ran.ended.exit == Exit::Code(127) || (ran.ended.exit == Exit::Code(1) && lacks_runner);
        let verdict = match (ran.ended.cut, &ran.ended.exit) {
            (Some(Cut::Stop(stop)), _) => return Err(stop),
            (Some(_), _) => Verdict::NoAnswer,
            _ if is_missing => Verdict::Broken,
            (None, Exit::Code(126) | Exit::NeverStarted(_) | Exit::Unknown) => Verdict::Broken,
            (None, Exit::Code(_) | Exit::Signal(_)) => {
                let (dir, command) = (self.workspace.site.dir.clone(), command.to_owned());
                let tests = match ran.tests {
                    None if reports::may_exist(&command) => {
                        blocking(move || Ok(reports::count(&dir, &command, began))).await.ok().flatten()
                    }
                    printed => printed,
                };
                return Ok(Ok(Ran { tests, ..ran }));
            }
        };
        let fix = if is_missing { NOT_FOUND_FIX } else { "" };
        let summary = format!("{} {}{fix}", quoted(command), ran.ended.describe(&ran.complaint));
        Ok(Err(Finding { output: ran.output, ..Finding::new(verdict, summary) }))
    }
}
