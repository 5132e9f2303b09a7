//! One supervised process, under its time limits and the run's stop signal.

use std::io::Write;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Workspace;
use super::jail::Needs;
use super::streams::{Pipe, Printed, Streams};
use crate::model::agent::Env;
use crate::model::excerpt::Excerpt;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::model::proof::TestCount;
use crate::model::routine::Timeouts;
use crate::model::step::{Role, Stop, WorkEnd};
use crate::model::text::one_line;
use crate::rules::proof::Counter;
use crate::system::os::files::private_file;
use crate::system::os::keeper::{Exit, Farewell, Haste, Launch};
use crate::system::os::stop::{StopSignal, stopped};
use crate::system::os::supervised::{Output, Supervised};

/// Linux takes no single argument of 128 KiB or more.
pub const MAX_ARGUMENT: usize = 128 * 1024 - 1;

const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

/// Why loopd ended a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Timeout(Period),
    Idle(Period),
    Stop(Stop),
}

pub struct Process {
    pub supervised: Supervised,
    timeouts: Timeouts,
    /// Monotonic, so that a suspend counts toward no limit.
    started: Instant,
    last_heard: Instant,
    /// While set, silence is not idleness.
    pub is_busy: bool,
    stop: StopSignal,
    cut: Option<Cut>,
    /// One that has been asked to go is ended at this moment.
    leave_by: Option<Instant>,
    was_asked: bool,
    /// Out of its jail's network.
    _ways_out: JoinSet<()>,
}

impl Process {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Output {
        self.next_with(|| None).await
    }

    /// `cancel` gives what asks it to stop, which is tried before a signal.
    pub async fn next_with(&mut self, mut cancel: impl FnMut() -> Option<String>) -> Output {
        loop {
            let idle = self
                .timeouts
                .idle
                .filter(|_| !self.is_busy)
                .map(|idle| (self.last_heard + idle.as_duration(), Cut::Idle(idle)));
            let total = (self.started + self.timeouts.total.as_duration(), Cut::Timeout(self.timeouts.total));
            let (deadline, late) = idle.filter(|idle| idle.0 < total.0).unwrap_or(total);
            let cut = tokio::select! {
                output = self.supervised.next() => {
                    self.last_heard = Instant::now();
                    return output;
                }
                stop = stopped(&mut self.stop), if self.cut.is_none() => Cut::Stop(stop),
                () = sleep_until(deadline), if self.cut.is_none() => late,
                () = sleep_until(self.leave_by.unwrap_or(deadline)), if self.leave_by.is_some() => {
                    self.leave_by = None;
                    self.supervised.end(Haste::Gently);
                    continue;
                }
            };
            self.cut = Some(cut);
            match self.supervised.input.as_mut().zip(cancel()) {
                Some((input, words)) => {
                    input.say(&words);
                    self.was_asked = true;
                    self.let_go();
                }
                None => self.supervised.end(Haste::Gently),
            }
        }
    }

    /// Gives it a moment to exit by itself.
    pub fn let_go(&mut self) {
        self.leave_by.get_or_insert(Instant::now() + TIME_TO_LEAVE);
    }

    /// For a sign of life other than output.
    pub fn heard(&mut self) {
        self.last_heard = Instant::now();
    }

    /// A process that had already exited by itself was not cut, whatever was ordered afterwards.
    pub fn ended(&self, farewell: Farewell) -> Ended {
        Ended {
            cut: self.cut.filter(|_| farewell.cut_short || self.was_asked),
            exit: farewell.exit,
            survivors: farewell.survivors,
        }
    }
}

pub struct Ended {
    pub exit: Exit,
    pub cut: Option<Cut>,
    survivors: bool,
}

impl Ended {
    /// "exited with 1: no such file", where the `complaint` follows the colon.
    pub fn describe(&self, complaint: &str) -> String {
        let how = match (self.cut, &self.exit) {
            (Some(Cut::Timeout(limit)), _) => return format!("ran past its timeout of {limit}"),
            (Some(Cut::Idle(limit)), _) => return format!("was silent past its idle_timeout of {limit}"),
            (Some(Cut::Stop(_)), _) => return "was stopped".to_owned(),
            (None, Exit::Code(code)) => format!("exited with {code}"),
            (None, Exit::Signal(signal)) => format!("was killed by signal {signal}"),
            (None, Exit::NeverStarted(why)) => format!("could not be started: {why}"),
            (None, Exit::Unknown) => "lost its keeper, and was killed".to_owned(),
        };
        if complaint.is_empty() { how } else { format!("{how}: {}", one_line(complaint, 200)) }
    }

