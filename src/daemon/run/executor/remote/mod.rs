//! A run whose folder is on a worker. Its driver, its ledger and its transcript stay here.

mod arrival;
mod branches;
mod remote_step;
mod seams;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use self::remote_step::{RemoteStep, Stage};
pub use self::seams::Temporal;
use super::Charge;
use crate::daemon::ops::LeftOff;
use crate::daemon::pool::{Call, Line, Miss, News, Pulse, Reply, Request, Yield};
use crate::daemon::run::Job;
use crate::daemon::run::session::Leave;
use crate::model::fault::Fault;
use crate::model::pool::Posting;
use crate::model::quota::Sighting;
use crate::model::step::{Role, Site, Stop, WorkReport};
use crate::rules::policy::RunProgress;
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::os::stop::{StopSignal, stopped};
use crate::work::exec::remote::Stance;
use crate::work::exec::steps::{AnyReport, AnyStep, Step};
use crate::work::exec::transcript::Transcript;

/// How long a run that is told to stop waits for its worker's last word.
const LAST_WORD: Duration = Duration::from_secs(10);
/// A shorter silence is not worth a line in `status`.
const WORTH_TELLING: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

pub struct Remote {
    job: Job,
    /// The routine's `dir` as this machine reads it.
    checkout: PathBuf,
    site: Site,
    /// `None` until a worker has taken it.
    seat: Option<(Posting, Line)>,
    stance: Option<Stance>,
    transcript: Transcript,
    locks: Vec<Lock>,
    stop: StopSignal,
    /// A stop that was ordered before this daemon started.
    earlier_stop: Option<Stop>,
    /// What the last daemon left, with whether it is still to be settled.
    left: Option<(RemoteStep, bool)>,
    /// The end of that, if it was no pass. The policy is about to ask for the same step.
    caught: Option<(Charge, Result<Value, Leave>)>,
    /// Why no further step is tried.
    gone: Option<Fault>,
    /// Its last step was lost, so the next gets little time to begin.
    is_doubted: bool,
    /// What `status` now says that it waits for.
    delay: Option<String>,
    /// Those of its worker's that were stored last.
    sightings: Vec<Sighting>,
}

impl Remote {
    fn told_to_stop(&self) -> Option<Stop> {
        self.earlier_stop.or(*self.stop.borrow())
    }

    fn line(&self) -> Result<Line, Fault> {
        let line =
            self.seat.as_ref().map(|(_, line)| line.clone()).ok_or_else(|| Fault::failed("no worker has taken it"));
        self.gone.clone().map_or(line, Err)
    }

    fn worker(&self) -> String {
        self.seat.as_ref().map(|(posting, _)| posting.worker.to_string()).unwrap_or_default()
    }

    async fn tell_delay(&mut self, delay: Option<String>) {
        if std::mem::replace(&mut self.delay, delay.clone()) != delay {
            let (routine, run) = (self.job.routine.name.as_str(), self.job.id);
            if let Some(delay) = &delay {
                tracing::warn!(routine, run = run.0, "{routine} #{run}: {delay}");
                self.transcript.note(delay);
            }
            let _ = self.job.store.write(move |db| db.note_delay(run, delay.as_deref())).await;
        }
    }

    async fn step<S: Step>(&mut self, step: S) -> Result<S::Report, Leave> {
        Ok(S::report(self.send(step.into(), None).await?)?)
    }

    async fn send(&mut self, step: AnyStep, charge: Option<Charge>) -> Result<AnyReport, Leave> {
        let reader = step.reader();
        Ok(reader(self.exchange(step, charge).await?).map_err(unreadable)?)
    }

