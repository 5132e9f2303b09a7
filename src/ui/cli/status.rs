//! `loopctl status`

use jiff::Timestamp;

use super::Cli;
use super::style::{self, BAD, BOLD, BUSY, DIM, GOOD, WARY, paint, plain};
use crate::daemon::report::{QuotaStatus, RoutineStatus, Status, TaskTimes, words};
use crate::model::check::GoalState;
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::limit::{Gauge, Window};
use crate::model::period::Period;
use crate::model::routine::LINE_ORIGIN;
use crate::model::run::{Run, RunState, WaitsFor};
use crate::model::schedule_state::RoutineState;
use crate::model::text::{counted, one_line};
use crate::system::os::clock;

const BAR: u64 = 5;

impl Cli {
    pub(super) async fn read_status(&self, name: Option<&RoutineName>) -> Result<Status> {
        let query = [("routine", name.map(RoutineName::to_string))];
        self.client
            .read("status", &query, |reports| {
                let mut status = reports.status(name)?;
                self.client.make_whole(reports, &mut status.routines).map(|()| status)
            })
            .await
    }

    pub(super) async fn status(&self, name: Option<RoutineName>) -> Result<()> {
        self.print(&self.read_status(name.as_ref()).await?, |status| text(status, name.is_some(), clock::now()));
        Ok(())
    }
}

