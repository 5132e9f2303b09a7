//! Writing a routine file for each job of another tool. It needs no daemon, and adds nothing.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::routine::{Format, Snapshot};
use crate::rules::import::{self, Comparison, Draft, Job, MAX_JOBS, Record, Setting, Tool};
use crate::rules::routine;
use crate::system::load::{self, jobs};
use crate::system::os::places::user_home;
use crate::system::store::openclaw;

#[derive(Serialize)]
pub struct Imported {
    pub tool: Tool,
    pub sources: Vec<PathBuf>,
    pub written: Vec<Written>,
    /// The files of an earlier import, which are left as they are.
    pub kept: Vec<PathBuf>,
    pub failed: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Written {
    pub job: String,
    pub file: PathBuf,
    /// Why its schedule is in comments. Empty if it is on.
    pub off: Vec<String>,
    /// What did not carry over.
    pub notes: Vec<String>,
    pub times: Comparison,
    /// Why `check` refuses it on this machine.
    pub refusal: Option<String>,
}

#[derive(Serialize)]
pub struct Failure {
    pub error: String,
    pub fix: Option<String>,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { error: fault.message, fix: fault.fix }
    }
}

/// Fails as a whole only if no source can be read, or nothing can be written.
pub fn import(tool: Tool, path: Option<&Path>, to: &Path, config: &Config, now: Timestamp) -> Result<Imported> {
    let (sources, mut faults) = read(tool, &jobs::find(tool, path)?, now);
    if sources.is_empty() && faults.len() == 1 {
        return Err(faults.remove(0));
    }
    if sources.iter().map(|it| it.records.len()).sum::<usize>() > MAX_JOBS {
        return Err(Fault::bad_input(format!("the jobs are over the limit of {MAX_JOBS}")).fix("import them in parts"));
    }
    let mut folder = Folder::open(to, tool, config, now)?;
    let failed = faults.into_iter().map(Failure::from).collect();
    let mut report = Imported { tool, sources: Vec::new(), written: Vec::new(), kept: Vec::new(), failed };
    for Stored { file, setting, records } in sources {
        let at = |job: &str, cause: &str, fix| Failure { error: format!("{}: {job}: {cause}", file.display()), fix };
        for (number, record) in (1..).zip(records) {
            let jobs = import::jobs(tool, record, number, &setting).unwrap_or_else(|broken| {
                report.failed.push(at(&broken.label, &broken.why.cause, Some(broken.why.fix)));
                Vec::new()
            });
            for job in jobs {
                let mark = folder.mark(&job);
                match folder.earlier.get(&mark) {
                    Some(earlier) => report.kept.push(earlier.clone()),
                    None => match folder.write(job, &mark) {
                        Ok(written) => report.written.push(written),
                        Err(fault) => report.failed.push(at(&format!("job {number}"), &fault.message, fault.fix)),
                    },
                }
            }
        }
        report.sources.push(file);
    }
    Ok(report)
}

/// A file of jobs.
struct Stored {
    file: PathBuf,
    setting: Setting,
    records: Vec<Record>,
}

fn read(tool: Tool, files: &[PathBuf], now: Timestamp) -> (Vec<Stored>, Vec<Fault>) {
    let (mut sources, mut faults) = (Vec::<Stored>::new(), Vec::new());
    for file in files {
        // Once OpenClaw has jobs in its database, its jobs.json is out of date.
        if tool == Tool::OpenClaw && (!faults.is_empty() || sources.iter().any(|it| !it.records.is_empty())) {
            break;
        }
        let stored = || {
            let records = match (tool == Tool::OpenClaw && jobs::is_database(file)).then(|| openclaw::records(file)) {
                None => import::records(tool, file, &jobs::text(file)?)?,
                Some(Ok(None)) if files.len() > 1 => Vec::new(),
                Some(records) => records?.ok_or_else(|| {
                    Fault::bad_input(format!("{} has no table `cron_jobs`", file.display()))
                        .fix("name OpenClaw's state/openclaw.sqlite, or its cron/jobs.json")
                })?,
            };
            Ok(Stored { file: file.clone(), setting: jobs::setting(tool, file, now)?, records })
        };
        match stored() {
            Ok(stored) => sources.push(stored),
            Err(fault) => faults.push(fault),
        }
    }
    (sources, faults)
}

