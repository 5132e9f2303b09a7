//! One agent process's watch on its subscription. It halts the agent without waiting for the disk, as the next call is
//! only milliseconds behind a figure.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::account::Account;
use crate::model::agent::LoginKey;
use crate::model::quota::{QuotaLimits, QuotaState, Reading, Sighting};
use crate::model::step::{Ledger, WorkEnd};
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::rules::quota::{self, Asker};
use crate::system::os::clock;

/// For a figure that another process has stored, and for a limit that has been lowered.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// Rung when any agent of this process has had a figure stored.
static STORED: Notify = Notify::const_new();

pub struct QuotaWatch<'a, L> {
    account: &'a Account<'a, L>,
    login: LoginKey,
    began: Timestamp,
    /// What it was admitted under. Only news can halt it, so clocks that differ cannot stop a pass before its first call.
    outset: (QuotaLimits, QuotaState),
    state: Mutex<QuotaState>,
}

impl<'a, L: Ledger> QuotaWatch<'a, L> {
    pub async fn open(account: &'a Account<'a, L>, login: LoginKey) -> Self {
        let (began, state) = (clock::now(), account.ledger.quota(&login).await.unwrap_or_default());
        let outset = (account.ledger.quota_limits(), state.clone());
        let watch = Self { account, login, began, outset, state: Mutex::new(state) };
        watch.weigh();
        watch
    }

    fn state(&self) -> MutexGuard<'_, QuotaState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what is yet to be stored.
    pub fn see(&self, reading: Reading) -> Sighting {
        let sighting = Sighting { login: self.login.clone(), reading, at: clock::now(), began: self.began };
        quota::take_in(&mut self.state(), &sighting);
        self.weigh();
        sighting
    }

    pub async fn store(&self, sighting: Sighting) {
        match self.account.ledger.note_quota(sighting).await {
            Ok(()) => STORED.notify_waiters(),
            Err(fault) => self.account.fail(&fault),
        }
    }

    /// Never returns.
    pub async fn follow_others(&self) {
        loop {
            let stored = STORED.notified();
            let found = self.account.ledger.quota(&self.login).await.unwrap_or_default();
            if found.looked_at >= self.state().looked_at {
                *self.state() = found;
            }
            self.weigh();
            let _ = tokio::time::timeout(LOOK_AGAIN, stored).await;
        }
    }

    /// Whether its next call would have a price.
    pub fn is_charged(&self) -> bool {
        quota::is_charged(&self.state(), clock::now())
    }

    fn weigh(&self) {
        self.account.set_charged(self.is_charged());
        let now = (self.account.ledger.quota_limits(), self.state().clone());
        if let Some(bar) =
            quota::bars(now.0, &now.1, Asker::PassAtWork, clock::now()).first().filter(|_| now != self.outset)
        {
            self.account
                .halt(WorkEnd::Troubled(ProviderError::new(ProviderErrorKind::Quota, bar.limit.words("its login"))));
        }
    }
}
