//! How a driver gives its run back.

use jiff::Timestamp;

use super::Ops;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::model::run::Ending;
use crate::model::step::Stop;
use crate::model::story::Request;
use crate::model::trouble::{HeldBy, Hold};
use crate::rules::lifecycle::{Event, Lineup, Wait};
use crate::rules::policy::RunProgress;
use crate::system::store::conversation_key;

#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    Ended(Box<Ending>),
    Waits(Box<RunProgress>, LeftOff),
}

impl From<Ending> for Conclusion {
    fn from(ending: Ending) -> Self {
        Self::Ended(Box::new(ending))
    }
}

/// Why a run is to go on later.
#[derive(Debug, Clone, PartialEq)]
pub enum LeftOff {
    Brake,
    Restart,
    Refresh,
    /// To take in an order of its owner's.
    Steer,
    Held,
    /// Another run wants its slot.
    Slot {
        not_before: Option<Timestamp>,
    },
    /// For its provider or a quota.
    Agent(Hold, Lineup),
    Person(Request),
    Children,
}

impl LeftOff {
    /// `None` where the stop is the run's end.
    pub fn for_stop(stop: Stop, routine: &Routine) -> Option<Self> {
        match stop {
            // Half a script cannot be taken up again, and running it anew would do that half twice.
            Stop::Brake => (routine.goes_on() || routine.uses_agent()).then_some(Self::Brake),
            Stop::Refresh => Some(Self::Refresh),
            Stop::Steer => Some(Self::Steer),
            Stop::Pause => Some(Self::Held),
            Stop::Shutdown => routine.goes_on().then_some(Self::Restart),
            Stop::Asked | Stop::Removed => None,
        }
    }

    pub fn describe(&self, run: RunId) -> String {
        match self {
            Self::Brake => "it was stopped by `pause --all`, and goes on when resumed".to_owned(),
            Self::Restart => "loopd stopped, and it goes on when loopd starts again".to_owned(),
            Self::Refresh => "it goes on in a new conversation".to_owned(),
            Self::Steer => "it goes on, as its owner has told it".to_owned(),
            Self::Held => format!("its owner holds it; `loopctl resume {run}` lets it go on"),
            Self::Slot { .. } => "it lends its slot to another run, between two passes".to_owned(),
            Self::Agent(hold, _) => hold.reason.clone(),
            Self::Person(request) => request.describe(run),
            Self::Children => "it waits for its children".to_owned(),
        }
    }

    fn event(&self) -> Event {
        match self {
            Self::Brake => Event::Wait(Wait::Brake),
            Self::Held => Event::Wait(Wait::Pause),
            Self::Restart | Self::Refresh | Self::Steer => Event::Leave,
            Self::Slot { .. } => Event::Yield,
            Self::Agent(hold, _) => Event::Wait(Wait::out(hold)),
            Self::Person(request) => Event::Wait(Wait::Person(request.awaited)),
            Self::Children => Event::Wait(Wait::Children),
        }
    }

    pub fn record(&self, ops: Ops<'_>, run: RunId, progress: &RunProgress) -> Result<()> {
        let mut progress = progress.clone();
        match self {
            Self::Person(request) => ops.ask(run, request)?,
            Self::Agent(hold, lineup) => {
                ops.db.save_lineup(run, lineup)?;
                // With the wait itself, so that no role can wait for a hold that nobody has stored.
                if hold.by == HeldBy::Provider {
                    ops.db.put_on_hold(hold)?;
                }
                progress.forget_gates();
            }
            Self::Refresh => {
                let child = progress.fan.child_of.as_ref().map(|_| run);
                ops.db.forget_conversation(&conversation_key(&ops.routine.name, child))?;
            }
            Self::Brake | Self::Held => progress.forget_gates(),
            Self::Restart | Self::Steer | Self::Slot { .. } | Self::Children => {}
        }
        ops.db.save_progress(run, &progress)?;
        ops.db.advance(run, &self.event(), Some(&self.describe(run)), ops.now).map(drop)
    }
}
