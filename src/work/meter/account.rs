//! One agent process's way to the ledger. It prices each call, books it, and knows when the agent may not go on.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::prices;
use crate::model::fault::{Fault, Result};
use crate::model::limit::{Ask, Grant};
use crate::model::money::{Price, Prices};
use crate::model::step::{Ledger, WorkEnd};
use crate::model::text::one_line;
use crate::model::tokens::Call;
use crate::model::trouble::ProviderErrorKind;

/// Rung when any call of this process is booked, which may leave room for one that waits.
pub(super) static BOOKED: Notify = Notify::const_new();

pub struct Account<'a, L> {
    pub(super) ledger: &'a L,
    prices: &'a Prices,
    provider: String,
    /// A pass can start several processes, such as a judge, whose calls must not replace each other.
    prefix: String,
    is_on_plan: bool,
    state: Mutex<State>,
    halting: Notify,
}

#[derive(Default)]
struct State {
    halt: Option<(WorkEnd, Instant)>,
    unbooked: Vec<Call>,
    prices: HashMap<String, Option<Price>>,
    has_spent: bool,
    /// Its plan is used up.
    is_charged: bool,
    /// As it was booked.
    last_call: Option<Call>,
}

impl<'a, L: Ledger> Account<'a, L> {
    /// `provider` is the address that the calls go to, if that is known.
    pub fn new(ledger: &'a L, prices: &'a Prices, provider: Option<&str>, is_on_plan: bool) -> Self {
        let (provider, prefix) = (provider.unwrap_or_default().to_owned(), uuid::Uuid::new_v4().simple().to_string());
        Self {
            ledger,
            prices,
            provider,
            prefix: prefix[..12].to_owned(),
            is_on_plan,
            state: Mutex::default(),
            halting: Notify::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the agent may not go on, and since when.
    pub fn halted(&self) -> Option<(WorkEnd, Instant)> {
        self.state().halt.clone()
    }

    /// The first reason stands, but for a quota, which is the mildest.
    pub fn halt(&self, why: WorkEnd) {
        let is_quota = |end: &WorkEnd| end.is(ProviderErrorKind::Quota);
        let halt = &mut self.state().halt;
        if halt.as_ref().is_none_or(|(first, _)| is_quota(first) && !is_quota(&why)) {
            *halt = Some((why, Instant::now()));
            self.halting.notify_one();
        }
    }

    /// Returns when it has been given a reason to halt.
    pub async fn halting(&self) {
        self.halting.notified().await;
    }

    pub(super) fn set_charged(&self, is_charged: bool) {
        self.state().is_charged = is_charged;
    }

    pub fn has_spent(&self) -> bool {
        self.state().has_spent
    }

    /// What the ledger could not take.
    pub fn into_unbooked(self) -> Vec<Call> {
        std::mem::take(&mut self.state().unbooked)
    }

    /// It stays the same for the process, so that a call is settled at the price of its reservation.
    pub(super) async fn price(&self, model: &str) -> Result<Option<Price>> {
        if let Some(price) = self.state().prices.get(model) {
            return Ok(price.clone());
        }
        let (own, name, provider) = (self.prices.clone(), one_line(model, 200), self.provider.clone());
        let found = tokio::task::spawn_blocking(move || prices::look_up(&own, &name, &provider)).await;
        let price = found.map_err(|error| Fault::failed(format!("the price list cannot be read: {error}")))??;
        Ok(self.state().prices.entry(model.to_owned()).or_insert(price).clone())
    }

    fn own_id(&self, id: &str) -> String {
        format!("{} {id}", self.prefix)
    }

    /// A refusal, or a ledger that cannot be written, halts the agent.
    pub(super) async fn reserve(&self, ask: &Ask) -> Option<Grant> {
        match self.ledger.reserve(Ask { id: self.own_id(&ask.id), ..ask.clone() }).await {
            Ok(Grant::Refused(refusal)) => self.halt(WorkEnd::OverBudget(refusal)),
            Ok(grant) => return Some(grant),
            Err(fault) => self.fail(&fault),
        }
        None
    }

    pub(super) fn fail(&self, fault: &Fault) {
        self.halt(WorkEnd::Failed(format!("the agent was stopped, as its usage could not be booked: {fault}")));
    }

    /// Claude Code tells of overage just after it has begun to report the call that is charged.
    pub async fn charge_last_call(&self) {
        let last = {
            let mut state = self.state();
            let is_charged = state.is_charged && state.unbooked.is_empty();
            state.last_call.take_if(|call| is_charged && call.is_on_plan)
        };
        let Some(call) = last.map(|call| Call { is_on_plan: false, ..call }) else { return };
        if self.ledger.book(vec![call.clone()]).await.is_err() {
            self.state().unbooked.push(call);
        }
    }

    /// Prices the calls that have no price yet, and books them. Unless it `can_halt`, a limit that they pass stops only later passes.
    pub async fn book(&self, mut calls: Vec<Call>, can_halt: bool) {
        let mut fault = None;
        for call in &mut calls {
            (call.id, call.is_on_plan) = (self.own_id(&call.id), self.is_on_plan && !self.state().is_charged);
            if call.usd.is_none() {
                let price = self.price(&call.model).await.unwrap_or_else(|error| fault.replace(error).and(None));
                call.usd = price.map(|price| price.of(call.usage.bounded(), call.long_writes));
            }
        }
        {
            let mut state = self.state();
            state.has_spent |= calls.iter().any(|call| !call.usage.is_nothing());
            state.last_call = calls.last().cloned().or(state.last_call.take());
            // Once one booking has failed the rest queue behind it, so that corrections stay in order.
            if calls.is_empty() || !state.unbooked.is_empty() {
                return state.unbooked.extend(calls);
            }
        }
        let booked = self.ledger.book(calls.clone()).await;
        BOOKED.notify_waiters();
        if booked.is_err() {
            self.state().unbooked.extend(calls);
        }
        match (booked, fault) {
            _ if !can_halt => {}
            (Err(fault), _) | (Ok(Some(_)), Some(fault)) => self.fail(&fault),
            (Ok(Some(refusal)), None) => self.halt(WorkEnd::OverBudget(refusal)),
            (Ok(None), _) => {}
        }
    }
}
