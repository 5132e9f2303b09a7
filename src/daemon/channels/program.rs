//! Running a channel's program, under a keeper.

use std::time::Duration;

use crate::model::agent::Env;
use crate::model::notice::{DeliveryError, DeliveryErrorKind};
use crate::system::os::keeper::{Exit, Launch};
use crate::system::os::places::Places;
use crate::system::os::supervised::{Output, Supervised};
use crate::system::os::systemd::PRIVATE_VARIABLES;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_COMPLAINT: usize = 8 * 1024;

pub async fn run(
    program: &str,
    args: Vec<String>,
    input: Option<String>,
    env: &Env,
    places: &Places,
) -> Result<(), DeliveryError> {
    let removed = PRIVATE_VARIABLES.into_iter().map(|name| (name.to_owned(), None));
    let env = removed.chain(env.iter().map(|(name, value)| (name.clone(), Some(value.clone())))).collect();
    let dir = if places.config.is_dir() { &places.config } else { &places.state }.clone();
    let launch = Launch { name: None, program: program.to_owned(), args, dir, env, input, writable: None };
    let failure = |kind, how: &str| DeliveryError { kind, why: format!("`{program}` {how}") };
    let mark = format!("{}:{}", places.tag(), uuid::Uuid::new_v4());
    let mut supervised = Supervised::spawn(launch, &mark, &[])
        .await
        .map_err(|error| failure(DeliveryErrorKind::Down, &error.to_string()))?;
    let mut complaint = Vec::new();
    let exit = async {
        loop {
            match supervised.next().await {
                Output::Stderr(bytes) if complaint.len() < MAX_COMPLAINT => complaint.extend(bytes),
                Output::Stdout(_) | Output::Stderr(_) => {}
                Output::Ended(farewell) => return farewell.exit,
            }
        }
    };
    match tokio::time::timeout(TIMEOUT, exit).await {
        Ok(Exit::Code(0)) => Ok(()),
        Ok(Exit::NeverStarted(why)) => {
            Err(failure(DeliveryErrorKind::Misconfigured, &format!("could not be started: {why}")))
        }
        Ok(_) => Err(failure(DeliveryErrorKind::Down, &format!("failed: {}", String::from_utf8_lossy(&complaint)))),
        Err(_) => Err(failure(DeliveryErrorKind::Down, "took over 30 seconds")),
    }
}
