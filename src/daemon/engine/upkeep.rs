//! Pruning old runs, sweeping up worktrees and backing up the database: at start, after a reload, and on tokio-cron-scheduler's clock.

use std::fs;
use std::io::ErrorKind;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::{Mutex, watch};
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::daemon::command::Health;
use crate::daemon::run::worktree;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::system::git;
use crate::system::os::clock;
use crate::system::os::places::Places;
use crate::system::store::{self, Db, Store};

/// The backup is daily, but is looked at hourly: a laptop may be asleep at any one hour of every day.
pub const HOURLY: &str = "0 17 * * * *";
const KEPT_BACKUPS: usize = 7;
/// However short `keep_runs` is, a delivery is known again for this long.
const DUPLICATES_FOR: Period = Period::hours(7 * 24);
const PRUNED_AT_ONCE: u32 = 500;

struct Upkeep {
    store: Store,
    places: Arc<Places>,
    health: watch::Receiver<Health>,
    one_at_a_time: Mutex<()>,
}

pub async fn start(
    store: Store,
    places: Arc<Places>,
    health: watch::Receiver<Health>,
    cron: &str,
) -> Result<JobScheduler> {
    let upkeep = Arc::new(Upkeep { store, places, health, one_at_a_time: Mutex::new(()) });
    tokio::spawn(Arc::clone(&upkeep).follow_config());
    let schedule = async {
        let scheduler = JobScheduler::new().await?;
        scheduler.add(Job::new_async(cron, move |_, _| Box::pin(Arc::clone(&upkeep).perform()))?).await?;
        scheduler.start().await.map(|()| scheduler)
    };
    schedule.await.map_err(|error| Fault::failed(format!("cannot schedule the upkeep: {error}")))
}

/// For runs that ended with nobody to retire their worktree: one that was waiting, or whose owner died.
pub async fn sweep_worktrees(store: Store, places: Arc<Places>) {
    let swept = worktree::sweep(&store, &places).await.unwrap_or_default();
    for (run, fault) in swept.into_iter().filter_map(|(run, result)| Some((run.0, result.err()?))) {
        tracing::warn!(run, "the worktree of run {run} is left in place: {fault}");
    }
}

impl Upkeep {
    /// Now, and at each reload, so that a shorter `keep_runs` frees a full disk at once.
    async fn follow_config(self: Arc<Self>) {
        let mut health = self.health.clone();
        loop {
            let config = Arc::clone(&health.borrow().config);
            Arc::clone(&self).perform().await;
            if health.wait_for(|health| !Arc::ptr_eq(&health.config, &config)).await.is_err() {
                return;
            }
        }
    }

    async fn perform(self: Arc<Self>) {
        let _turn = self.one_at_a_time.lock().await;
        // Apart, as it may wait for a worker.
        tokio::spawn(sweep_worktrees(self.store.clone(), Arc::clone(&self.places)));
        let now = clock::now();
        if let Err(fault) = self.prune(now).await {
            tracing::warn!("old runs were not pruned: {fault}");
        }
        let places = Arc::clone(&self.places);
        if let Ok(Err(fault)) = tokio::task::spawn_blocking(move || back_up(&places, now)).await {
            tracing::warn!("the database was not backed up: {fault}");
        }
    }

    async fn prune(&self, now: Timestamp) -> Result<()> {
        let Some(keep) = self.health.borrow().config.keep_runs else { return Ok(()) };
        let cutoff = keep.before(now);
        loop {
            let places = Arc::clone(&self.places);
            // Folders go first: that frees a full disk, and a crash in between leaves no folder without a row.
            let clear = self.store.read(move |db| {
                let old = db.runs_ended_before(cutoff, PRUNED_AT_ONCE)?;
                for folder in old.iter().map(|id| places.run(*id)) {
                    if let Err(fault) = git::forget(&folder) {
                        tracing::warn!("the checkpoints of an old run are left in place: {fault}");
                    }
                    if let Some(error) =
                        fs::remove_dir_all(&folder).err().filter(|error| error.kind() != ErrorKind::NotFound)
                    {
                        tracing::warn!("{}", Fault::io("remove", &folder, &error));
                    }
                }
                Ok(old)
            });
            let old = clear.await?;
            if old.is_empty() {
                let rest = move |db: Db<'_>| {
                    db.delete_revisions_before(cutoff)?;
                    db.delete_spent_worktrees()?;
                    db.delete_spent_proposals()?;
                    db.delete_items_before(cutoff)?;
                    db.delete_events_before(cutoff.min(DUPLICATES_FOR.before(now)))?;
                    db.delete_chat_before(cutoff.min(DUPLICATES_FOR.before(now)))?;
                    db.delete_tasks_gone_before(cutoff)
                };
                return self.store.write(rest).await;
            }
            self.store.write(move |db| db.delete_runs(&old, cutoff)).await?;
        }
    }
}

/// Makes today's backup unless it exists, and drops the oldest.
fn back_up(places: &Places, now: Timestamp) -> Result<()> {
    let folder = places.backups();
    let today = folder.join(format!("loopd-{}.db", TimeZone::UTC.to_datetime(now).date()));
    if today.exists() {
        return Ok(());
    }
    store::back_up(&places.database(), &today)?;
    let files = fs::read_dir(&folder).map_err(|error| Fault::io("read", &folder, &error))?.flatten();
    let is_ours = |name: &str| {
        name.strip_prefix("loopd-")
            .and_then(|it| it.strip_suffix(".db"))
            .is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok())
    };
    let mut older: Vec<_> =
        files.filter(|file| is_ours(&file.file_name().to_string_lossy())).map(|file| file.path()).collect();
    older.retain(|file| *file != today);
    older.sort();
    older
        .iter()
        .rev()
        .skip(KEPT_BACKUPS - 1)
        .try_for_each(|file| fs::remove_file(file).map_err(|error| Fault::io("remove", file, &error)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::config::Config;

    fn backups(places: &Places) -> Vec<String> {
        let files = fs::read_dir(places.backups()).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            files.map(|file| file.file_name().into_string().unwrap()).filter(|name| name != "partial").collect();
        names.sort();
        names
    }

    #[tokio::test]
    async fn a_week_of_daily_backups_is_kept() {
        let home = tempfile::tempdir().unwrap();
        let places = Places::under(home.path().to_owned());
        let _store = Store::open(&places.database()).unwrap();
        let first: Timestamp = "2027-01-01T00:30:00Z".parse().unwrap();
        (0..20).for_each(|half_day| back_up(&places, Period::hours(12 * half_day).after(first)).unwrap());
        assert_eq!(backups(&places), (4..=10).map(|day| format!("loopd-2027-01-{day:02}.db")).collect::<Vec<_>>());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_scheduler_repeats_the_upkeep() {
        let home = tempfile::tempdir().unwrap();
        let places = Arc::new(Places::under(home.path().to_owned()));
        let config = Arc::new(Config::new(TimeZone::UTC));
        let (_health, watcher) = watch::channel(Health {
            config,
            up_since: clock::now(),
            listen: None,
            problems: Vec::new(),
            trouble: None,
            damaged: Default::default(),
        });
        let store = Store::open(&places.database()).unwrap();
        let _scheduler = start(store, Arc::clone(&places), watcher, "* * * * * *").await.unwrap();
        for _ in 0..2 {
            let appears = async {
                while backups(&places).is_empty() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(60), appears).await.unwrap();
            fs::remove_file(places.backups().join(&backups(&places)[0])).unwrap();
        }
    }
}
