//! What every trigger on GitHub shares: its token, its conditional requests, its rate limit and its troubles.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::Post;
use crate::model::period::Period;
use crate::system::github::{self, Client, Recall, Snag};
use crate::system::os::clock;

/// Polls in a row that fail for a passing reason before the owner is told.
const PATIENCE: u32 = 5;
const LONGEST_REST: Period = Period::hours(1);

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// Not under the name that it had when its pages held fewer fields, for which a 304 would go on standing.
    #[serde(default)]
    recall: Recall,
    resting_until: Timestamp,
}

/// What one trigger does at a poll.
pub(super) trait Lookout: Send + Sync {
    fn post(&self) -> &Post;
    fn every(&self) -> Period;
    /// `None` while it has nothing to look at.
    fn host(&self) -> impl Future<Output = Result<Option<String>, Snag>> + Send;
    /// Returns what it could not see, if it got on without.
    fn look(&self, client: &mut Client) -> impl Future<Output = Result<Option<String>, Snag>> + Send;
}

pub(super) struct Poller<L> {
    lookout: L,
    /// Made anew after a failure, which a new token may cure.
    client: Option<Client>,
    failures: u32,
}

impl<L: Lookout> Poller<L> {
    pub fn new(lookout: L) -> Self {
        Self { lookout, client: None, failures: 0 }
    }

    pub async fn listen(mut self, turn: Arc<Mutex<Timestamp>>) {
        loop {
            let rest = self.poll(&mut *turn.lock().await).await;
            tokio::time::sleep(rest.as_duration()).await;
        }
    }

    /// Looks once, unless GitHub is not to be asked until `resting_until`. Returns the time until the next.
    pub async fn poll(&mut self, resting_until: &mut Timestamp) -> Period {
        let (post, every) = (self.lookout.post().clone(), self.lookout.every());
        let client = match self.client.take() {
            Some(client) => Ok(Some(client)),
            None => self.connect(resting_until).await,
        };
        let (mut client, result) = match client {
            Ok(None) => return every,
            Ok(client) if *resting_until > clock::now() => {
                self.client = client;
                return Period::between(clock::now(), *resting_until).min(every);
            }
            Ok(Some(mut client)) => {
                let result = self.lookout.look(&mut client).await;
                (Some(client), result)
            }
            Err(snag) => (None, Err(snag)),
        };
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        let doubled = |period: Period| period.times(1 << self.failures.saturating_sub(1).min(12));
        let (mut rest, now) = (every, clock::now());
        let mut until = client.as_ref().and_then(|client| client.spent_until);
        match &result {
            Ok(unseen) => post.note_trouble(unseen.clone()).await,
            Err(Snag::Limit(end)) => until = end.or(Some(doubled(Period::minutes(1)).after(now))),
            Err(Snag::Passing(_)) if self.failures < PATIENCE => {}
            Err(Snag::Passing(why) | Snag::Refused(why, _)) => {
                post.note_trouble(Some(why.clone())).await;
                rest = doubled(rest).min(Period::minutes(15).max(rest));
            }
        }
        *resting_until = until.map_or(*resting_until, |until| until.min(LONGEST_REST.after(now)));
        if let Some(client) = &mut client {
            if result.is_ok() {
                client.forget_unused();
            }
            let memory = Memory { recall: client.recall.clone(), resting_until: *resting_until };
            let _ = post.write(move |ops, source| ops.db.save_memory(&ops.routine.name, source, &memory)).await;
        }
        self.client = client.filter(|_| result == Ok(None));
        rest
    }

    async fn connect(&self, resting_until: &mut Timestamp) -> Result<Option<Client>, Snag> {
        let (post, Some(host)) = (self.lookout.post(), self.lookout.host().await?) else { return Ok(None) };
        let mut client = github::connect(&host, &post.config(), &post.routine).await?;
        let memory: Memory =
            post.write(|ops, source| ops.db.memory(&ops.routine.name, source)).await?.unwrap_or_default();
        *resting_until = memory.resting_until.min(LONGEST_REST.after(clock::now())).max(*resting_until);
        client.recall = memory.recall;
        Ok(Some(client))
    }
}
