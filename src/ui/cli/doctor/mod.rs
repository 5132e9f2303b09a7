//! `loopctl doctor`. It calls no model and sends no message.

mod agents;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::tz::TimeZone;
use serde::Serialize;

use self::agents::agent;
use super::Cli;
use super::style::{BAD, BOLD, DIM, GOOD, WARY, paint, plain};
use crate::daemon::report::{ChannelSetup, Reports, SandboxSetup, Setup, Status};
use crate::model::agent::Env;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::run::RunState;
use crate::model::schedule_state::RoutineState;
use crate::model::text::{counted, one_line, some_of};
use crate::system::load::{self, Surroundings};
use crate::system::os::helper::{Finished, Helper};
use crate::system::os::keeper::Launch;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    /// Not set up, and not asked for.
    Absent,
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    area: &'static str,
    name: String,
    level: Level,
    /// The first says how it stands, and the rest add to that.
    details: Vec<String>,
}

impl Finding {
    fn new(area: &'static str, name: &str, level: Level, detail: impl Into<String>) -> Self {
        Self { area, name: name.to_owned(), level, details: vec![detail.into()] }
    }

    fn add(&mut self, level: Level, details: impl IntoIterator<Item = String>) {
        for detail in details {
            self.level = self.level.max(level);
            self.details.push(detail);
        }
    }
}

