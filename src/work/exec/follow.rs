//! Reading an agent as it works, booking what it reports, and ending it when it may not go on.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::halting::{LAST_CALL, LAST_COUNT, Landing};
use super::live_words::LiveWords;
use super::process::{Ended, Process};
use super::record::{Record, Reported};
use super::turnstile::Turnstile;
use crate::model::quota::Sighting;
use crate::model::step::Ledger;
use crate::model::tokens::Call;
use crate::model::trouble::ProviderErrorKind;
use crate::system::os::fs_watch::FsWatch;
use crate::system::os::keeper::Haste;
use crate::system::os::supervised::Output;
use crate::work::agent::{self, Decoder, Doing, Event};
use crate::work::meter::{Account, Proxy, QuotaWatch};

const POLL: Duration = Duration::from_millis(100);
/// How far the reading may run ahead of the disk, in reports.
const BACKLOG: usize = 16;

static LOGS: LazyLock<FsWatch> = LazyLock::new(FsWatch::default);

/// What is on its way to the ledger.
pub(super) struct Entry {
    calls: Vec<Call>,
    sightings: Vec<Sighting>,
}

/// Takes the agent's own reports. Those of usage count only where no proxy has seen the calls.
pub(super) struct Meter<'a, L> {
    pub account: &'a Account<'a, L>,
    pub proxy: Option<&'a Proxy>,
    pub quota: Option<&'a QuotaWatch<'a, L>>,
    pub was_bypassed: bool,
}

impl<L> Clone for Meter<'_, L> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<L: Ledger> Meter<'_, L> {
    pub fn take(&mut self, Reported { mut calls, readings }: Reported) -> Entry {
        if let Some(proxy) = self.proxy {
            calls.retain(|call| call.id != agent::ESTIMATE && proxy.traffic().calls == 0);
            self.was_bypassed |= !calls.is_empty();
        }
        let sightings = readings.into_iter().filter_map(|reading| Some(self.quota?.see(reading))).collect();
        Entry { calls, sightings }
    }

    pub async fn book(&self, Entry { calls, sightings }: Entry) {
        let is_figure_alone = calls.is_empty() && !sightings.is_empty();
        for (quota, sighting) in sightings.into_iter().filter_map(|it| Some((self.quota?, it))) {
            quota.store(sighting).await;
        }
        if is_figure_alone {
            self.account.charge_last_call().await;
        }
        // An estimate comes when the agent has gone, so it stops only later passes.
        let can_halt = calls.iter().any(|call| ![agent::ESTIMATE, agent::OWN_ACCOUNT].contains(&&*call.id));
        self.account.book(calls, can_halt).await;
    }

    fn must_end(&self, doing: Doing, landing: &mut Landing) -> bool {
        let Some((why, since)) = self.account.halted() else { return false };
        if why.is(ProviderErrorKind::Quota) {
            return landing.is_over(doing, self.quota.is_some_and(QuotaWatch::is_charged), Instant::now());
        }
        let (is_mid_call, grace) = match self.proxy.filter(|_| !self.was_bypassed) {
            Some(proxy) => (proxy.traffic().in_flight > 0, LAST_CALL),
            None => (doing == Doing::Calling, LAST_COUNT),
        };
        !is_mid_call || since.elapsed() >= grace
    }
}

pub(super) struct Follower<'a, 'r> {
    pub process: Process,
    pub decoder: &'a mut dyn Decoder,
    pub record: &'a mut Record<'r>,
    pub words: &'a mut LiveWords,
    pub turnstile: Option<Turnstile>,
}

impl Follower<'_, '_> {
    /// Reads the agent until its tree is gone, so that usage reported after an order to stop is booked too.
    pub async fn follow(self, meter: &mut Meter<'_, impl Ledger>) -> Ended {
        let ((books, mut entries), bookkeeper) = (mpsc::channel(BACKLOG), meter.clone());
        let booking = async {
            while let Some(entry) = entries.recv().await {
                bookkeeper.book(entry).await;
            }
        };
        let others = OptionFuture::from(meter.quota.map(QuotaWatch::follow_others));
        tokio::select! {
            (ended, ()) = async { tokio::join!(self.read(meter, books), booking) } => ended,
            Some(()) = others => unreachable!("it follows for ever"),
        }
    }

    async fn read(self, meter: &mut Meter<'_, impl Ledger>, books: mpsc::Sender<Entry>) -> Ended {
        let Self { mut process, decoder, record, words, mut turnstile } = self;
        let mut poll = tokio::time::interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut logs, mut log_folder) = (LOGS.watch(), None::<PathBuf>);
        let (mut ordered, mut last_pulse, mut is_silent, mut landing) = (false, 0, false, Landing::default());
        loop {
            let (mut events, mut is_tick) = (Vec::<Event>::new(), false);
            tokio::select! {
                output = process.next_with(|| decoder.cancel()) => match output {
                    Output::Stdout(bytes) => {
                        is_silent = false;
                        decoder.feed(&bytes, &mut events);
                    }
                    Output::Stderr(bytes) => record.complaint(&bytes),
                    Output::Ended(farewell) => return process.ended(farewell),
                },
                _ = poll.tick() => {
                    is_tick = true;
                    decoder.poll(&mut events);
                }
                () = logs.bell.notified() => decoder.poll(&mut events),
                () = meter.account.halting() => {}
            }
            words.pass_on(&mut process.supervised, decoder, &mut events);
            if decoder.is_over() {
                process.let_go();
            }
            process.is_busy = decoder.is_using_tool();
            let pulse = meter.proxy.map_or(0, |proxy| proxy.traffic().pulse);
            if std::mem::replace(&mut last_pulse, pulse) != pulse {
                process.heard();
            }
            let entry = meter.take(record.take(events));
            if !ordered && meter.must_end(decoder.doing(), &mut landing) {
                process.supervised.end(Haste::Now);
                ordered = true;
            }
            if let Some(turnstile) = turnstile.as_mut().filter(|_| is_tick && meter.account.halted().is_none()) {
                turnstile.look(std::mem::replace(&mut is_silent, true));
            }
            if let Some(folder) =
                decoder.log_folder().filter(|it| meter.quota.is_some() && log_folder.as_deref() != Some(it))
            {
                logs.listen_to(std::slice::from_ref(log_folder.insert(folder.to_owned())));
            }
            if !entry.calls.is_empty() || !entry.sightings.is_empty() {
                let _ = books.send(entry).await;
            }
        }
    }
}
