//! A routine's `on`: what each entry means, and how it is doing.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reports;
use crate::daemon::ops::Ops;
use crate::model::event::{Pacing, Source, SourceId, Subscription};
use crate::model::fault::Result;
use crate::model::period::{Instant, Period};
use crate::model::pull::Which;
use crate::model::routine::Routine;
use crate::model::text::counted;
use crate::rules::triage::pacing;
use crate::system::load::Surroundings;
use crate::system::store::Db;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TriggerMeaning {
    pub source: SourceId,
    /// Its options, in words.
    pub text: String,
    #[serde(flatten)]
    pub pacing: Pacing,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TriggerStatus {
    pub source: SourceId,
    pub waiting: u64,
    /// When those may start a run.
    #[schemars(with = "Option<Instant>")]
    pub next_at: Option<Timestamp>,
    /// Why it hears nothing, or holds back what it hears.
    pub trouble: Option<String>,
}

pub fn meaning(subscription: &Subscription) -> TriggerMeaning {
    let text = match &subscription.source {
        Source::File(watch) => {
            let existing = if watch.existing {
                "those that are there now count too"
            } else {
                "those that are there now do not count"
            };
            let ignored = (!watch.ignore.is_empty()).then(|| format!("; not {}", watch.ignore.join(", ")));
            format!("new or changed, and still for {}; {existing}{}", watch.settle, ignored.unwrap_or_default())
        }
        Source::Webhook(hook) => format!("POST /hooks/{}, with the secret in {}", hook.name, hook.secret_env),
        Source::After(chain) => {
            let listed =
                chain.outcomes.as_ref().map(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "));
            let change = if chain.on_change { ", and the run before it did not" } else { "" };
            format!("when a run of it {}{change}", listed.map_or("succeeds".to_owned(), |it| format!("ends {it}")))
        }
        Source::GithubPr(watch) => {
            let whose = match watch.which {
                Which::One(_) => "",
                Which::Mine => "your open pull requests, ",
                Which::Opened => "the pull requests that it opens, ",
            };
            let bots = watch.bots.iter().map(|bot| format!(" and {bot}")).collect::<String>();
            let may = [("push", watch.may.push), ("reply", watch.may.reply), ("rerun", watch.may.rerun)];
            let may = may.map(|(act, may)| format!("{act} {}", if may { "on" } else { "off" })).join(", ");
            format!("{whose}polled every {}; feedback from collaborators{bots}; {may}", watch.poll)
        }
        Source::GithubIssue(watch) => {
            format!("each open issue that somebody with write access labels so; polled every {}", watch.poll)
        }
    };
    TriggerMeaning { source: subscription.source.id(), text, pacing: subscription.pacing }
}

/// At most, by the flood guards and the gaps. `None` is no limit.
pub fn runs_a_day(routine: &Routine) -> Option<u64> {
    let most = |pacing: &Pacing| {
        let by_gap =
            Period::hours(24).as_millis().checked_div(pacing.min_gap.as_millis()).map(|it| it.unsigned_abs() + 1);
        by_gap.into_iter().chain(pacing.max_per_hour.map(|runs| 24 * u64::from(runs))).min()
    };
    routine.on.iter().map(|it| most(&it.pacing)).sum()
}

impl Reports {
    pub(super) fn triggers(&self, db: Db<'_>, routine: &Routine, now: Timestamp) -> Result<Vec<TriggerStatus>> {
        if routine.on.is_empty() {
            return Ok(Vec::new());
        }
        let (queues, rows) = (db.queues(&routine.name)?, db.sources(&routine.name)?);
        let is_full = Ops { db, config: &self.config, routine, now, sends: false }.room_for_proposals(&[])? == Some(0);
        let status = |Subscription { source, pacing }: &Subscription| {
            let (id, obstacle) = (source.id(), self.obstacle(db, routine, source));
            let (own, row) =
                (queues.iter().filter(|queue| queue.source == id), rows.iter().find(|row| row.source == id));
            let opening = pacing::opening(pacing, row.map_or(&[], |row| &row.starts), now);
            let next_at = own.clone().map(|queue| queue.ready_at.max(opening.at)).min();
            let waiting = own.map(|queue| queue.count).sum();
            let flood = (opening.is_flooded && waiting > 0)
                .then(|| format!("{} for its max_per_hour", counted(waiting, "event waits", "events wait")));
            let is_held = is_full && waiting > 0 && id != SourceId::babysit();
            let flood = flood.or(is_held.then(|| {
                format!(
                    "{} until fewer than `max_open` pull requests are open",
                    counted(waiting, "event waits", "events wait")
                )
            }));
            let next_at = next_at
                .filter(|_| !is_held)
                .map(|at| routine.schedule.active_hours.opening(at, self.config.zone_of(routine)));
            TriggerStatus {
                trouble: obstacle.or(row.and_then(|row| row.trouble.clone())).or(flood),
                source: id,
                waiting,
                next_at,
            }
        };
        Ok(routine.on.iter().map(status).collect())
    }

    /// What only the daemon, or the other routines, can show to be wrong.
    fn obstacle(&self, db: Db<'_>, routine: &Routine, source: &Source) -> Option<String> {
        match source {
            Source::After(chain) => db.named(&chain.routine).err().map(|fault| fault.to_string()),
            Source::Webhook(_) if self.health.as_ref()?.listen.is_none() => {
                Some("loopd listens on no port; restart it with --listen, or with `listen` in config.toml".to_owned())
            }
            Source::Webhook(hook)
                if Surroundings::of(&self.config, Some(routine)).value(&hook.secret_env).is_none() =>
            {
                Some(format!("{} is not set, so every request is refused; put it in an `env_file`", hook.secret_env))
            }
            Source::Webhook(_) | Source::File(_) | Source::GithubPr(_) | Source::GithubIssue(_) => None,
        }
    }

    /// For a routine that has just been added.
    pub fn obstacles(&self, routine: &Routine) -> Result<Vec<String>> {
        let of =
            |db: Db<'_>, source: &Source| Some(format!("{}: {}", source.id(), self.obstacle(db, routine, source)?));
        if routine.on.is_empty() {
            return Ok(Vec::new());
        }
        crate::system::store::read(&self.places.database(), |db| {
            Ok(routine.on.iter().filter_map(|it| of(db, &it.source)).collect())
        })
    }
}