    async fn exchange(&mut self, step: AnyStep, charge: Option<Charge>) -> Result<Value, Leave> {
        if let Some((was, report)) = self.caught.take_if(|_| charge.is_some())
            && Some(was) == charge
        {
            return report;
        }
        let (line, takes_turns) = (self.line()?, self.job.routine.takes_turns());
        let stance = self.stance.clone();
        let mut request = Request { stance, takes_turns, needs_seat: true, ..Request::new(step, self.site.clone()) };
        let (id, mut remote_step) = (line.visitor.remote_step(), None);
        while let Some(charge) = charge.clone().filter(|_| remote_step.is_none()) {
            self.told_to_stop().map_or(Ok(()), Err)?;
            let id = id.clone();
            match self.job.record(move |job, db| RemoteStep::open(job, db, &id, &charge)).await? {
                Some((opened, allowance)) => (remote_step, request.allowance) = (Some(opened), allowance),
                None => {
                    self.tell_delay(Some("it waits for the budget that other passes hold".to_owned())).await;
                    tokio::time::sleep(POLL).await;
                }
            }
        }
        if remote_step.is_some() {
            let logins = self.job.record(|_, db| db.logins(clock::now())).await?;
            request.quotas.states = logins.into_iter().map(|row| (row.key, row.state)).collect();
            request.quotas.limits = self.job.quota_limits();
        }
        let is_wanted = remote_step.is_some() || self.told_to_stop().is_none();
        self.see_through(line.call(id, Some(request)), remote_step, is_wanted).await
    }

    /// Follows the step that the last daemon left, and returns its report if it was the pass that is open.
    async fn follow(&mut self, progress: &RunProgress) -> Result<Option<Result<WorkReport, Leave>>, Leave> {
        let Some((remote_step, is_open)) = self.left.take() else { return Ok(None) };
        let charge = remote_step.charge.clone();
        let is_pass = matches!(charge.role, Role::Work | Role::Reduce) && charge.pass == progress.passes.started + 1;
        if !(is_open || is_pass && progress.passes.is_in_pass) {
            return Ok(None);
        }
        self.note(&format!("following the step that is on {}", self.worker()));
        match self.see_through(self.line()?.call(remote_step.id.clone(), None), Some(remote_step), true).await {
            report if is_pass => Ok(Some(report.and_then(|it| Ok(serde_json::from_value(it).map_err(unreadable)?)))),
            Err(Leave::Waits(wait)) => Err(Leave::Waits(wait)),
            report => {
                self.caught = Some((charge, report));
                Ok(None)
            }
        }
    }

    /// A step that `yields` is cancelled by a stop. The others clear up after one, and get a little time for it.
    async fn see_through(
        &mut self,
        mut call: Call,
        remote_step: Option<RemoteStep>,
        yields: bool,
    ) -> Result<Value, Leave> {
        let (mut heard_at, mut last) = (Instant::now(), Pulse::default());
        let mut give_up = self.is_doubted.then(|| heard_at + LAST_WORD);
        let outcome = loop {
            let told = async { if let Some(stop) = self.earlier_stop { stop } else { stopped(&mut self.stop).await } };
            let news = tokio::select! {
                news = call.next() => news,
                stop = told, if give_up.is_none() => {
                    if stop == Stop::Shutdown && remote_step.is_some() {
                        return Err(self.detach(call).await);
                    }
                    yields.then(|| call.cancel());
                    give_up = Some(Instant::now() + LAST_WORD);
                    continue;
                }
                () = sleep_until(give_up.unwrap_or(heard_at)), if give_up.is_some() => {
                    call.cancel();
                    self.gone = Some(Fault::failed(format!("its worker {} does not answer", self.worker())));
                    break Err(Miss::Lost("it does not answer".to_owned()));
                }
            };
            let delay = match news {
                News::Over(outcome) => break outcome,
                News::Unreachable(fault) => Some(fault.to_string()),
                News::AtWork(pulse) if pulse.beat != last.beat => {
                    let is_news = pulse.latest_calls != last.latest_calls || pulse.status != last.status;
                    let booked = match remote_step.as_ref().filter(|_| is_news) {
                        Some(it) => {
                            it.account(&self.job, Stage::AtWork(pulse.status.clone()), pulse.latest_calls.clone()).await
                        }
                        None => Ok(None),
                    };
                    let noted = self.note_quotas(&pulse.sightings).await;
                    // Its allowance is from before a limit was lowered, or it can no longer be metered.
                    if booked != Ok(None) || noted.is_err() {
                        call.cancel();
                    }
                    give_up.take_if(|_| std::mem::take(&mut self.is_doubted));
                    (heard_at, last) = (Instant::now(), pulse);
                    (!last.has_begun).then(|| format!("it waits for its turn on {}", self.worker()))
                }
                _ if heard_at.elapsed() < WORTH_TELLING => continue,
                News::Queued | News::AtWork(_) => Some(format!("its worker {} does not answer", self.worker())),
            };
            self.tell_delay(delay).await;
        };
        self.tell_delay(None).await;
        self.take_in(outcome.map(|reply| *reply), remote_step).await
    }

