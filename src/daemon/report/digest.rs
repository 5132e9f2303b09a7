//! The night on one screen, however many runs it had.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{QuotaStatus, Reports, UsageRow, View, words};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::notice::{Item, Kind};
use crate::model::period::{Instant, Period};
use crate::model::run::{Outcome, Run, RunState};
use crate::model::schedule_state::Phase;
use crate::model::since::Since;
use crate::model::text::{counted, one_line};
use crate::model::tokens::Spend;
use crate::rules::lifecycle::{State, Wait};
use crate::rules::{budget, routine};
use crate::system::os::clock;
use crate::system::store::Failures;

const SHOWN: usize = 5;
const DEAREST: usize = 3;
const MAX_LOGINS: usize = 3;
const MAX_TEXT: usize = 140;
const MAX_UNREAD: u32 = 1000;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Digest {
    #[schemars(with = "Instant")]
    pub since: Timestamp,
    #[schemars(with = "Instant")]
    pub until: Timestamp,
    /// How many runs have ended with each outcome.
    pub outcomes: BTreeMap<String, u64>,
    pub at_work: u64,
    /// However old it is.
    pub needs_you: Section,
    /// Those with a branch to merge first, then the best proved.
    pub delivered: Section,
    /// A line for each routine.
    pub failed: Section,
    /// Branches from before `since` that are not merged.
    pub older_branches: u64,
    pub usage: Spend,
    /// The routines that spent most.
    pub dearest: Vec<UsageRow>,
    #[serde(default)]
    pub quota: Vec<QuotaStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Section {
    pub total: u64,
    /// The first few.
    pub lines: Vec<DigestLine>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DigestLine {
    pub routine: Option<RoutineName>,
    pub run: Option<RunId>,
    pub text: String,
    /// What to do about it.
    pub command: String,
    #[serde(skip)]
    pub waits_to_be_merged: bool,
}

impl DigestLine {
    fn new(routine: Option<&RoutineName>, run: Option<RunId>, text: &str, command: &str) -> Self {
        let text = routine.map_or_else(|| text.to_owned(), |name| format!("{name}: {text}"));
        let (text, command) = (one_line(&text, MAX_TEXT), format!("loopctl {command}"));
        Self { routine: routine.cloned(), run, text, command, waits_to_be_merged: false }
    }

    fn of(run: &Run, text: &str, verb: &str) -> Self {
        let item = run.item.as_ref().map(|item| format!("{}: ", one_line(item, 24))).unwrap_or_default();
        Self::new(Some(&run.routine), Some(run.id), &(item + text), &format!("{verb} {}", run.id))
    }
}

impl Section {
    /// A run whose row is damaged is counted, and not shown.
    fn of<T>(all: Vec<T>, line: impl Fn(T) -> Result<DigestLine>) -> Self {
        Self { total: all.len() as u64, lines: all.into_iter().filter_map(|it| line(it).ok()).take(SHOWN).collect() }
    }
}

impl Reports {
    /// By default, of the last 24 hours.
    pub fn digest(&self, since: Option<Since>) -> Result<Digest> {
        let until = clock::now();
        let since = since.unwrap_or(Since::Ago(Period::hours(24))).resolve(until, &self.config.timezone)?;
        self.view(|view| {
            let night = view.db.night(since)?;
            let is_older =
                |id: &RunId| view.brief_run(*id).is_ok_and(|run| run.went_well() && run.ended_at < Some(since));
            let running = view.db.open_runs_in(RunState::Running)?;
            Ok(Digest {
                since,
                until,
                outcomes: night.outcomes.iter().map(|(outcome, count)| (outcome.to_string(), *count)).collect(),
                at_work: running.iter().filter(|run| !view.dead.contains(&run.id)).count() as u64,
                needs_you: Section::of(self.needs(&view)?, Ok),
                delivered: Section::of(night.delivered, |id| delivered(&view, id)),
                failed: Section::of(night.failures, |it| failed(&view, &it)),
                older_branches: view.db.unsettled_worktrees()?.into_iter().map(|tree| tree.run).filter(is_older).count()
                    as u64,
                usage: night.usage.iter().map(|row| row.spend).reduce(|sum, it| sum + it).unwrap_or_default(),
                quota: super::quota::quotas(view.db, &self.config, None, until)?,
                dearest: night.usage.into_iter().take(DEAREST).collect(),
            })
        })
    }

    fn is_out_of_budget(&self, view: &View<'_>, name: &RoutineName) -> bool {
        let look = || {
            let routine = routine::parse(&view.db.snapshot(name, view.db.named(name)?.revision)?)?.routine;
            let today = self.config.timezone.to_datetime(clock::now()).date();
            view.db.gauges(&budget::limits(&routine, &self.config), Some(name), None, today)
        };
        look().is_ok_and(|gauges| budget::used_up(&gauges).is_some())
    }

    /// What holds up most comes first.
    fn needs(&self, view: &View<'_>) -> Result<Vec<DigestLine>> {
        let of_all = |text: &str, command| DigestLine::new(None, None, text, command);
        let trouble = self.health.as_ref().map_or(Some("loopd is not running"), |health| health.trouble.as_deref());
        let mut lines: Vec<_> = trouble.map(|text| of_all(text, "doctor")).into_iter().collect();
        lines.extend(view.db.is_braked()?.then(|| of_all("the brake is on", "resume --all")));
        let of_item = |item: &Item, text: &str, command: &str| {
            let first_paragraph = item.text.split("\n\n").next().unwrap_or_default();
            DigestLine::new(Some(&item.routine), item.run, &format!("{text}{first_paragraph}"), command)
        };
        lines.extend(view.db.requests()?.iter().filter_map(|item| match (item.kind, item.run?) {
            (Kind::Question, run) => Some(of_item(item, "it asks: ", &format!("reply {run} TEXT"))),
            (_, run) => Some(of_item(item, "it waits for approval: ", &format!("approve {run}"))),
        }));
        let held = view.db.open_runs_in(RunState::Waiting)?.into_iter().filter(|run| run.is_held);
        lines.extend(held.map(|run| {
            DigestLine::new(Some(&run.routine), Some(run.id), "you hold this run", &format!("resume {}", run.id))
        }));
        let waiting = view.db.open_runs_in(RunState::Waiting)?.into_iter();
        let mut at_quota: Vec<_> = waiting.filter(|run| matches!(run.state, State::Waiting(Wait::Quota(_)))).collect();
        at_quota.dedup_by(|one, other| one.routine == other.routine);
        let at_quota = at_quota.into_iter().filter_map(|run| view.brief_run(run.id).ok());
        lines.extend(at_quota.map(|run| DigestLine::of(&run, run.gist(), "show")));
        for item in view.db.inbox(false, MAX_UNREAD)? {
            let is_paused = || {
                Ok::<_, crate::model::fault::Fault>(
                    view.db.record(&item.routine)?.is_some_and(|it| it.standing.phase == Phase::Paused),
                )
            };
            lines.extend(match item.kind {
                Kind::Pause if is_paused()? => {
                    Some(of_item(&item, "it has paused: ", &format!("resume {}", item.routine)))
                }
                Kind::Budget if !self.is_out_of_budget(view, &item.routine) => None,
                Kind::Blocked if !is_still_blocked(view, &item) => None,
                Kind::Blocked | Kind::Escalation | Kind::Unhandled | Kind::Budget => Some(of_item(&item, "", "inbox")),
                Kind::Problem if !item.cleared => Some(of_item(&item, "", "inbox")),
                _ => None,
            });
        }
        Ok(lines)
    }
}

/// As far as the run that said so knows.
fn is_still_blocked(view: &View<'_>, item: &Item) -> bool {
    let progress = item.run.and_then(|run| view.db.progress(run).ok().flatten());
    progress.is_none_or(|it| it.obstacles.listed.iter().any(|task| item.text.ends_with(task.as_str())))
}

fn delivered(view: &View<'_>, id: RunId) -> Result<DigestLine> {
    let (run, proof) = (view.brief_run(id)?, view.db.proof(id)?);
    let how = match &proof {
        Some(proof) if run.outcome == Some(Outcome::Verified) => {
            let tests = proof
                .tests_before
                .zip(proof.tests_after)
                .map(|(before, after)| format!(", tests {} → {}", before.0, after.0));
            let edits = (!proof.tests_changed.is_empty()).then(|| ", test files edited".to_owned());
            let clean = if proof.clean { " in a clean checkout" } else { " in its own folder" };
            [clean.to_owned()].into_iter().chain(tests).chain(edits).collect()
        }
        Some(proof) if !proof.remarks.is_empty() => format!(": {}", proof.remarks[0]),
        _ if run.outcome == Some(Outcome::Ok) => ", with no check".to_owned(),
        _ => format!(": {}", run.gist()),
    };
    let how = how + &run.pr_url.as_ref().map(|url| format!("; {url}")).unwrap_or_default();
    let waits =
        run.branch.is_some() && run.pr_url.is_none() && view.db.worktree(id)?.is_some_and(|it| it.settled.is_none());
    let line = DigestLine::of(&run, &format!("{}{how}", run.label()), if waits { "merge" } else { "show" });
    Ok(DigestLine { waits_to_be_merged: waits, ..line })
}

fn failed(view: &View<'_>, Failures { count, latest }: &Failures) -> Result<DigestLine> {
    let run = view.brief_run(*latest)?;
    let times = if *count > 1 { format!("{count} runs, the last ") } else { String::new() };
    Ok(DigestLine::of(&run, &format!("{times}{}: {}", run.label(), run.gist()), "show"))
}

impl Digest {
    /// At most 22 lines, and one for each login. `heading` styles the start of each part.
    pub fn lines(&self, heading: impl Fn(&str) -> String) -> Vec<String> {
        let span = Period::between(self.since, self.until).rounded();
        let mut outcomes: Vec<_> = self.outcomes.iter().collect();
        outcomes.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let mut counts: Vec<_> = outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        counts.extend(counts.is_empty().then(|| "no run has ended".to_owned()));
        let at_work = if self.at_work > 0 { format!("; {} at work", self.at_work) } else { String::new() };
        let mut lines = vec![format!("{} {}{at_work}", heading(&format!("In the last {span}:")), counts.join(", "))];

        let (runs, sections) = (format!("runs --since {span}"), [&self.needs_you, &self.delivered, &self.failed]);
        let width = sections.iter().flat_map(|it| &it.lines).map(|line| line.command.len()).max().unwrap_or(0).min(28);
        let titles = [("Needs you", "inbox"), ("Delivered", &runs), ("Failed", &runs)];
        for ((title, more), Section { total, lines: shown }) in titles.into_iter().zip(sections) {
            let rest = match total - shown.len() as u64 {
                _ if *total == 0 => " nothing".to_owned(),
                0 => String::new(),
                rest => format!(" these and {rest} more; see `loopctl {more}`"),
            };
            lines.push(format!("{}{rest}", heading(&format!("{title}:"))));
            lines.extend(shown.iter().map(|line| format!("  {:width$}  {}", line.command, line.text)));
        }
        lines.extend((self.older_branches > 0).then(|| {
            format!(
                "{} not merged; `loopctl gc` lists them",
                counted(self.older_branches, "older branch is", "older branches are")
            )
        }));
        let share =
            |row: &UsageRow| format!("{} {}", row.key, words::dollars(&row.spend).unwrap_or(words::tokens(&row.spend)));
        let most: Vec<_> = self.dearest.iter().map(share).collect();
        let cost = if most.is_empty() {
            "nothing".to_owned()
        } else {
            format!("{} ({})", words::spent(&self.usage), most.join(", ")).replace(") (", "; ")
        };
        lines.push(format!("{} {cost}", heading("Cost:")));
        let quotas = QuotaStatus::lines(&self.quota, self.until).into_iter().take(MAX_LOGINS);
        lines.extend(quotas.map(|(line, _)| format!("{} {line}", heading("Quota:"))));
        lines
    }
}
