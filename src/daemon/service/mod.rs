//! Every operation and query, as a function. The API calls them in the daemon; `loopctl` calls them itself for what needs
//! no daemon, or where there is none.

mod attach;
pub mod branches;
mod digest;
mod edit;
mod foreground;
mod hooks;
pub mod import;
mod outlook;
mod publish;
mod publisher;
mod routines;
mod start;
mod steering;
mod tokens;

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

pub use self::attach::{Attachment, Presence};
pub use self::edit::{EditRequest, RoutineText};
pub use self::foreground::Foreground;
pub use self::routines::{AddReply, AddRequest, LineRequest};
pub use self::start::{Daemon, work_for_pool};
pub use self::steering::Undone;
use super::channels::{self, Trial};
use super::command::{Command, Handle, Health, Receipt};
use super::report::Reports;
use super::{engine, ops, run};
use crate::model::config::Config;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RoutineName, RunId, Target};
use crate::model::notice::ItemId;
use crate::model::remedy::Remedy;
use crate::model::run::{Cause, Outcome};
use crate::model::steering::Steer;
use crate::model::story::Word;
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::Store;

#[derive(Clone)]
pub struct Service {
    pub places: Arc<Places>,
    store: Store,
    engine: Option<Handle>,
    looks: outlook::Looks,
}

impl Service {
    /// Outside the daemon. It records the end of any `loopctl run` that has died, as a daemon would.
    pub async fn alone(places: Arc<Places>) -> Result<Self> {
        let store = Store::open(&places.database())?;
        run::foreground::end_the_dead(&store, &places).await?;
        Ok(Self { places, store, engine: None, looks: Default::default() })
    }

    pub async fn close(self) {
        self.store.close().await;
    }

    /// `None` outside the daemon.
    pub fn health(&self) -> Option<Health> {
        self.engine.as_ref().map(|engine| engine.health.borrow().clone())
    }

    pub fn config(&self) -> Arc<Config> {
        self.reports().config
    }

    /// How many runs of each routine have had each outcome since the daemon started.
    pub fn ended(&self) -> Vec<(RoutineName, Outcome, u64)> {
        let counts = self.engine.as_ref().and_then(|engine| engine.ended.lock().ok());
        counts
            .iter()
            .flat_map(|counts| counts.iter())
            .map(|((name, outcome), count)| (name.clone(), *outcome, *count))
            .collect()
    }

    /// Marked as changed by each commit of this process.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.store.commits.clone()
    }

    fn reports(&self) -> Reports {
        let places = Arc::clone(&self.places);
        match self.health() {
            Some(health) => Reports { places, config: Arc::clone(&health.config), health: Some(health) },
            None => Reports::alone(places),
        }
    }

    pub async fn report<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reports) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reports = self.reports();
        blocking(move || query(&reports)).await
    }

    /// A run's id, or the name of a routine for its latest run.
    pub async fn run_id(&self, text: &str) -> Result<RunId> {
        match text.parse()? {
            Target::Run(id) => Ok(id),
            name => self.report(|reports| reports.run_id(name)).await,
        }
    }

    /// With no daemon, it takes the few commands that start nothing by themselves.
    pub async fn command(&self, command: Command) -> Result<Receipt> {
        if let Some(engine) = &self.engine {
            return engine.command(command).await;
        }
        let down = || Fault::new(FaultKind::DaemonDown, "loopd is not running");
        let (config, file) = (self.config(), self.places.daemon_lock());
        // A daemon that is just starting would not learn of runs that are let go. It does heed a brake that is pulled.
        let no_daemon = match command {
            Command::ResumeAll | Command::Steer(..) => {
                Some(Lock::try_file(&file).map_err(|it| Fault::io("lock", &file, &it))?.ok_or_else(down)?)
            }
            _ => None,
        };
        let obeyed = self.store.write(move |db| match command {
            Command::Brake => engine::obey_alone(db, &config, command),
            Command::ResumeAll if db.is_braked()? => engine::obey_alone(db, &config, command),
            // `loopctl run` owns its run, and finds the answer itself.
            Command::Say(id, word) if db.run(id).is_ok_and(|run| run.trigger == Cause::Foreground) => {
                ops::hear(db, id, word, clock::now()).map(|_| Receipt { runs: vec![id], ..Receipt::default() })
            }
            Command::Steer(id, Steer::Tell { .. }) if db.run(id)?.trigger != Cause::Foreground => Err(down()),
            Command::Steer(..) => engine::obey_alone(db, &config, command),
            _ => Err(down()),
        });
        obeyed.await.inspect(|_| drop(no_daemon))
    }

    /// `shown` is the request that its owner saw, which may have been answered since, and followed by another.
    pub async fn say(&self, id: RunId, word: Word, shown: Option<ItemId>) -> Result<Receipt> {
        let requests = self.store.read(|db| db.requests()).await?;
        if shown.is_some_and(|shown| !requests.iter().any(|it| it.id == shown && it.run == Some(id))) {
            return Err(Fault::conflict(format!("that request of run {id} is no longer open")).remedy(Remedy::SeeInbox));
        }
        self.command(Command::Say(id, word)).await
    }

    /// What has come in after that stays unread.
    pub async fn mark_read_until(&self, moment: Timestamp) -> Result<Receipt> {
        self.command(Command::MarkRead(Some(self.store.read(move |db| db.unread_until(moment)).await?))).await
    }

    pub async fn test_channels(&self, names: Vec<String>) -> Result<Vec<Trial>> {
        channels::test(names, &self.config(), &self.places).await
    }
}