impl Cli {
    pub(super) async fn doctor(&self) -> Result<ExitCode> {
        let (file, config) = (self.places.config_file(), load::config(&self.places));
        let mut findings = vec![match &config {
            Ok(_) if file.exists() => Finding::new("loopd", "config", Level::Ok, file.display().to_string()),
            Ok(_) => {
                Finding::new("loopd", "config", Level::Ok, format!("the defaults, as there is no {}", file.display()))
            }
            Err(fault) => Finding::new("loopd", "config", Level::Problem, fault.to_string()),
        }];
        let config = config.unwrap_or_else(|_| Config::new(TimeZone::system()));
        let status = self.client.read("status", &[], |reports| reports.status(None)).await;
        let temporal = temporal(&config, status.as_ref().ok()).await;
        findings.extend([self.daemon(status), service().await, self.database()].into_iter().chain(temporal));

        let setup: Setup = self.client.read("setup", &[], |reports| Ok(reports.setup())).await.unwrap_or_default();
        findings.extend(setup.sandbox.map(sandbox));
        let around = Surroundings::of(&config, None);
        findings.extend(join_all(setup.agents.into_iter().map(|it| agent(it, &config, &around))).await);
        if setup.channels.is_empty() {
            findings.push(Finding::new("channels", "none", Level::Absent, "alerts go only to `loopctl inbox`"));
        }
        findings.extend(setup.channels.into_iter().map(channel));
        self.print(&findings, |findings| text(findings));
        Ok(if findings.iter().any(|it| it.level == Level::Problem) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn daemon(&self, status: Result<Status>) -> Finding {
        let finding = |level, detail| Finding::new("loopd", "daemon", level, detail);
        let status = match status {
            _ if self.client.was_down() => {
                let mut finding = finding(Level::Warning, self.client.down().to_string());
                finding.add(
                    Level::Warning,
                    ["keys are looked for in this shell, whose variables it may not have".to_owned()],
                );
                return finding;
            }
            Ok(status) => status,
            Err(fault) => return finding(Level::Problem, fault.to_string()),
        };
        let (version, routines) = (status.daemon.version.unwrap_or_default(), status.routines.len() as u64);
        let mut finding =
            finding(Level::Ok, format!("{version} is running, with {}", counted(routines, "routine", "routines")));
        let own = env!("CARGO_PKG_VERSION");
        finding.add(Level::Warning, (version != own).then(|| format!("this loopctl is {own}; restart loopd")));
        finding.add(
            Level::Warning,
            status.brake.then(|| "the brake is on; `loopctl resume --all` releases it".to_owned()),
        );
        let paused = status.routines.iter().filter(|it| it.state == RoutineState::Paused && !status.brake).take(10);
        finding.add(
            Level::Warning,
            paused.map(|it| format!("{} is paused: {}", it.name, it.reason.as_deref().unwrap_or_default())),
        );
        finding.add(Level::Problem, status.daemon.trouble.into_iter().chain(status.daemon.problems));
        finding
    }

    fn database(&self) -> Finding {
        let file = self.places.database();
        let finding = |level, detail| Finding::new("loopd", "database", level, detail);
        let Ok(size) = file.metadata().map(|it| it.len()) else {
            return finding(Level::Absent, format!("there is none yet at {}", file.display()));
        };
        if let Err(fault) = Reports::alone(self.places.clone()).verify() {
            return finding(Level::Problem, fault.to_string());
        }
        let mut finding = finding(Level::Ok, format!("{} is sound, {} KiB", file.display(), size.div_ceil(1024)));
        let backups = std::fs::read_dir(self.places.backups()).into_iter().flatten().flatten().map(|it| it.path());
        let newest = backups.filter(|it| it.extension().is_some_and(|it| it == "db")).max();
        finding.add(Level::Ok, newest.map(|backup| format!("the newest backup is {}", backup.display())));
        let free = rustix::fs::statvfs(&file).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20);
        finding
            .add(Level::Warning, free.filter(|free| *free < 200).map(|free| format!("its disk has {free} MiB free")));
        finding
    }
}

async fn service() -> Finding {
    let finding = |level, detail: &str| Finding::new("loopd", "service", level, detail);
    let ask =
        async |scope, question| first_line("systemctl".as_ref(), &[scope, question, "loopd"]).await.unwrap_or_default();
    for scope in ["--user", "--system"] {
        let enabled = ask(scope, "is-enabled").await;
        if !["enabled", "disabled", "linked"].iter().any(|word| enabled.starts_with(word)) {
            continue;
        }
        let active = ask(scope, "is-active").await;
        let mut finding = finding(Level::Ok, &format!("the {} unit is {enabled} and {active}", &scope[2..]));
        let is_on = enabled == "enabled" && active == "active";
        finding.add(Level::Warning, (!is_on).then(|| format!("run `systemctl {scope} enable --now loopd`")));
        let lingers =
            std::env::var_os("USER").is_none_or(|user| Path::new("/var/lib/systemd/linger").join(user).exists());
        let stops = "it stops when you log out; run `loginctl enable-linger`";
        finding.add(Level::Warning, (scope == "--user" && !lingers).then(|| stops.to_owned()));
        return finding;
    }
    finding(Level::Absent, "systemd has no unit for loopd; `loopctl install-service` writes one")
}

/// With what the runs of pools are waiting for.
async fn temporal(config: &Config, status: Option<&Status>) -> Option<Finding> {
    let server = config.temporal.as_ref()?;
    let probe = async { crate::daemon::run::pools("[temporal]")?.probe(config).await }.await;
    let finding = |level, detail| Finding::new("loopd", "temporal", level, detail);
    if let Err(fault) = probe {
        return Some(finding(Level::Problem, fault.to_string()));
    }
    let mut finding = finding(Level::Ok, format!("{} answers, for the namespace {}", server.address, server.namespace));
    let runs = status.iter().flat_map(|it| &it.routines).filter_map(|it| it.open_run.as_deref());
    let away = runs.filter(|run| run.pool.is_some() && run.state == RunState::Running);
    finding.add(Level::Warning, away.filter_map(|run| Some(format!("{}: {}", run.routine, run.reason.as_ref()?))));
    Some(finding)
}

async fn output_of(program: &Path, args: &[&str], env: &Env) -> Option<Finished> {
    let env = env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
    Helper::new(Launch { env, ..Launch::of(program, args) }, PATIENCE).run().await.ok()
}

async fn first_line(program: &Path, args: &[&str]) -> Option<String> {
    let output = output_of(program, args, &Env::new()).await?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(|line| one_line(line, 80))
}

fn sandbox(SandboxSetup { problem, needed_by }: SandboxSetup) -> Finding {
    let finding = |level, detail| Finding::new("loopd", "sandbox", level, detail);
    match problem {
        None => finding(Level::Ok, "it can confine what a run writes, reads and reaches".to_owned()),
        Some(problem) if needed_by.is_empty() => finding(Level::Absent, problem),
        Some(problem) => {
            let mut finding = finding(Level::Problem, problem);
            let names: Vec<_> = needed_by.iter().map(ToString::to_string).collect();
            finding.add(Level::Problem, [format!("until then, the runs of {} are refused", some_of(&names))]);
            finding
        }
    }
}

fn channel(ChannelSetup { name, waiting, problem }: ChannelSetup) -> Finding {
    let mut finding = match problem {
        Some(problem) => Finding::new("channels", &name, Level::Problem, problem),
        None => Finding::new("channels", &name, Level::Ok, format!("set up; `loopctl notify-test {name}` tries it")),
    };
    finding.add(Level::Ok, (waiting > 0).then(|| format!("{} waiting", counted(waiting, "message", "messages"))));
    finding
}

fn text(findings: &[Finding]) -> String {
    let width = findings.iter().map(|it| it.name.chars().count()).max().unwrap_or(0);
    let lines = |it: &Finding| {
        let mark = match it.level {
            Level::Absent => paint(DIM, "-"),
            Level::Ok => paint(GOOD, "✓"),
            Level::Warning => paint(WARY, "!"),
            Level::Problem => paint(BAD, "✗"),
        };
        let details: Vec<_> = it
            .details
            .iter()
            .map(|detail| if it.level == Level::Absent { paint(DIM, detail) } else { plain(detail) })
            .collect();
        format!("\n  {mark} {:width$}  {}", plain(&it.name), details.join(&format!("\n{:1$}", "", width + 6)))
    };
    let area = |group: &[Finding]| paint(BOLD, group[0].area) + &group.iter().map(lines).collect::<String>();
    findings.chunk_by(|a, b| a.area == b.area).map(area).collect::<Vec<_>>().join("\n\n")
}