pub fn text(status: &Status, is_of_one: bool, now: Timestamp) -> String {
    let body = match &status.routines[..] {
        [] => "No routines yet. Write one, then run `loopctl add FILE`.".to_owned(),
        [one] if is_of_one => detail(one, now),
        all => fleet(all, now),
    };
    let sections = [heading(status, now), body, notices(status)];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn heading(status: &Status, now: Timestamp) -> String {
    let daemon = match status.daemon.started_at {
        Some(since) => {
            let up = Period::between(since, now).rounded().max(Period::seconds(1));
            format!("loopd is {} {}", paint(GOOD, "running"), paint(DIM, format!("(up {up})")))
        }
        None => format!("loopd is {}: nothing starts until it does", paint(BAD, "not running")),
    };
    let unread = (status.unread > 0).then(|| paint(WARY, format!("{} unread; see `loopctl inbox`", status.unread)));
    let port = status.daemon.listen.map(|address| format!("listening on {address}"));
    let brake = status.brake.then(|| paint(WARY, "braked"));
    let daemon = [daemon].into_iter().chain(brake).chain(port).chain(unread).collect::<Vec<_>>().join(" · ");
    let shared = status.budget.iter().filter(|gauge| gauge.limit.window != Window::Run);
    let shared = shared.map(|it| format!("all routines: {}", gauge(it)));
    [daemon].into_iter().chain(shared).chain(quota(&status.quota, now)).collect::<Vec<_>>().join("\n")
}

pub fn quota(all: &[QuotaStatus], now: Timestamp) -> impl Iterator<Item = String> {
    let line = |(text, is_reached)| format!("quota of {}", if is_reached { paint(WARY, text) } else { plain(text) });
    QuotaStatus::lines(all, now).into_iter().map(line)
}

fn fleet(routines: &[RoutineStatus], now: Timestamp) -> String {
    let nothing = || paint(DIM, "-");
    let own_row = |routine: &RoutineStatus| {
        vec![
            paint(BOLD, &routine.name),
            state(routine, now),
            one_line(&routine.schedule, 28),
            routine.next_at.map_or_else(nothing, |at| next(at, now)),
            routine.last_run.as_ref().map_or_else(nothing, |run| last(run, routine, now)),
            routine.tightest().map_or_else(nothing, gauge),
        ]
    };
    let child_row =
        |[item, state, spent]: [String; 3]| vec![item, state, String::new(), String::new(), String::new(), spent];
    let rows = routines.iter().flat_map(|it| [own_row(it)].into_iter().chain(branches(it, now).map(child_row)));
    let (mut header, mut rows) =
        (vec!["NAME", "STATE", "SCHEDULE", "NEXT", "LAST RUN", "BUDGET"], rows.collect::<Vec<_>>());
    let mut table = style::table(&header, &[], rows.clone());
    // On a narrow terminal the schedule goes first: it is what its owner knows already.
    if !style::fits(&table) {
        header.remove(2);
        for row in &mut rows {
            row.remove(2);
            row[0] = style::clip_to(&row[0], 28);
        }
        table = style::table(&header, &[], rows);
    }
    style::with_remarks(
        &table,
        routines.iter().flat_map(|it| [it.remark()].into_iter().chain(it.children.iter().map(Run::gist))),
    )
}

/// The tree under a fan-out: each open child's item, state and spend.
fn branches(routine: &RoutineStatus, now: Timestamp) -> impl Iterator<Item = [String; 3]> {
    routine.children.iter().enumerate().map(move |(index, run)| {
        let twig = if index + 1 == routine.children.len() { "└" } else { "├" };
        let item = format!("{} {}", paint(DIM, twig), one_line(run.item.as_deref().unwrap_or_default(), 24));
        [
            item,
            activity(Some(run), routine.state, now),
            paint(DIM, format!("run {}, {}", run.id, style::spent(&run.usage))),
        ]
    })
}

fn state(routine: &RoutineStatus, now: Timestamp) -> String {
    let progress = routine.open_run.as_ref().or(routine.last_run.as_ref()).and_then(|run| run.progress.as_ref());
    let waiting = Some(routine.on.iter().map(|it| it.waiting).sum::<u64>()).filter(|count| *count > 0);
    let parts = [
        Some(if routine.damaged.is_some() {
            paint(BAD, "damaged")
        } else {
            activity(routine.open_run.as_deref(), routine.state, now)
        }),
        routine.open_run.as_ref().and_then(|run| run.items).map(|tally| tally.to_string()),
        progress.map(ToString::to_string),
        waiting.map(|it| counted(it, "event waits", "events wait")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn activity(run: Option<&Run>, state: RoutineState, now: Timestamp) -> String {
    match (run, state) {
        (Some(run @ Run { state: RunState::Running, started_at: Some(since), .. }), _) => {
            let pass = if run.passes > 1 { format!(", pass {}", run.passes) } else { String::new() };
            let (time, place) = (Period::between(*since, now).rounded(), run.whereabouts().map(|it| format!(" {it}")));
            paint(BUSY, format!("running {}{}{pass}", time.max(Period::seconds(1)), plain(place.unwrap_or_default())))
        }
        (Some(run @ Run { waits_for: Some(what), .. }), _) => {
            let waiting = words::waiting(run).unwrap_or_default();
            match what {
                _ if run.state == RunState::Queued => paint(BUSY, format!("queued, {waiting}")),
                WaitsFor::Pause | WaitsFor::Brake if state == RoutineState::Paused => {
                    paint(WARY, format!("paused, {waiting}"))
                }
                _ => paint(WARY, waiting),
            }
        }
        (_, RoutineState::Active) => paint(GOOD, state),
        (_, RoutineState::Paused) => paint(WARY, state),
        (_, RoutineState::Finished) => paint(DIM, state),
    }
}

fn next(at: Timestamp, now: Timestamp) -> String {
    if Period::between(at, now) > Period::seconds(2) { paint(WARY, "overdue") } else { style::relative(at, now) }
}

fn last(run: &Run, routine: &RoutineStatus, now: Timestamp) -> String {
    let verdict = routine.unmet_goal().map_or_else(|| style::verdict(run), |_| paint(WARY, "goal not met"));
    format!("{verdict} {}", style::relative(run.ended_at.unwrap_or(run.due_at), now))
}

fn goal(it: &GoalState) -> String {
    format!("{}: {}", if it.holds { paint(GOOD, "met") } else { paint(WARY, "not met") }, one_line(&it.found, 300))
}

fn gauge(gauge: &Gauge) -> String {
    let percent = gauge.percent();
    let filled = if gauge.spent.count() == 0 && percent == 0 { 0 } else { (percent.min(100) * BAR / 100).max(1) };
    let style = match percent {
        0..80 => GOOD,
        80..100 => WARY,
        _ => BAD,
    };
    let window = words::window(gauge.limit.window);
    let [full, empty] = [("■", filled), ("·", BAR - filled)].map(|(mark, count)| mark.repeat(count as usize));
    let reserved = if gauge.reserved.count() > 0 { format!(", {} reserved", gauge.reserved) } else { String::new() };
    format!("{}{} {}/{} {window}{reserved}", paint(style, full), paint(DIM, empty), gauge.spent, gauge.limit.amount)
}

fn detail(routine: &RoutineStatus, now: Timestamp) -> String {
    let run = |run: &Run| format!("{}, run {}\n{}", last(run, routine, now), run.id, one_line(run.gist(), 200));
    let open = |run: &Run| {
        format!(
            "run {} is {}, with {} and {}",
            run.id,
            style::verdict(run),
            counted(run.passes, "pass", "passes"),
            style::spent(&run.usage)
        )
    };
    let gauges: Vec<_> = routine.budget.iter().map(gauge).collect();
    let source = routine.file.as_ref().map_or(LINE_ORIGIN.to_owned(), |file| file.display().to_string());
    let task = |task: &TaskTimes| {
        let failures =
            if task.failures > 0 { paint(BAD, format!("failed {}×", task.failures)) } else { String::new() };
        vec![one_line(&task.name, 40), plain(&task.schedule), super::outline::next(task, now), failures]
    };
    let tasks = (!routine.tasks.is_empty())
        .then(|| style::table(&["NAME", "DUE", "NEXT", ""], &[], routine.tasks.iter().map(task)));
    let facts = style::facts([
        ("about", routine.description.as_ref().map(plain)),
        ("reason", routine.reason.as_ref().filter(|_| routine.state == RoutineState::Finished).map(plain)),
        ("schedule", Some(plain(&routine.schedule))),
        ("next", routine.next_at.map(|at| style::moment(at, now))),
        ("expires", routine.expires_at.map(|at| style::moment(at, now))),
        ("now", routine.open_run.as_deref().map(open)),
        ("status", routine.open_run.as_ref().and_then(|run| run.status.as_ref()).map(plain)),
        (
            "children",
            Some(branches(routine, now).map(|parts| parts.join("  ")).collect::<Vec<_>>().join("\n"))
                .filter(|it| !it.is_empty()),
        ),
        ("last", routine.last_run.as_deref().map(run)),
        (
            "trouble",
            routine.trouble.as_ref().filter(|it| routine.last_run.as_ref().is_some_and(|run| run.id != it.run)).map(
                |it| {
                    paint(
                        WARY,
                        format!("run {} ended {}, and none has succeeded since: {}", it.run, it.outcome, it.reason),
                    )
                },
            ),
        ),
        ("goal", routine.goal.as_ref().map(goal)),
        ("budget", (!gauges.is_empty()).then(|| gauges.join("\n"))),
        ("tasks", tasks),
        ("source", Some(plain(format!("{source}, revision {}", routine.revision)))),
    ]);
    format!("{} is {}\n{facts}", paint(BOLD, &routine.name), state(routine, now))
}

/// What needs a person.
fn notices(status: &Status) -> String {
    let trouble = status
        .daemon
        .trouble
        .iter()
        .map(|trouble| paint(BAD, format!("! nothing starts until it can be recorded: {trouble}")));
    let problems = status.daemon.problems.iter().map(|problem| paint(BAD, format!("! {problem}")));
    let stuck = status.outbox.iter().filter_map(|it| {
        Some(paint(
            BAD,
            format!(
                "! channel {}: {} waiting: {}",
                it.channel,
                counted(it.waiting, "message", "messages"),
                it.error.as_ref()?
            ),
        ))
    });
    let brake = status.brake.then(|| paint(WARY, "! the brake is on; `loopctl resume --all` releases it"));
    let notes = status.routines.iter().flat_map(|routine| {
        let paused = routine
            .reason
            .iter()
            .filter(|_| routine.state == RoutineState::Paused && !status.brake)
            .map(|why| format!("paused: {why}"));
        let held_up =
            routine.open_run.iter().filter(|run| routine.state != RoutineState::Paused || run.awaits.is_some());
        let without_worker = routine.children.iter().find(|run| run.state == RunState::Running && run.reason.is_some());
        paused
            .chain(held_up.map(|run| &**run).chain(without_worker).filter_map(|run| run.reason.clone()))
            .chain(routine.notes.iter().cloned())
            .chain(
                routine
                    .warning
                    .iter()
                    .map(|it| format!("{}; `loopctl restart {}` gives it a fresh context", it.text, routine.name)),
            )
            .map(|note| paint(WARY, format!("! {}: {note}", routine.name)))
    });
    trouble.chain(problems).chain(stuck).chain(brake).chain(notes).collect::<Vec<_>>().join("\n")
}