    pub fn as_work(&self, who: &str, complaint: &str) -> WorkEnd {
        match (self.cut, &self.exit) {
            (Some(Cut::Stop(stop)), _) => WorkEnd::Stopped(stop),
            (Some(_), _) => WorkEnd::TimedOut(format!("{who} {}", self.describe(complaint))),
            (None, Exit::Code(0)) => WorkEnd::Exited,
            (None, _) => WorkEnd::Failed(format!("{who} {}", self.describe(complaint))),
        }
    }

    pub fn remarks(&self) -> Vec<String> {
        self.survivors.then(|| "a process that it started could not be killed".to_owned()).into_iter().collect()
    }
}

/// A shell command's end, with its masked output.
pub struct Ran {
    pub ended: Ended,
    pub output: String,
    /// The line that says why it failed, if it did.
    pub complaint: String,
    /// Of standard output alone, unmasked and whole. Only checks have one.
    pub digest: String,
    /// Likewise.
    pub tests: Option<TestCount>,
}

impl Workspace {
    pub(super) async fn spawn(&self, launch: Launch) -> Result<Supervised> {
        let supervised = Supervised::spawn(launch, &self.mark, &self.locks).await;
        supervised.map_err(|error| Fault::failed(format!("cannot start a process: {error}")))
    }

    /// One whose writes are confined gets the rest of the sandbox too.
    pub(super) async fn start(&self, launch: Launch, needs: &Needs, timeouts: Timeouts) -> Result<Process> {
        self.find_folder()?;
        let launch = Launch { dir: self.site.dir.clone(), ..launch };
        let (supervised, ways_out) = match self.jail().is_some() && launch.writable.is_some() {
            true => Box::pin(self.spawn_jailed(launch, needs)).await?,
            false => (self.spawn(launch).await?, JoinSet::new()),
        };
        let now = Instant::now();
        Ok(Process {
            supervised,
            timeouts,
            started: now,
            last_heard: now,
            is_busy: false,
            stop: self.stop.clone(),
            cut: None,
            leave_by: None,
            was_asked: false,
            _ways_out: ways_out,
        })
    }

    /// Replaces a file in the run's own folder.
    pub(super) fn save(&self, file: &std::path::Path, text: &str) -> Result<()> {
        let write =
            || private_file(file).and_then(|mut open| open.set_len(0).and_then(|()| open.write_all(text.as_bytes())));
        write().map_err(|error| Fault::io("write", file, &error))
    }

    pub(super) async fn shell(&mut self, script: &str, role: Role, pass: u32, timeouts: Timeouts) -> Result<Ran> {
        let args = if script.len() > MAX_ARGUMENT {
            let file = self.folder.join("script.sh");
            self.save(&file, script)?;
            vec![file.display().to_string()]
        } else {
            vec!["-c".to_owned(), script.to_owned()]
        };
        let writable = self.writable(true, Vec::new());
        self.run_supervised(
            Launch { program: "/bin/sh".to_owned(), args, writable, ..Launch::default() },
            role,
            pass,
            timeouts,
        )
        .await
    }

    /// The variables of `launch` go over the run's.
    pub(super) async fn run_supervised(
        &mut self,
        launch: Launch,
        role: Role,
        pass: u32,
        timeouts: Timeouts,
    ) -> Result<Ran> {
        let env = [self.environment.changes(role, pass, &Env::new()), launch.env].concat();
        let mut process = self.start(Launch { env, ..launch }, &Needs::default(), timeouts).await?;

        let (excerpt, mut hasher, mut counter) = match role {
            Role::Check => (Excerpt::for_prompt(), Some(Sha256::new()), Some(Counter::default())),
            _ => (Excerpt::for_reply(), None, None),
        };
        let mut streams = Streams::new(&self.environment.secrets, excerpt);
        let farewell = loop {
            match process.next().await {
                Output::Stdout(bytes) => {
                    hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
                    counter.iter_mut().for_each(|counter| counter.stdout(&bytes));
                    self.transcript.write(&streams.feed(Pipe::Stdout, &bytes));
                }
                Output::Stderr(bytes) => {
                    counter.iter_mut().for_each(|counter| counter.stderr(&bytes));
                    self.transcript.write(&streams.feed(Pipe::Stderr, &bytes));
                }
                Output::Ended(farewell) => break farewell,
            }
        };
        let Printed { output, complaint } = streams.finish(&farewell.exit, |rest| self.transcript.write(rest));
        let digest = hasher.map(|hasher| hex::encode(hasher.finalize())).unwrap_or_default();
        Ok(Ran { ended: process.ended(farewell), output, complaint, digest, tests: counter.and_then(Counter::finish) })
    }
}
