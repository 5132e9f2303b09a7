//! How whatever works for a run hears that it is to stop.

use tokio::sync::watch;

use crate::model::step::Stop;

/// Tells a run to stop. The first reason stands.
pub type StopSignal = watch::Receiver<Option<Stop>>;

/// Returns when the run is told to stop.
pub async fn stopped(signal: &mut StopSignal) -> Stop {
    signal.wait_for(Option::is_some).await.ok().and_then(|stop| *stop).unwrap_or(Stop::Shutdown)
}
