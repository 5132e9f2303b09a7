//! Empties the outbox. A message leaves it only once its channel has taken it, so a crash can repeat one and never
//! loses one. Channels do not wait for each other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;

use crate::daemon::channels;
use crate::daemon::command::Health;
use crate::model::chat::{Code, PostId};
use crate::model::config::Config;
use crate::rules::alert;
use crate::rules::alert::Retry;
use crate::system::os::clock::{self, WallTimer};
use crate::system::os::places::Places;
use crate::system::store::{Db, Parcel, Store};

const RETRY: Duration = Duration::from_secs(1);
/// At shutdown, a message in flight gets this long to be recorded as sent.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Outbox {
    pub store: Store,
    pub places: Arc<Places>,
    pub health: watch::Receiver<Health>,
    /// Rung when something may have been posted.
    pub bell: Arc<Notify>,
    pub timer: WallTimer,
}

impl Outbox {
    pub async fn run(mut self, mut closing: oneshot::Receiver<()>) {
        let (mut sending, mut busy) = (JoinSet::new(), HashSet::new());
        let mut config: Option<Arc<Config>> = None;
        loop {
            let current = Arc::clone(&self.health.borrow_and_update().config);
            // A start or a reload may have mended a channel.
            if config.replace(Arc::clone(&current)).is_none_or(|last| !Arc::ptr_eq(&last, &current)) {
                let _ = self.store.write(|db| db.hasten_parcels()).await;
            }
            let now = clock::now();
            let parcels = self.store.read(move |db| db.next_parcels(now)).await;
            let has_failed = parcels.is_err();
            let idle = parcels.unwrap_or_default().into_iter().filter(|parcel| !busy.contains(&parcel.channel));
            let (ready, later): (Vec<_>, Vec<_>) = idle.partition(|parcel| parcel.ready_at <= now);
            for parcel in ready {
                busy.insert(parcel.channel.clone());
                sending.spawn(carry(parcel, self.store.clone(), Arc::clone(&current), Arc::clone(&self.places)));
            }
            tokio::select! {
                Some(Ok(channel)) = sending.join_next() => drop(busy.remove(&channel)),
                Ok(()) = self.timer.wait(later.iter().map(|parcel| parcel.ready_at).min()) => {}
                () = self.bell.notified() => {}
                () = tokio::time::sleep(RETRY), if has_failed => {}
                Ok(()) = self.health.changed() => {}
                _ = &mut closing => break,
            }
        }
        let _ = tokio::time::timeout(LAST_CALL, sending.join_all()).await;
    }
}

/// Returns the channel once the attempt is recorded, so that a full disk does not send one message over and over.
async fn carry(parcel: Parcel, store: Store, config: Arc<Config>, places: Arc<Places>) -> String {
    let Parcel { id, channel, message, due_at, attempts, .. } = parcel;
    let Some(message) = message else {
        tracing::error!(channel, "a message for channel {channel} cannot be read, so it is only in the inbox");
        record(&store, id, None, None, &channel).await;
        return channel;
    };
    let sent = channels::send(&channel, &message, &config, &places).await;
    let post = sent.clone().ok().flatten().zip(message.buttons.as_ref().map(|it| it.code.clone()));
    let retry = sent.err().and_then(|failure| {
        let retry = alert::retry(failure.kind, attempts, due_at, clock::now());
        let (title, why) = (&message.title, failure.why);
        match retry {
            Some(_) if attempts > 0 => {
                tracing::debug!(channel, "channel {channel} still does not take \"{title}\": {why}")
            }
            Some(_) => {
                tracing::warn!(channel, "channel {channel} did not take \"{title}\", which will be tried again: {why}")
            }
            None => tracing::error!(
                channel,
                "channel {channel} has not taken \"{title}\" in a week, so it is only in the inbox: {why}"
            ),
        }
        retry.map(|retry| (retry, why))
    });
    record(&store, id, retry, post, &channel).await;
    channel
}

async fn record(store: &Store, id: i64, retry: Option<(Retry, String)>, post: Option<(PostId, Code)>, channel: &str) {
    loop {
        let (retry, post, name) = (retry.clone(), post.clone(), channel.to_owned());
        let write = move |db: Db<'_>| {
            post.iter().try_for_each(|(post, code)| db.note_post(&name, post, code))?;
            retry.map_or_else(|| db.delete_parcel(id), |(at, why)| db.postpone_parcel(id, at, &why))
        };
        match store.write(write).await {
            Ok(()) => return,
            Err(fault) if fault.may_pass => tokio::time::sleep(RETRY).await,
            Err(fault) => {
                tracing::error!(
                    channel,
                    "channel {channel} rests for an hour, as its outbox cannot be written: {fault}"
                );
                return tokio::time::sleep(Duration::from_secs(3600)).await;
            }
        }
    }
}
