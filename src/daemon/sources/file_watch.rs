//! Watching files. Each look compares them with what the store knows, so a restart misses nothing.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::files::{self, Scan, Stamp};
use super::{Listener, Post, RunIntervals, Shared};
use crate::daemon::ops::Ops;
use crate::model::event::{Arrival, Detail, Event, EventState, FileWatch, SourceId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::notice::{Alert, Kind};
use crate::model::period::Period;
use crate::model::routine::Work;
use crate::rules::triage::files::{Author, Change, SUSPECT, Witness, arrival, author};
use crate::system::os::clock;
use crate::system::os::fs_watch::Watch;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::work::agent::choice;
use crate::work::exec::transcript;

/// After a cue, so that the rest of a save has happened.
const PAUSE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_secs(2);
/// Even with cues, as a network disk gives none.
const SLOW_POLL: Duration = Duration::from_secs(30);
/// An agent needs longer than this to come upon somebody else's file and name it.
const TOO_SOON_TO_KNOW: Period = Period::seconds(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Known {
    stamp: Stamp,
    digest: String,
    is_own: bool,
}

/// A change that has yet to hold still.
struct Unsettled {
    stamp: Stamp,
    ripe_at: Instant,
    /// `None` is a file that was there before the trigger, and is only noted.
    author: Option<Author>,
}

struct Watcher {
    post: Post,
    watch: Arc<FileWatch>,
    places: Arc<Places>,
    intervals: RunIntervals,
    known: BTreeMap<String, Known>,
    unsettled: BTreeMap<String, Unsettled>,
    /// Until the files that were there have been noted: when the trigger was added.
    added_at: Option<Timestamp>,
}

impl Listener for FileWatch {
    fn listen(&self, post: Post, shared: &Shared, is_active: bool) -> Option<BoxFuture<'static, ()>> {
        let (places, intervals) = (Arc::clone(&shared.places), shared.intervals.clone());
        is_active.then(|| listen(post, self.clone(), places, intervals, shared.fs_watch.watch()).boxed())
    }
}

async fn listen(post: Post, watch: FileWatch, places: Arc<Places>, intervals: RunIntervals, mut changes: Watch) {
    let load = |ops: Ops<'_>, source: &SourceId| {
        let (db, name) = (ops.db, &ops.routine.name);
        let is_new = db.memory::<bool>(name, source)?.is_none();
        Ok((db.files(name, source)?, db.source(name, source)?.filter(|_| is_new).map(|row| row.since)))
    };
    let (known, added_at) = loop {
        match post.write(load).await {
            Ok(loaded) => break loaded,
            Err(_) => sleep(POLL).await,
        }
    };
    let mut it =
        Watcher { post, watch: Arc::new(watch), places, intervals, known, unsettled: BTreeMap::new(), added_at };
    let mut last_trouble = None;
    loop {
        let (began, routine, watch, places) =
            (Instant::now(), Arc::clone(&it.post.routine), Arc::clone(&it.watch), Arc::clone(&it.places));
        let look = move || {
            let scan = files::scan(&routine.dir, &watch, &places.state);
            Ok((scan.as_ref().is_ok_and(|scan| changes.listen_to(&scan.folders)), scan, changes))
        };
        let Ok((is_notified, scan, returned)) = blocking(look).await else { return };
        changes = returned;
        // Looking never takes more than a tenth of the time.
        let rest = began.elapsed() * 10;
        let odd = scan.as_ref().ok().and_then(|scan| scan.unnameable.clone());
        let failure = async { it.take_in(scan.map_err(Fault::failed)?).await }.await.err();
        let odd = odd.map(|name| format!("the name {name} is not UTF-8, so that file starts nothing; rename it"));
        let trouble = failure.as_ref().map(Fault::to_string).or(odd);
        let poll = Instant::now() + if is_notified && failure.is_none() { SLOW_POLL } else { POLL };
        let ripe = it.unsettled.values().map(|file| file.ripe_at).filter(|_| failure.is_none());
        let deadline = ripe.fold(poll, Instant::min);
        if last_trouble.replace(trouble.clone()).as_ref() != Some(&trouble) {
            it.post.note_trouble(trouble).await;
        }
        sleep(rest).await;
        if timeout_at(deadline, changes.bell.notified()).await.is_ok() {
            sleep(PAUSE).await;
        }
    }
}

