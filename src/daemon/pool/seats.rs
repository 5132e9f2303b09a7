//! A worker's limit on the runs that it has at work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};

use super::wire::Visitor;
use crate::model::step::Stop;
use crate::system::os::stop::StopSignal;

/// A run that sends no step for this long, as its daemon is down, gives its seat up.
const LEASE: Duration = Duration::from_secs(20);

pub struct Seats {
    free: Arc<Semaphore>,
    taken: Mutex<HashMap<Visitor, Weak<Seat>>>,
}

/// It is free again when the last step or lease lets go of it.
pub struct Seat {
    free: Arc<Semaphore>,
    permit: OnceCell<Option<OwnedSemaphorePermit>>,
    latest_step: Mutex<watch::Sender<Option<Stop>>>,
    pub has_risen: watch::Sender<bool>,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), taken: Mutex::default() }
    }

    pub fn of(&self, visitor: &Visitor) -> Arc<Seat> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        taken.retain(|_, seat| seat.strong_count() > 0);
        taken.get(visitor).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (free, permit) = (Arc::clone(&self.free), OnceCell::new());
            let seat =
                Arc::new(Seat { free, permit, latest_step: Mutex::default(), has_risen: watch::Sender::default() });
            taken.insert(visitor.clone(), Arc::downgrade(&seat));
            seat
        })
    }

    pub fn rise(&self, visitor: &Visitor) {
        let seat = self.taken.lock().unwrap_or_else(PoisonError::into_inner).remove(visitor);
        if let Some(seat) = seat.and_then(|seat| seat.upgrade()) {
            seat.has_risen.send_replace(true);
            seat.begin_step();
        }
    }
}

impl Seat {
    pub async fn sit(&self) {
        self.permit.get_or_init(async || Arc::clone(&self.free).acquire_owned().await.ok()).await;
    }

    /// Stops the run's earlier step, if that is still at work: its daemon has given up on it.
    pub fn begin_step(&self) -> (watch::Sender<Option<Stop>>, StopSignal) {
        let (stop, signal) = watch::channel(None);
        let mut latest = self.latest_step.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut *latest, stop.clone()).send_replace(Some(Stop::Shutdown));
        (stop, signal)
    }

    /// Keeps it for the next step.
    pub fn lease(self: Arc<Self>) {
        tokio::spawn(async move {
            let mut has_risen = self.has_risen.subscribe();
            let _ = tokio::time::timeout(LEASE, has_risen.wait_for(|it| *it)).await;
        });
    }
}