/// Where the routines go.
struct Folder<'a> {
    path: &'a Path,
    real: PathBuf,
    tool: Tool,
    config: &'a Config,
    now: Timestamp,
    /// Its files, by their first lines.
    earlier: HashMap<String, PathBuf>,
    /// The names of its routines, which need not be those of their files.
    names: HashSet<String>,
    /// How many jobs have had each id.
    ids: HashMap<String, usize>,
    /// The last number that each stem has had.
    stems: HashMap<String, usize>,
}

impl<'a> Folder<'a> {
    fn open(path: &'a Path, tool: Tool, config: &'a Config, now: Timestamp) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Fault::bad_input(format!("{} is not a folder", path.display())).fix("give --to a folder"));
        }
        let opened = fs::create_dir_all(path).and_then(|()| Ok((path.canonicalize()?, load::routine_files(path)?)));
        let (real, files) = opened.map_err(|error| Fault::io("write in", path, &error))?;
        let (mut earlier, mut names) = (HashMap::new(), HashSet::new());
        for snapshot in files.iter().filter_map(|file| load::snapshot(file, None).ok()) {
            let first = snapshot.text.lines().next().unwrap_or_default().trim_end().to_owned();
            earlier.insert(first, path.join(snapshot.file.file_name().unwrap_or_default()));
            names.extend(routine::parse(&snapshot).map(|it| it.routine.name.to_string()));
        }
        Ok(Self { path, real, tool, config, now, earlier, names, ids: HashMap::new(), stems: HashMap::new() })
    }

    fn mark(&mut self, job: &Job) -> String {
        let mark = Draft::mark(self.tool, &job.id);
        match self.ids.entry(mark.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => mark,
            count => format!("{mark} ({count})"),
        }
    }

    fn free_name(&mut self, stem: &str) -> String {
        let (mut name, count) = (stem.to_owned(), self.stems.entry(stem.to_owned()).or_insert(1));
        while !self.names.insert(name.clone()) || self.real.join(format!("{name}.toml")).symlink_metadata().is_ok() {
            *count += 1;
            name = format!("{stem}-{count}");
        }
        format!("{name}.toml")
    }

    fn write(&mut self, mut job: Job, mark: &str) -> Result<Written> {
        fit_to_machine(&mut job);
        let name = self.free_name(&job.stem());
        let snapshot = |text| Snapshot {
            file: self.real.join(&name),
            format: Format::Toml,
            text,
            name: None,
            path: std::env::var("PATH").ok(),
            user_home: user_home(),
        };
        let attempt = |job: Job| -> Result<(Written, String)> {
            let title = job.name.clone();
            let mut draft = Draft::new(job, self.now);
            let times = draft.compare(&routine::parse(&snapshot(draft.as_if_on()))?.routine, self.now);
            let file = snapshot(draft.text(mark));
            let refusal = validate(&file, Source::Hand, self.config, self.now).err().map(|it| it.to_string());
            let Draft { off, lost: notes, .. } = draft;
            Ok((Written { job: title, file: self.path.join(&name), off, notes, times, refusal }, file.text))
        };
        // Codex's and Claude Code's jobs were written for that agent. The others' only name a model.
        let second_best = job.with_default_agent().filter(|_| matches!(self.tool, Tool::OpenClaw | Tool::Hermes));
        let best = attempt(job)?;
        let other = second_best.filter(|_| best.0.refusal.is_some()).map(attempt).transpose()?;
        let (written, text) = other.filter(|(it, _)| it.refusal.is_none()).unwrap_or(best);
        let failure = |error| Fault::io("write", &written.file, &error);
        File::create_new(&written.file).map_err(failure)?.write_all(text.as_bytes()).map_err(|error| {
            // A part of it would pass for the whole in the next import.
            let _ = fs::remove_file(&written.file);
            failure(error)
        })?;
        Ok(written)
    }
}

fn fit_to_machine(job: &mut Job) {
    let in_full =
        |dir: &PathBuf| dir.strip_prefix("~").ok().zip(user_home()).map_or(dir.clone(), |(it, home)| home.join(it));
    match job.dir.as_ref().map(in_full) {
        Some(dir) if !dir.is_absolute() || !dir.is_dir() => job.lacks_its_folder(),
        dir if job.worktree && !dir.iter().flat_map(|it| it.ancestors()).any(|it| it.join(".git").exists()) => {
            job.lacks_a_repository();
        }
        _ => {}
    }
}