impl Watcher {
    async fn take_in(&mut self, scan: Scan) -> Result<()> {
        self.unsettled.retain(|path, _| scan.files.contains_key(path));
        let gone: Vec<_> = self.known.keys().filter(|path| !scan.files.contains_key(*path)).cloned().collect();
        let mut witnesses = HashMap::new();
        for (path, stamp) in scan.files {
            let (known, earlier) = (self.known.get(&path), self.unsettled.get(&path));
            if earlier.map(|it| it.stamp).or(known.map(|it| it.stamp)) == Some(stamp) {
                continue;
            }
            let is_old = !self.watch.existing && self.added_at.is_some_and(|at| stamp.changed_at < at);
            let interval =
                self.intervals.at(&self.post.routine.name, stamp.changed_at).filter(|_| self.watch.ignore_own);
            let author = match (earlier.and_then(|it| it.author), interval) {
                _ if is_old => None,
                // Somebody's change is not undone by the run's writing on top of it.
                (Some(other @ Author::Other(_)), _) => Some(other),
                (_, None) => Some(Author::Other(0)),
                (_, Some(run)) => {
                    let is_fresh = known.is_some() || TOO_SOON_TO_KNOW.after(stamp.changed_at) > clock::now();
                    if let Entry::Vacant(slot) = witnesses.entry((run, is_fresh)) {
                        slot.insert(self.witness(run, is_fresh).await?);
                    }
                    let change =
                        Change { path: &path, is_new: known.is_none(), was_own: known.is_some_and(|it| it.is_own) };
                    witnesses.get(&(run, is_fresh)).map(|witness| author(&change, &self.post.routine.dir, run, witness))
                }
            };
            let settle = if let Some(Author::Other(_)) = author { self.watch.settle } else { Period::ZERO };
            self.unsettled.insert(path, Unsettled { stamp, author, ripe_at: Instant::now() + settle.as_duration() });
        }
        // A moment's grace, so that files which changed together go together.
        let now = Instant::now() + self.watch.settle.as_duration().min(PAUSE);
        let ripe: Vec<_> = self
            .unsettled
            .iter()
            .filter(|(_, it)| it.ripe_at <= now)
            .map(|(path, it)| (path.clone(), it.stamp, it.author))
            .collect();
        if ripe.is_empty() && gone.is_empty() && self.added_at.is_none() {
            Ok(())
        } else {
            self.record(ripe, gone).await
        }
    }

    async fn witness(&self, run: RunId, with_tool_calls: bool) -> Result<Witness> {
        let (routine, folder) = (&self.post.routine, self.places.run(run));
        let mut commands = match (&routine.work, choice::profile(&self.post.config(), routine, None)) {
            (Work::Shell(script), _) => script.clone(),
            (_, profile) => profile.map(|it| [it.leading_args, it.args].concat().join(" ")).unwrap_or_default(),
        };
        // A routine that watches one file by name has that name in its script, whether or not it writes it.
        if !self.watch.pattern.contains(['*', '?', '[', '{']) {
            commands.clear();
        } else if with_tool_calls && routine.uses_agent() {
            commands += &blocking(move || Ok(transcript::tool_calls(&folder))).await?;
        }
        let events = self.post.store.read(move |db| db.events_of(run)).await?;
        let file =
            |event: Event| if let Detail::File { path, echoes } = event.detail { Some((path, echoes)) } else { None };
        Ok(Witness { woken_by: events.into_iter().filter_map(file).collect(), commands })
    }

    async fn record(&mut self, ripe: Vec<(String, Stamp, Option<Author>)>, gone: Vec<String>) -> Result<()> {
        let dir = self.post.routine.dir.clone();
        let read = move |(path, stamp, author): (String, Stamp, _)| {
            (files::digest(&dir.join(&path), &stamp), path, stamp, author)
        };
        let (mut files, mut arrivals) = (gone.into_iter().map(|path| (path, None)).collect::<Vec<_>>(), Vec::new());
        for (digest, path, stamp, author) in
            blocking(move || Ok(ripe.into_iter().map(read).collect::<Vec<_>>())).await?
        {
            let known = self.known.get(&path);
            let change = Change { path: &path, is_new: known.is_none(), was_own: known.is_some_and(|it| it.is_own) };
            let author = author.filter(|_| known.is_none_or(|known| known.digest != digest));
            arrivals.extend(author.map(|author| arrival(&change, author)));
            let is_own = author.map_or(change.was_own, |author| matches!(author, Author::Own(_)));
            files.push((path, Some(Known { stamp, digest, is_own })));
        }
        let wakes = arrivals.iter().any(|arrival| arrival.skip.is_none());
        let files = self.post.write(move |ops, source| store(ops, source, &files, &arrivals).map(|()| files)).await?;
        for (path, known) in files {
            self.unsettled.remove(&path);
            match known {
                Some(known) => self.known.insert(path, known),
                None => self.known.remove(&path),
            };
        }
        self.added_at = None;
        if wakes {
            self.post.nudge();
        }
        Ok(())
    }
}

fn store(ops: Ops<'_>, source: &SourceId, files: &[(String, Option<Known>)], arrivals: &[Arrival]) -> Result<()> {
    let (db, name) = (ops.db, &ops.routine.name);
    let path_of = |detail: &Detail| if let Detail::File { path, .. } = detail { path.clone() } else { String::new() };
    let newer: HashSet<_> = arrivals.iter().filter(|it| it.skip.is_none()).map(|it| path_of(&it.detail)).collect();
    let gone: HashSet<_> = files.iter().filter(|(_, known)| known.is_none()).map(|(path, _)| path).collect();
    for event in db.waiting_events(name, source, None)? {
        let why = match path_of(&event.detail) {
            path if gone.contains(&path) => "the file is gone",
            path if newer.contains(&path) => "a later change took its place",
            _ => continue,
        };
        db.save_event(&Event { state: EventState::Skipped, reason: Some(why.to_owned()), ..event })?;
    }
    files.iter().try_for_each(|(path, known)| db.save_file(name, source, path, known.as_ref()))?;
    arrivals.iter().try_for_each(|arrival| db.add_event(name, source, arrival, ops.now).map(drop))?;
    if let Some(echo) = arrivals.iter().find(|it| matches!(it.detail, Detail::File { echoes: SUSPECT, .. })) {
        let text = format!(
            "Files keep turning up while it works; the last: {}. Those now wait a while. If it writes them itself, add \
             `ignore` to its trigger; if it never writes there, set ignore_own = false.",
            echo.summary
        );
        ops.raise(Alert::new(Kind::Warning, &text))?;
    }
    db.save_memory(name, source, &true)
}
