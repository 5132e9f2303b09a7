//! The daily digest. It is sent even when nothing has happened, so that silence means trouble.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use super::Service;
use crate::daemon::command::Health;
use crate::daemon::ops;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::notice::{Kind, Message};
use crate::model::period::{Moment, Period};
use crate::model::since::{Since, around, last_at};
use crate::system::os::clock::{self, WallTimer};

const RETRY: Period = Period::minutes(1);

impl Service {
    pub(super) async fn send_digests(self, mut health: watch::Receiver<Health>, bell: Arc<Notify>) {
        let Ok(timer) = WallTimer::new() else { return tracing::error!("the daily digest has no timer") };
        loop {
            let config = Arc::clone(&health.borrow().config);
            let next = self.send_digest_if_due(&config).await.unwrap_or_else(|fault| {
                tracing::warn!("the daily digest is put off: {fault}");
                Some(RETRY.after(clock::now()))
            });
            bell.notify_one();
            tokio::select! {
                Ok(()) = timer.wait(next) => {}
                is_over = async { health.wait_for(|it| !Arc::ptr_eq(&it.config, &config)).await.is_err() } => if is_over { return },
            }
        }
    }

    /// Returns when the next is due. One that was missed while loopd was down is sent late, and tells of all that time.
    async fn send_digest_if_due(&self, config: &Arc<Config>) -> Result<Option<Timestamp>> {
        let (now, told_to, daily) =
            (clock::now(), self.store.read(|db| db.digest_told_to()).await?, config.digest.clone());
        match (&daily, told_to) {
            (None, None) => {}
            (None, Some(_)) | (Some(_), None) => {
                let begun = daily.as_ref().map(|_| now);
                self.store.write(move |db| db.set_digest_told_to(begun)).await?;
            }
            (Some(daily), Some(told_to)) if told_to < last_at(daily.at, now, &config.timezone) => {
                let since = Since::At(Moment::Exact(told_to.min(Period::hours(24).before(now))));
                self.look_at_branches().await?;
                let digest = self.report(move |reports| reports.digest(Some(since))).await?;
                let message = Message::new(Kind::Digest, "loopd: digest", digest.lines(str::to_owned).join("\n"), now);
                let (config, to) = (Arc::clone(config), daily.to.clone());
                let post = self.store.write(move |db| {
                    ops::post(db, &config, &to, &message, None, now).and_then(|()| db.set_digest_told_to(Some(now)))
                });
                post.await?;
            }
            (Some(_), Some(_)) => {}
        }
        Ok(daily.and_then(|daily| around(daily.at, now, &config.timezone).find(|it| *it > now)))
    }
}
