//! A pass of an agent, under its meter.

use futures_util::future::OptionFuture;

use super::follow::{Follower, Meter};
use super::launch::Plan;
use super::live_words::LiveWords;
use super::record::Record;
use super::{Workspace, prompts};
use crate::model::agent::AgentKind;
use crate::model::fault::Result;
use crate::model::limit::Refusal;
use crate::model::routine::Timeouts;
use crate::model::step::{AgentTask, Ledger, Role, WorkEnd, WorkReport};
use crate::model::text::one_line;
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::rules::complaint::complaint;
use crate::system::os::keeper::Exit;
use crate::work::agent::{Summary, allow};
use crate::work::meter::{Account, Proxy, QuotaWatch};

impl Workspace {
    /// A conversation that cannot be taken up gives way to a new one.
    pub(super) async fn agent(
        &mut self,
        task: &AgentTask,
        role: Role,
        pass: u32,
        timeouts: Timeouts,
        ledger: &impl Ledger,
    ) -> Result<WorkReport> {
        let (first, has_spent) = self.attempt(task, role, pass, timeouts, ledger).await?;
        let is_at_fault = match &first.end {
            WorkEnd::Failed(_) => true,
            // No later run would have more room for it.
            WorkEnd::OverBudget(Refusal::NoRoom(gauge, _)) => gauge.spent.count() == 0,
            end => end.is(ProviderErrorKind::Overflow),
        };
        if task.resume.is_none() || has_spent || !is_at_fault || !first.unbooked.is_empty() {
            return Ok(first);
        }
        self.transcript.note("the earlier conversation could not be taken up, so this is a new one");
        let (second, _) =
            self.attempt(&AgentTask { resume: None, ..task.clone() }, role, pass, timeouts, ledger).await?;
        Ok(WorkReport { session: second.session.or(first.session), ..second })
    }

    /// One process, and whether it spent anything.
    async fn attempt(
        &mut self,
        task: &AgentTask,
        role: Role,
        pass: u32,
        timeouts: Timeouts,
        ledger: &impl Ledger,
    ) -> Result<(WorkReport, bool)> {
        let Plan { launch, needs, mut decoder, proxy, provider, login, is_on_plan, turnstile } =
            self.plan(task, role, pass).await?;
        let account = Account::new(ledger, &self.site.prices, provider.as_deref(), is_on_plan);
        let quota = OptionFuture::from(login.map(|login| QuotaWatch::open(&account, login))).await;
        let process = self.start(launch, &needs, timeouts).await?;
        let mut record = Record::new(&mut self.transcript, &self.environment.secrets);
        let mut meter = Meter { account: &account, proxy: proxy.as_ref(), quota: quota.as_ref(), was_bypassed: false };
        let mut words = LiveWords::new(self.words.clone(), task.listens_after);
        let following = async {
            let follower =
                Follower { process, decoder: &mut *decoder, record: &mut record, words: &mut words, turnstile };
            let ended = follower.follow(&mut meter).await;
            proxy.iter().for_each(Proxy::close);
            ended
        };
        let (mut ended, _) =
            tokio::join!(following, OptionFuture::from(proxy.as_ref().map(|proxy| proxy.serve(&account))));

        let mut events = Vec::new();
        if decoder.is_over() {
            ended.exit = Exit::Code(0);
        }
        let summary = match ended.exit {
            Exit::NeverStarted(_) => Summary::default(),
            Exit::Code(code) => decoder.finish(Some(code), &mut events),
            Exit::Signal(_) | Exit::Unknown => decoder.finish(None, &mut events),
        };
        let last = meter.take(record.take(events));
        meter.book(last).await;
        let (reply, complaints) = record.finish(summary.reply.as_deref());

        let taken = words.taken(summary.words_taken);
        for word in taken {
            let _ =
                prompts::add(&self.folder, pass, &self.mask(&format!("\n--- while it worked ---\n\n{}\n", word.text)));
        }
        let heard = taken.last().map(|word| word.id);

        let mask = |text: &str, max| one_line(&self.environment.secrets.mask(text), max);
        let traffic = proxy.as_ref().map(|proxy| proxy.traffic().clone()).unwrap_or_default();
        let trouble = traffic.trouble.map(|(trouble, _)| trouble).or(summary.trouble);
        let never_started = matches!(ended.exit, Exit::NeverStarted(_));
        let who = if never_started { format!("the agent `{}`", task.profile.program) } else { "the agent".to_owned() };
        // A model's reply may speak of errors that are not its program's.
        let stdout = if task.profile.kind == AgentKind::Command || complaints.is_empty() { &*reply } else { "" };
        let complaint = (ended.exit != Exit::Code(0)).then(|| complaint(stdout, &complaints)).flatten();
        let own_end = match (ended.as_work(&who, &complaint.unwrap_or_default()), summary.error) {
            (WorkEnd::Exited, Some(error)) => WorkEnd::Failed(mask(&error, 400)),
            (WorkEnd::Failed(how), Some(error)) => WorkEnd::Failed(format!("{} ({how})", mask(&error, 400))),
            (end, _) => end,
        };
        // A quota has nothing to stop in an agent that has finished, or that its provider has refused.
        let is_over = own_end == WorkEnd::Exited
            || trouble.as_ref().is_some_and(|it| matches!(it.kind, ProviderErrorKind::Limit(_)));
        let halt =
            account.halted().map(|(halt, _)| halt).filter(|halt| !(is_over && halt.is(ProviderErrorKind::Quota)));
        let end = match (halt, own_end, trouble) {
            (_, stopped @ WorkEnd::Stopped(_), _) => stopped,
            (Some(WorkEnd::Troubled(it)), ..) | (None, WorkEnd::Failed(_), Some(it)) => {
                WorkEnd::Troubled(ProviderError::new(it.kind, mask(&it.said, 400)))
            }
            (halt, end, _) => halt.unwrap_or(end),
        };

        let mut remarks = ended.remarks();
        // A judge or a reviewer is meant to be kept from commands and writes.
        let only_looks = matches!(role, Role::Judge | Role::Review);
        let denials: Vec<_> = summary.denied.into_iter().filter(|it| !only_looks || it.is_of_mcp()).collect();
        let denied = allow::denied(&denials, &task.profile, task.access, |call| mask(call, 100));
        if meter.was_bypassed {
            remarks.push("the agent's calls went around the proxy, and were booked from its own reports".to_owned());
        }
        if traffic.was_cut_short && end == WorkEnd::Exited {
            remarks.push("its last reply was cut short to fit the budget".to_owned());
        }
        let has_spent = account.has_spent();
        let session = summary.session.filter(|_| has_spent).or(task.resume.clone());
        let session = session.filter(|_| !end.is(ProviderErrorKind::Overflow));
        let unbooked = account.into_unbooked();
        Ok((WorkReport { end, reply, remarks, denied, changes: None, session, heard, unbooked }, has_spent))
    }
}
