//! A short-lived program that loopd runs for itself, such as git. Like an agent, it has a keeper and a time limit.

use std::sync::OnceLock;
use std::time::Duration;

use super::keeper::{Exit, Haste, Launch};
use super::lock::Lock;
use super::stop::{StopSignal, stopped};
use super::supervised::{Output, Supervised};
use crate::model::period::Period;

const MAX_OUTPUT: usize = 1 << 20;

static HOME_TAG: OnceLock<String> = OnceLock::new();

/// A keeper is for one home, and may go on from a helper to an agent.
pub fn serve_home(tag: String) {
    HOME_TAG.get_or_init(|| tag);
}

pub struct Helper {
    pub launch: Launch,
    pub limit: Duration,
    /// Its keeper holds them until it is gone.
    pub locks: Vec<Lock>,
    pub stop: Option<StopSignal>,
    /// What it prints beyond this is dropped.
    pub max_stdout: usize,
}

pub struct Finished {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn has_succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

#[derive(Debug)]
pub enum Unfinished {
    NeverStarted(String),
    NoKeeper(std::io::Error),
    Late(Duration),
    Stopped,
}

impl std::fmt::Display for Unfinished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NeverStarted(why) => write!(f, "could not be started: {why}"),
            Self::NoKeeper(error) => write!(f, "could not be started: {error}"),
            Self::Late(limit) => write!(f, "took over {}", Period::seconds(limit.as_secs().cast_signed())),
            Self::Stopped => f.write_str("was stopped"),
        }
    }
}

impl Helper {
    pub fn new(launch: Launch, limit: Duration) -> Self {
        Self { launch, limit, locks: Vec::new(), stop: None, max_stdout: MAX_OUTPUT }
    }

    /// Returns once its whole tree is gone.
    pub async fn run(self) -> Result<Finished, Unfinished> {
        let Self { launch, limit, locks, stop, max_stdout } = self;
        let mark = format!("{}:{}", HOME_TAG.get().map_or("", String::as_str), uuid::Uuid::new_v4());
        let mut tree = Supervised::spawn(launch, &mark, &locks).await.map_err(Unfinished::NoKeeper)?;
        let mut cut = std::pin::pin!(async {
            let told = async {
                if let Some(mut stop) = stop { stopped(&mut stop).await } else { std::future::pending().await }
            };
            tokio::time::timeout(limit, told).await.map_or(Unfinished::Late(limit), |_| Unfinished::Stopped)
        });
        let (mut stdout, mut stderr, mut why) = (Vec::new(), Vec::new(), None);
        let farewell = loop {
            tokio::select! {
                output = tree.next() => match output {
                    Output::Stdout(bytes) if stdout.len() < max_stdout => stdout.extend(bytes),
                    Output::Stderr(bytes) if stderr.len() < MAX_OUTPUT => stderr.extend(bytes),
                    Output::Stdout(_) | Output::Stderr(_) => {}
                    Output::Ended(farewell) => break farewell,
                },
                reason = &mut cut, if why.is_none() => {
                    why = Some(reason);
                    tree.end(Haste::Gently);
                }
            }
        };
        match (why.filter(|_| farewell.cut_short), farewell.exit) {
            (Some(why), _) => Err(why),
            (None, Exit::NeverStarted(why)) => Err(Unfinished::NeverStarted(why)),
            (None, exit) => Ok(Finished { exit, stdout, stderr }),
        }
    }

    /// For code that is not async, on any thread of the runtime.
    pub fn run_blocking(self) -> Result<Finished, Unfinished> {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(self.run()))
    }
}
