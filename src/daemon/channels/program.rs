//! Running a channel's program, under a keeper.

use std::time::Duration;

use super::{Delivery, Keys, Service};
use crate::model::agent::Env;
use crate::model::notice::{Channel, DeliveryError, DeliveryErrorKind, Message};
use crate::system::os::helper::{Helper, Unfinished};
use crate::system::os::keeper::Launch;
use crate::system::os::places::Places;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct AnyProgram;

impl Service for AnyProgram {
    fn prepare(&self, channel: &Channel, message: &Message, _: &mut Keys) -> Result<Delivery, DeliveryError> {
        let input = Some(serde_json::json!(message).to_string() + "\n");
        Ok(Delivery::Run { args: channel.command.iter().skip(1).cloned().collect(), input })
    }

    fn program<'a>(&self, channel: &'a Channel) -> Option<&'a str> {
        channel.command.first().map(String::as_str)
    }
}

pub async fn run(
    program: &str,
    args: Vec<String>,
    input: Option<String>,
    env: &Env,
    places: &Places,
) -> Result<(), DeliveryError> {
    let env = env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
    let dir = if places.config.is_dir() { &places.config } else { &places.state }.clone();
    let launch = Launch { program: program.to_owned(), args, dir, env, input, ..Launch::default() };
    let failure = |kind, how: &str| Err(DeliveryError { kind, why: format!("`{program}` {how}") });
    match Helper::new(launch, TIMEOUT).run().await {
        Ok(done) if done.has_succeeded() => Ok(()),
        Ok(done) => failure(DeliveryErrorKind::Down, &format!("failed: {}", String::from_utf8_lossy(&done.stderr))),
        Err(Unfinished::NeverStarted(why)) => {
            failure(DeliveryErrorKind::Misconfigured, &format!("could not be started: {why}"))
        }
        Err(why) => failure(DeliveryErrorKind::Down, &why.to_string()),
    }
}
