//! A run's line to its worker: a request of any size goes out, and a reply of any size comes back.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::watch;

use super::link::{Link, Miss, RETRY, Sight};
use super::wire::{self, Asks, Envelope, PIECE, Parcel, Pulse, RemoteStepId, Reply, Request, Visitor};
use crate::model::fault::Fault;
use crate::model::pool::{Bytes, Posting};

const LOOK_AGAIN: Duration = Duration::from_millis(500);
const TIME_TO_RISE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Line {
    link: Link,
    queue: String,
    pub visitor: Visitor,
    /// What keeps the latest letter from being sent.
    trouble: watch::Sender<Option<Fault>>,
}

/// A step that is on its way, or at work. Dropping this leaves it so.
pub struct Call {
    line: Line,
    id: RemoteStepId,
    outcome: BoxFuture<'static, Result<Reply, Miss>>,
}

pub enum News {
    Unreachable(Fault),
    Queued,
    AtWork(Pulse),
    Over(Result<Box<Reply>, Miss>),
}

impl Line {
    pub fn new(link: Link, posting: &Posting, visitor: Visitor) -> Self {
        Self {
            link,
            queue: wire::own_queue(&posting.pool, &posting.worker),
            visitor,
            trouble: watch::Sender::default(),
        }
    }

    async fn post(&self, id: &RemoteStepId, asks: Asks) {
        let letter = Envelope { from: self.visitor.clone(), asks };
        while let Err(fault) = self.link.start(&self.queue, id, &letter).await {
            self.trouble.send_replace(Some(fault));
            tokio::time::sleep(RETRY).await;
        }
        self.trouble.send_replace(None);
    }

    async fn ask(&self, asks: Asks) -> Result<Parcel, Miss> {
        let id = self.visitor.remote_step();
        self.post(&id, asks).await;
        self.link.outcome(&id).await
    }

    async fn dispatch(&self, id: &RemoteStepId, request: Request) -> Result<(), Miss> {
        let request = json!(request);
        let bytes = request.to_string().into_bytes();
        let mut parcel = Parcel::Inline(request);
        if bytes.len() > PIECE {
            for (piece, offset) in bytes.chunks(PIECE).zip((0..).step_by(PIECE)) {
                let put = Asks::Put { of: id.clone(), offset, piece: Bytes(piece.to_vec()) };
                self.ask(put).await.map_err(|_| Miss::NeverStarted)?;
            }
            parcel = Parcel::Stored(bytes.len() as u64);
        }
        self.post(id, Asks::Step(parcel)).await;
        Ok(())
    }

    async fn collect(&self, id: &RemoteStepId) -> Result<Reply, Miss> {
        let unreadable = |fault: Fault| Miss::Lost(fault.to_string());
        let size = match self.link.outcome(id).await? {
            Parcel::Inline(reply) => {
                return serde_json::from_value(reply).map_err(wire::unreadable).map_err(unreadable);
            }
            Parcel::Stored(size) => size,
        };
        let mut bytes = Vec::new();
        for offset in (0..size).step_by(PIECE) {
            let Ok(Parcel::Inline(piece)) = self.ask(Asks::Get { of: id.clone(), offset }).await else {
                return Err(Miss::Lost("its reply could not be fetched".to_owned()));
            };
            bytes.extend(serde_json::from_value::<Bytes>(piece).map_err(wire::unreadable).map_err(unreadable)?.0);
        }
        wire::decode(&bytes).map_err(unreadable)
    }

    /// With no `request`, it follows one that was sent earlier.
    pub fn call(&self, id: RemoteStepId, request: Option<Request>) -> Call {
        let (line, own_id) = (self.clone(), id.clone());
        let outcome = async move {
            if let Some(request) = request {
                line.dispatch(&own_id, request).await?;
            }
            line.collect(&own_id).await
        };
        Call { line: self.clone(), id, outcome: Box::pin(outcome) }
    }

    /// If this does not get through, the seat lapses by itself.
    pub async fn rise(&self) {
        let _ = tokio::time::timeout(TIME_TO_RISE, self.ask(Asks::Rise)).await;
    }
}

impl Call {
    /// Not to be called again after [`News::Over`]. Safe to cancel.
    pub async fn next(&mut self) -> News {
        let look = async {
            tokio::time::sleep(LOOK_AGAIN).await;
            self.line.link.look(&self.id).await
        };
        tokio::select! {
            outcome = &mut self.outcome => News::Over(outcome.map(Box::new)),
            sight = look => match (sight, self.line.trouble.borrow().clone()) {
                (Err(fault), _) | (Ok(None), Some(fault)) => News::Unreachable(fault),
                (Ok(Some(Sight { worker: Some(_), pulse })), _) => News::AtWork(pulse.unwrap_or_default()),
                (Ok(_), _) => News::Queued,
            },
        }
    }

    pub fn cancel(&self) {
        self.line.link.cancel(&self.id);
    }
}
