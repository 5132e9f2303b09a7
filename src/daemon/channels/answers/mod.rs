//! Listening to the channels that take answers. Each service is asked from here, so no port is open.

mod ntfy;
mod slack;
mod telegram;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::Keys;
use crate::daemon::command::{Command, Handle};
use crate::model::chat::{Answering, Update, UpdateId};
use crate::model::config::Config;
use crate::model::notice::{Channel, ChannelKind, DeliveryError, DeliveryErrorKind, Kind, Message};
use crate::model::period::Period;
use crate::system::os::clock;
use crate::system::store::Store;

/// Between two requests that both went well, in case a server answers each at once.
const BREATH: Duration = Duration::from_millis(200);
const LONGEST_REST: Period = Period::minutes(1);
/// Refusals in a row, after which the chat is told.
const WORTH_TELLING: u32 = 3;

/// One channel's listener.
struct Ear {
    name: String,
    channel: Channel,
    answers: Answering,
    engine: Handle,
    /// The latest update, and when it came. A service sends what follows it.
    last: Option<(UpdateId, Timestamp)>,
    failures: u32,
}

/// Runs until the engine has gone.
pub async fn listen(engine: Handle, store: Store, bell: Arc<Notify>) {
    let mut health = engine.health.clone();
    loop {
        let (config, mut ears) = (Arc::clone(&health.borrow().config), JoinSet::new());
        for (name, channel) in &config.channels {
            let Some(answers) = channel.answers.clone() else { continue };
            let (name, channel, engine) = (name.clone(), channel.clone(), engine.clone());
            let ear = Ear { name, channel, answers, engine, last: None, failures: 0 };
            ears.spawn(ear.run(Arc::clone(&config), store.clone(), Arc::clone(&bell)));
        }
        if health.wait_for(|health| !Arc::ptr_eq(&health.config, &config)).await.is_err() {
            return;
        }
        ears.shutdown().await;
    }
}

impl Ear {
    async fn run(mut self, config: Arc<Config>, store: Store, bell: Arc<Notify>) {
        let (name, mut has_told) = (self.name.clone(), false);
        self.last = store.read(move |db| db.last_heard(&name)).await.ok().flatten();
        loop {
            let Err(DeliveryError { kind, why }) = self.hear_some(&config).await else {
                self.failures = 0;
                tokio::time::sleep(BREATH).await;
                continue;
            };
            self.failures += 1;
            let channel = self.name.clone();
            if self.failures == 1 {
                tracing::warn!(channel, "answers from channel {channel} cannot be read for now: {why}");
            }
            let needs_owner = matches!(kind, DeliveryErrorKind::Misconfigured | DeliveryErrorKind::Rejected);
            if needs_owner && self.failures >= WORTH_TELLING && !has_told {
                let text = format!("Answers from here do not reach loopd: {why}");
                let message = Message::new(Kind::Warning, "loopd: warning", text, clock::now());
                has_told = store.write(move |db| db.post(&channel, &message, message.at)).await.is_ok();
                bell.notify_one();
            }
            let asked = if let DeliveryErrorKind::Throttled(wait) = kind { wait } else { None };
            let doubling = Period::millis(250).times(1 << self.failures.min(10)).min(LONGEST_REST);
            tokio::time::sleep(asked.unwrap_or(doubling).clamp(doubling, Period::hours(1)).as_duration()).await;
        }
    }

    /// One poll, or one connection. The keys are read anew, so that a mended one is found.
    async fn hear_some(&mut self, config: &Config) -> Result<(), DeliveryError> {
        let mut keys = Keys::of(config)?;
        let heard = match self.channel.kind {
            ChannelKind::Telegram => telegram::poll(self, &mut keys).await,
            ChannelKind::Slack => slack::connect(self, &mut keys).await,
            _ => ntfy::subscribe(self, &mut keys).await,
        };
        heard.map_err(|error| keys.mask(error))
    }

    /// Returns once that is committed, with what the chat is told. Only then may the service hear that it has arrived.
    async fn pass_on(&self, update: Update) -> Result<Option<String>, DeliveryError> {
        let receipt = self.engine.command(Command::Chat(self.name.clone(), update)).await;
        receipt.map(|it| it.answer).map_err(|fault| down(fault.message))
    }
}

fn down(why: impl ToString) -> DeliveryError {
    DeliveryError { kind: DeliveryErrorKind::Down, why: why.to_string() }
}
