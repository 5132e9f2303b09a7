//! Where events come from: a file for each source. Each stores what it hears, and then nudges the engine.

mod file_watch;
mod files;
mod issues;
mod polling;
mod pulls;
#[cfg(test)]
mod pulls_tests;
mod run_intervals;
pub mod webhook;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

pub use self::run_intervals::RunIntervals;
use crate::daemon::command::{Handle, Hooked};
use crate::daemon::ops::Ops;
use crate::model::config::Config;
use crate::model::event::{Source, SourceId};
use crate::model::fault::Result;
use crate::model::id::{Revision, RoutineName};
use crate::model::notice::{Alert, Kind};
use crate::model::routine::Routine;
use crate::model::schedule_state::RoutineState;
use crate::system::os::clock;
use crate::system::os::fs_watch::FsWatch;
use crate::system::os::places::Places;
use crate::system::store::{SourceRow, Store};

/// `None` for a source whose events are brought to loopd.
fn listener(source: &Source) -> Option<&dyn Listener> {
    match source {
        Source::File(watch) => Some(watch),
        Source::GithubPr(watch) => Some(watch),
        Source::GithubIssue(watch) => Some(watch),
        Source::Webhook(_) | Source::After(_) => None,
    }
}

/// A source that has to be looked at.
trait Listener {
    /// The task that does so. A routine that is not active has finished, and may still have something to post.
    fn listen(&self, post: Post, shared: &Shared, is_active: bool) -> Option<BoxFuture<'static, ()>>;
}

/// What the listeners of all routines have in common.
struct Shared {
    places: Arc<Places>,
    intervals: RunIntervals,
    fs_watch: FsWatch,
    /// Held while GitHub is asked, which wants one request at a time. It holds the end of a rate limit.
    github: Arc<Mutex<Timestamp>>,
}

pub struct Listeners {
    store: Store,
    engine: Handle,
    hooked: watch::Sender<Hooked>,
    shared: Shared,
    /// Dropping a set ends its tasks.
    tasks: HashMap<RoutineName, ((Revision, RoutineState), JoinSet<()>)>,
}

/// What one listener works for.
#[derive(Clone)]
struct Post {
    store: Store,
    engine: Handle,
    routine: Arc<Routine>,
    source: SourceId,
}

impl Listeners {
    pub fn new(
        store: Store,
        places: Arc<Places>,
        engine: Handle,
        hooked: watch::Sender<Hooked>,
        intervals: RunIntervals,
    ) -> Self {
        let shared = Shared { places, intervals, fs_watch: FsWatch::default(), github: Arc::default() };
        Self { store, engine, hooked, shared, tasks: HashMap::new() }
    }

    /// A paused routine still takes webhooks, which nobody would send again. Files and GitHub are looked at on resume.
    pub fn set(&mut self, routine: &Arc<Routine>, revision: Revision, state: RoutineState, polls: bool) {
        let name = &routine.name;
        let has_hooks = routine.hooks().next().is_some() && state != RoutineState::Finished;
        self.hooked.send_modify(|hooked| match has_hooks {
            true => drop(hooked.insert(name.clone(), Arc::clone(routine))),
            false => drop(hooked.remove(name)),
        });
        if !polls || routine.on.is_empty() {
            self.tasks.remove(name);
        } else if self.tasks.get(name).is_none_or(|(running, _)| *running != (revision, state)) {
            self.tasks.insert(name.clone(), ((revision, state), self.spawn(routine, state == RoutineState::Active)));
        }
    }

    fn spawn(&self, routine: &Arc<Routine>, is_active: bool) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        for source in routine.on.iter().map(|subscription| &subscription.source) {
            let (store, engine) = (self.store.clone(), self.engine.clone());
            let post = Post { store, engine, routine: Arc::clone(routine), source: source.id() };
            if let Some(task) = listener(source).and_then(|it| it.listen(post, &self.shared, is_active)) {
                tasks.spawn(task);
            }
        }
        tasks
    }
}

impl Post {
    fn config(&self) -> Arc<Config> {
        Arc::clone(&self.engine.health.borrow().config)
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(Ops<'_>, &SourceId) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (config, routine, source) = (self.config(), Arc::clone(&self.routine), self.source.clone());
        self.store
            .write(move |db| {
                work(Ops { db, config: &config, routine: &routine, now: clock::now(), sends: true }, &source)
            })
            .await
    }

    /// For after a write that left something to plan or to send.
    fn nudge(&self) {
        self.engine.nudge(self.routine.name.clone());
    }

    /// Records why it cannot listen, or that it can. Its owner is told when that begins.
    async fn note_trouble(&self, trouble: Option<String>) {
        let note = move |ops: Ops<'_>, source: &SourceId| {
            let Some(row) = ops.db.source(&ops.routine.name, source)?.filter(|row| row.trouble != trouble) else {
                return Ok(false);
            };
            let news = trouble
                .as_ref()
                .filter(|_| row.trouble.is_none())
                .map(|why| format!("There is trouble with `{source}`: {why}"));
            news.iter().try_for_each(|text| ops.raise(Alert::new(Kind::Warning, text)))?;
            ops.db.save_source(&ops.routine.name, &SourceRow { trouble, ..row }).map(|()| news.is_some())
        };
        if self.write(note).await == Ok(true) {
            self.nudge();
        }
    }
}
