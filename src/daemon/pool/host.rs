//! What a worker does with each letter.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use temporalio_sdk::activities::{ActivityContext, ActivityError, activities};
use tokio::sync::watch;

use super::seats::Seats;
use super::visit::Visit;
use super::wire::{self, Asks, Envelope, PIECE, Parcel, Pulse, RemoteStepId, Reply, Visitor, Yield};
use crate::model::fault::{Fault, Result};
use crate::model::pool::Bytes;
use crate::model::step::Stop;
use crate::system::os::files::private_file;
use crate::system::os::places::Places;

/// A cancellation comes in the answer to a heartbeat.
pub const BEAT: Duration = Duration::from_millis(400);

pub struct Host {
    pub places: Places,
    /// It has a folder for each daemon, laid out as a daemon's own state is.
    pub served: PathBuf,
    pub seats: Seats,
    pub is_closing: watch::Receiver<bool>,
}

pub struct Listener(pub Arc<Host>);

#[activities]
impl Listener {
    #[activity(name = "loopd")]
    pub async fn open(
        self: Arc<Self>,
        context: ActivityContext,
        letter: Envelope,
    ) -> Result<Result<Parcel>, ActivityError> {
        Ok(self.0.answer(&context, letter).await)
    }
}

impl Host {
    pub fn places_of(&self, daemon: &str) -> Places {
        Places { state: self.served.join(daemon), ..self.places.clone() }
    }

    async fn answer(&self, context: &ActivityContext, Envelope { from, asks }: Envelope) -> Result<Parcel> {
        let folder = self.places_of(&from.daemon).run(from.run);
        let file = |of: &RemoteStepId, kind| folder.join("parcels").join(format!("{}.{kind}", of.0));
        match asks {
            Asks::Seat => self.hold_seat(context, &from).await,
            Asks::Rise => {
                self.seats.rise(&from);
                ["parcels", "tmp"].iter().for_each(|name| drop(fs::remove_dir_all(folder.join(name))));
            }
            Asks::Put { of, offset, piece } => {
                let file = file(&of, "request");
                let put = || {
                    private_file(&file)
                        .and_then(|mut open| open.set_len(offset).and_then(|()| open.write_all(&piece.0)))
                };
                put().map_err(|error| Fault::io("write", &file, &error))?;
            }
            Asks::Get { of, offset } => {
                let (file, mut piece) = (file(&of, "reply"), Vec::new());
                let read = File::open(&file).and_then(|mut open| {
                    open.seek(SeekFrom::Start(offset))?;
                    open.take(PIECE as u64).read_to_end(&mut piece)
                });
                read.map_err(|error| Fault::io("read", &file, &error))?;
                return Ok(Parcel::Inline(json!(Bytes(piece))));
            }
            Asks::Step(parcel) => {
                let id = RemoteStepId(context.info().activity_id.clone());
                let stored = file(&id, "request");
                let request = match parcel {
                    Parcel::Inline(request) => serde_json::from_value(request).map_err(wire::unreadable),
                    Parcel::Stored(_) => fs::read(&stored)
                        .map_err(|error| Fault::io("read", &stored, &error))
                        .and_then(|it| wire::decode(&it)),
                };
                let reply = json!(match request {
                    Ok(request) => self.step(context, &from, request).await,
                    Err(fault) => Yield::Failed(fault).into(),
                });
                let (file, text) = (file(&id, "reply"), reply.to_string());
                if text.len() <= PIECE {
                    return Ok(Parcel::Inline(reply));
                }
                let written = private_file(&file).and_then(|mut open| open.write_all(text.as_bytes()));
                return written
                    .map(|()| Parcel::Stored(text.len() as u64))
                    .map_err(|error| Fault::io("write", &file, &error));
            }
        }
        Ok(Parcel::Inline(Value::Null))
    }

    /// Sends heartbeats until the activity is cancelled or the worker closes.
    async fn beat(&self, context: &ActivityContext, pulse: impl Fn() -> Pulse) {
        let mut is_closing = self.is_closing.clone();
        tokio::select! {
            () = context.cancelled() => {}
            _ = is_closing.wait_for(|it| *it) => {}
            () = keep_beating(context, pulse) => {}
        }
    }

    async fn hold_seat(&self, context: &ActivityContext, from: &Visitor) {
        let hold = async {
            let seat = self.seats.of(from);
            let mut has_risen = seat.has_risen.subscribe();
            seat.sit().await;
            seat.lease();
            // Also ends when the seat has lapsed.
            let _ = has_risen.wait_for(|it| *it).await;
        };
        tokio::select! {
            () = hold => {}
            () = self.beat(context, Pulse::default) => {}
        }
    }

    async fn step(&self, context: &ActivityContext, from: &Visitor, mut request: wire::Request) -> Reply {
        let seat = self.seats.of(from);
        let (stop, signal) = seat.begin_step();
        let visit = Visit::new(self, from, std::mem::take(&mut request.allowance), std::mem::take(&mut request.quotas));
        let watch = async {
            self.beat(context, || visit.pulse()).await;
            // The daemon knows whether it asked for this.
            stop.send_replace(Some(Stop::Shutdown));
            keep_beating(context, || visit.pulse()).await;
            std::future::pending().await
        };
        let reply = tokio::select! {
            reply = visit.perform(request, &seat, signal) => reply,
            never = watch => never,
        };
        seat.lease();
        reply
    }
}

async fn keep_beating(context: &ActivityContext, pulse: impl Fn() -> Pulse) {
    for beat in 1.. {
        tokio::time::sleep(BEAT).await;
        let _ = context.record_heartbeat(Pulse { beat, ..pulse() }).await;
    }
}
