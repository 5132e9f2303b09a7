//! A pass of an agent, under its meter.

use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::MissedTickBehavior;

use super::launch::Plan;
use super::live_words::LiveWords;
use super::process::{Ended, Process};
use super::record::Record;
use super::{Workspace, prompts};
use crate::model::fault::Result;
use crate::model::limit::Refusal;
use crate::model::routine::Timeouts;
use crate::model::step::{AgentTask, Ledger, Role, WorkEnd, WorkReport};
use crate::model::text::one_line;
use crate::model::tokens::Call;
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::system::os::keeper::{Exit, Haste};
use crate::system::os::supervised::Output;
use crate::work::agent::{self, Decoder, Event, Summary, allow};
use crate::work::meter::{Account, Proxy};

const POLL: Duration = Duration::from_millis(100);
/// How long a call that is already streaming may take to report its last count, once a limit is passed.
const LAST_COUNT: Duration = Duration::from_millis(500);
/// The same for a call through the proxy. It is within its reservation, which it costs in full if it is cut off.
const LAST_CALL: Duration = Duration::from_secs(120);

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
        let Plan { launch, mut decoder, proxy, provider } = self.plan(task, role, pass).await?;
        let mut process = self.start(launch, timeouts).await?;
        let account = Account::new(ledger, &self.site.prices, provider.as_deref());
        let mut record = Record::new(&mut self.transcript, &self.environment.secrets);
        let mut meter = Meter { account: &account, proxy: proxy.as_ref(), was_bypassed: false };
        let mut words = LiveWords::new(self.words.clone(), task.listens_after);
        let following = async {
            let ended = follow(&mut process, &mut *decoder, &mut record, &mut meter, &mut words).await;
            proxy.iter().for_each(Proxy::close);
            ended
        };
        let (ended, _) = tokio::join!(following, OptionFuture::from(proxy.as_ref().map(|proxy| proxy.serve(&account))));

        let mut events = Vec::new();
        let summary = match ended.exit {
            Exit::NeverStarted(_) => Summary::default(),
            Exit::Code(code) => decoder.finish(Some(code), &mut events),
            Exit::Signal(_) | Exit::Unknown => decoder.finish(None, &mut events),
        };
        meter.book(record.take(events)).await;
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
        let own_end =
            match (ended.as_work(&who, if complaints.is_empty() { &reply } else { &complaints }), summary.error) {
                (WorkEnd::Exited, Some(error)) => WorkEnd::Failed(mask(&error, 400)),
                (WorkEnd::Failed(how), Some(error)) => WorkEnd::Failed(format!("{} ({how})", mask(&error, 400))),
                (end, _) => end,
            };
        let end = match (account.halted().map(|(halt, _)| halt), own_end, trouble) {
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

/// Reads the agent until its tree is gone, so that usage reported after an order to stop is booked too.
async fn follow(
    process: &mut Process,
    decoder: &mut dyn Decoder,
    record: &mut Record<'_>,
    meter: &mut Meter<'_, impl Ledger>,
    words: &mut LiveWords,
) -> Ended {
    let mut poll = tokio::time::interval(POLL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut ordered, mut last_pulse) = (false, 0);
    loop {
        let mut events = Vec::<Event>::new();
        tokio::select! {
            output = process.next() => match output {
                Output::Stdout(bytes) => decoder.feed(&bytes, &mut events),
                Output::Stderr(bytes) => record.complaint(&bytes),
                Output::Ended(farewell) => return process.ended(farewell),
            },
            _ = poll.tick() => decoder.poll(&mut events),
        }
        words.pass_on(&mut process.supervised, decoder, &mut events);
        process.is_busy = decoder.is_using_tool();
        let pulse = meter.proxy.map_or(0, |proxy| proxy.traffic().pulse);
        if std::mem::replace(&mut last_pulse, pulse) != pulse {
            process.heard();
        }
        let mut enforce = |meter: &Meter<'_, _>| {
            if !ordered && meter.must_end(decoder.is_mid_call()) {
                process.supervised.end(Haste::Now);
                ordered = true;
            }
        };
        // Before the booking too, which waits for the disk.
        enforce(meter);
        meter.book(record.take(events)).await;
        enforce(meter);
    }
}

/// Takes the agent's own reports, which count only where no proxy has seen the calls.
struct Meter<'a, L> {
    account: &'a Account<'a, L>,
    proxy: Option<&'a Proxy>,
    was_bypassed: bool,
}

impl<L: Ledger> Meter<'_, L> {
    async fn book(&mut self, mut calls: Vec<Call>) {
        if let Some(proxy) = self.proxy {
            calls.retain(|call| call.id != agent::ESTIMATE && proxy.traffic().calls == 0);
            self.was_bypassed |= !calls.is_empty();
        }
        // An estimate from the text comes when the agent has gone, so it stops only later passes.
        let can_halt = calls.iter().any(|call| call.id != agent::ESTIMATE);
        self.account.book(calls, can_halt).await;
    }

    fn must_end(&self, is_mid_call: bool) -> bool {
        let (is_mid_call, grace) = match self.proxy.filter(|_| !self.was_bypassed) {
            Some(proxy) => (proxy.traffic().in_flight > 0, LAST_CALL),
            None => (is_mid_call, LAST_COUNT),
        };
        self.account.halted().is_some_and(|(_, since)| !is_mid_call || since.elapsed() >= grace)
    }
}
