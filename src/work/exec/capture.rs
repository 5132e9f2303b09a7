//! Commands whose standard output loopd reads: a metric, its guards, and a list of items.

use futures_util::future::join_all;

use super::Workspace;
use super::jail::Needs;
use super::process::{Cut, Ended};
use super::streams::{Pipe, Printed, Streams};
use crate::model::agent::Env;
use crate::model::excerpt::Excerpt;
use crate::model::fan::{Items, MAX_ITEM_BYTES, MAX_ITEMS};
use crate::model::fault::{Fault, Result};
use crate::model::metric::{Metric, Score};
use crate::model::period::Period;
use crate::model::routine::Timeouts;
use crate::model::step::{Role, Stop};
use crate::model::text::{clipped, quoted};
use crate::rules::policy::experiment;
use crate::rules::todo;
use crate::system::os::keeper::{Exit, Launch};
use crate::system::os::supervised::Output;

const MAX_STDOUT: usize = 2 * MAX_ITEMS * MAX_ITEM_BYTES;
const LIST_TIMEOUT: Period = Period::minutes(10);

struct Captured {
    ended: Ended,
    /// Its end, unmasked.
    stdout: String,
    is_cut: bool,
    /// Of both streams, masked.
    output: String,
    complaint: String,
}

impl Captured {
    /// The inner error is how it failed.
    fn succeeded(self) -> Result<Result<Self, (String, String)>, Stop> {
        match (self.ended.cut, &self.ended.exit) {
            (Some(Cut::Stop(stop)), _) => Err(stop),
            (None, Exit::Code(0)) => Ok(Ok(self)),
            _ => Ok(Err((self.ended.describe(&self.complaint), self.output))),
        }
    }
}

impl Workspace {
    /// It writes no transcript, so that several can run at once.
    async fn capture(&self, script: &str, pass: u32, timeout: Period, case: Option<&String>) -> Result<Captured> {
        let mut env = self.environment.changes(Role::Check, pass, &Env::new());
        env.push(("LOOPD_CASE".to_owned(), case.cloned()));
        let (args, writable) = (vec!["-c".to_owned(), script.to_owned()], self.writable(true, Vec::new()));
        let launch = Launch { program: "/bin/sh".to_owned(), args, env, writable, ..Launch::default() };
        let mut process = self.start(launch, &Needs::default(), Timeouts { total: timeout, idle: None }).await?;
        let (mut stdout, mut is_cut) = (Vec::new(), false);
        let mut streams = Streams::new(&self.environment.secrets, Excerpt::for_prompt());
        let farewell = loop {
            match process.next().await {
                Output::Stdout(bytes) => {
                    streams.feed(Pipe::Stdout, &bytes);
                    stdout.extend(bytes);
                    if stdout.len() > MAX_STDOUT {
                        stdout.drain(..MAX_STDOUT / 2);
                        is_cut = true;
                    }
                }
                Output::Stderr(bytes) => drop(streams.feed(Pipe::Stderr, &bytes)),
                Output::Ended(farewell) => break farewell,
            }
        };
        let Printed { output, complaint } = streams.finish(&farewell.exit, |_| {});
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        Ok(Captured { ended: process.ended(farewell), stdout, is_cut, output, complaint })
    }

    fn keep(&mut self, label: &str, captured: &Captured) {
        self.transcript.note(label);
        self.transcript.write(captured.output.as_bytes());
    }

    /// One run of the metric. The inner error is why it gave no score.
    pub async fn sample(&mut self, metric: &Metric, pass: u32) -> Result<Result<Result<Score, String>, Stop>> {
        let captured = self.capture(&metric.shell, pass, metric.timeout, None).await?;
        self.keep("metric", &captured);
        let read = |ran: Captured| experiment::score(&ran.stdout);
        let score = captured.succeeded().map(|ran| ran.map_err(|(how, _)| format!("it {how}")).and_then(read));
        Ok(score.map(|score| score.map_err(|why| self.environment.secrets.mask(&why))))
    }

    /// Runs the guard for all the cases at once, and returns what each that failed said.
    pub async fn guard(&mut self, metric: &Metric, pass: u32) -> Result<Result<Vec<String>, Stop>> {
        let Some(guard) = &metric.guard else { return Ok(Ok(Vec::new())) };
        let cases: Vec<_> = if metric.cases.is_empty() { vec![None] } else { metric.cases.iter().map(Some).collect() };
        let all = join_all(cases.iter().map(|case| self.capture(guard, pass, metric.timeout, *case))).await;
        let mut failures = Vec::new();
        for (case, captured) in cases.iter().zip(all) {
            let (label, captured) =
                (case.map_or("the guard".to_owned(), |case| format!("the guard, on {case},")), captured?);
            self.keep(label.trim_end_matches(','), &captured);
            match captured.succeeded() {
                Err(stop) => return Ok(Err(stop)),
                Ok(Err((how, output))) => {
                    let tail = &output[output.ceil_char_boundary(output.len().saturating_sub(4096 / cases.len()))..];
                    failures.push(format!("{label} {how}\n{tail}").trim_end().to_owned());
                }
                Ok(Ok(_)) => {}
            }
        }
        Ok(Ok(failures))
    }

    /// A fan-out's items as they are now. Those of a task list are its open tasks.
    pub async fn items(&mut self, items: &Items) -> Result<Result<Vec<String>, Stop>> {
        let items = match items {
            Items::Listed(items) => items.clone(),
            Items::Tasks(file) => {
                todo::open(&self.read_own(file)?).map_err(|why| Fault::failed(format!("{file}: {why}")))?
            }
            Items::Shell(script) => {
                let captured = self.capture(script, 0, LIST_TIMEOUT, None).await?;
                self.keep("items", &captured);
                match captured.succeeded() {
                    Err(stop) => return Ok(Err(stop)),
                    Ok(Err((how, _))) => {
                        return Err(Fault::failed(format!("{}, which lists the items, {how}", quoted(script))));
                    }
                    Ok(Ok(ran)) if ran.is_cut => return Err(too_many()),
                    Ok(Ok(ran)) => {
                        let text = self.environment.secrets.mask(ran.stdout.trim_start_matches('\u{feff}'));
                        text.split(['\n', '\r', '\0'])
                            .map(str::trim)
                            .filter(|line| !line.is_empty())
                            .map(str::to_owned)
                            .collect()
                    }
                }
            }
        };
        if let Some(long) = items.iter().find(|item| item.len() > MAX_ITEM_BYTES) {
            return Err(Fault::failed(format!("the item {} is over the limit of 4 KiB", clipped(long, 40)))
                .fix("list a file that holds it"));
        }
        Ok(Ok(items))
    }
}

pub fn too_many() -> Fault {
    Fault::failed("its items are over the limit of 1,000").fix("list fewer, or split the routine")
}