    /// Leaves the step at work, for the next daemon to follow.
    async fn detach(&mut self, mut call: Call) -> Leave {
        // One that has only just been asked for must reach the server first.
        let _ = tokio::time::timeout(WORTH_TELLING, call.next()).await;
        self.gone = Some(Fault::failed("the daemon is stopping"));
        Leave::Waits(LeftOff::Restart)
    }

    async fn take_in(&mut self, outcome: Result<Reply, Miss>, remote_step: Option<RemoteStep>) -> Result<Value, Leave> {
        let (stage, calls) = match &outcome {
            Ok(reply) => (Stage::Over, reply.calls.clone()),
            Err(Miss::NeverStarted) => (Stage::Over, Vec::new()),
            Err(Miss::Lost(_)) => (Stage::Lost, Vec::new()),
        };
        if let Some(remote_step) = &remote_step {
            remote_step.account(&self.job, stage, calls).await?;
        }
        self.note_quotas(outcome.as_ref().map_or(&[], |reply| &reply.sightings)).await?;
        let (worker, stop) = (self.worker(), self.told_to_stop());
        self.is_doubted = matches!(outcome, Err(Miss::Lost(_)));
        let fault = match outcome {
            Ok(Reply { yielded, stance, transcript, .. }) => {
                if !transcript.is_empty() {
                    self.transcript.line(&transcript);
                }
                self.job.warn_of_refusals(stance.as_ref().map_or(&[], |it| &it.refused)).await;
                self.stance = stance.or(self.stance.take());
                return match yielded {
                    Yield::Report(report) => Ok(report),
                    Yield::Stopped => Err(stop.unwrap_or(Stop::Shutdown).into()),
                    Yield::Failed(fault) => {
                        Err(Fault { message: format!("on {worker}: {}", fault.message), ..fault }.into())
                    }
                };
            }
            Err(Miss::NeverStarted) => {
                let fault =
                    Fault::failed(format!("its worker {worker} does not answer")).fix("start that worker again");
                self.gone = stop.is_none().then(|| fault.clone()).or(self.gone.take());
                fault
            }
            Err(Miss::Lost(why)) => {
                let booked = remote_step.filter(RemoteStep::has_allowance).map(|_| ", and is booked at its allowance");
                let fault = Fault::failed(format!("a step on {worker} was lost{}: {why}", booked.unwrap_or_default()));
                // Whoever has stopped the run has waited long enough.
                self.gone = self.gone.take().or(stop.map(|_| fault.clone()));
                fault
            }
        };
        self.note(&fault.message);
        Err(stop.map_or(Leave::Failed(fault), Leave::Stopped))
    }

    /// Each pulse repeats the latest few.
    async fn note_quotas(&mut self, sightings: &[Sighting]) -> Result<(), Fault> {
        let news: Vec<_> = sightings.iter().filter(|it| !self.sightings.contains(it)).cloned().collect();
        if !news.is_empty() {
            self.job.record(move |job, db| news.iter().try_for_each(|it| job.note_quota(db, it))).await?;
            self.sightings = sightings.to_vec();
        }
        Ok(())
    }

    fn note(&mut self, text: &str) {
        self.transcript.note(text);
    }
}

fn unreadable(error: serde_json::Error) -> Fault {
    Fault::failed(format!("a worker's report cannot be read: {error}"))
}
