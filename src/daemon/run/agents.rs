//! Who is to do a step: the agent that the routine names, or one of its fallbacks.

use super::Job;
use super::session::{Leave, Session};
use crate::daemon::ops::LeftOff;
use crate::daemon::ops::admission::Admission;
use crate::model::agent::{AgentChoice, Chosen, Wanted};
use crate::model::fault::Result;
use crate::model::limit::Refusal;
use crate::model::notice::{Alert, Kind};
use crate::model::period::Period;
use crate::model::step::WorkEnd;
use crate::model::trouble::{Hold, ProviderError, ProviderErrorKind};
use crate::rules::lifecycle::{Caller, Lineup, Turn};
use crate::system::os::clock;
use crate::system::store::Db;
use crate::work::exec::steps::Choose;

/// How long a fallback is left alone after it has turned a run away.
const SET_ASIDE: Period = Period::minutes(15);

#[derive(Clone)]
pub(super) struct Agent {
    pub wanted: Wanted,
    pub chosen: Chosen,
    pub is_fallback: bool,
}

/// In the order in which they are tried. A script has none.
#[derive(Clone, Default)]
pub(super) struct Agents {
    pub all: Vec<Agent>,
    pub lineup: Lineup,
}

/// An adviser with an agent of its own has no fallback: its owner has asked for that one's word.
pub(super) async fn line_up(run: &mut Session, adviser: Option<&AgentChoice>) -> Result<Agents, Leave> {
    let (job, wanted) = (run.job.clone(), run.job.routine.wants(adviser));
    let chosen = run.step(Choose { agent: wanted.clone() }).await?;
    let mut all = vec![Agent { wanted, chosen, is_fallback: false }];
    for choice in job.config.fallback_of(&job.routine).iter().filter(|_| adviser.is_none()) {
        let wanted = job.routine.wants(Some(choice));
        let why_not = match run.step(Choose { agent: wanted.clone() }).await {
            Ok(Chosen { problem: Some(problem), .. }) => problem,
            Ok(chosen) => {
                let is_new = all.iter().all(|it| it.chosen.account != chosen.account);
                all.extend(is_new.then_some(Agent { wanted, chosen, is_fallback: true }));
                continue;
            }
            Err(Leave::Failed(fault)) => fault.to_string(),
            Err(leave) => return Err(leave),
        };
        if run.progress.passes.started == 0 {
            run.note(&format!("a fallback cannot work: {why_not}"));
        }
    }
    let caller = |Agent { chosen, is_fallback, .. }: &Agent| Caller {
        name: chosen.name.clone(),
        account: chosen.account.clone(),
        login: chosen.login.clone(),
        not_before: run.progress.provider.set_aside.get(&chosen.account).copied().filter(|_| *is_fallback),
    };
    let lineup = Lineup { callers: all.iter().map(caller).collect(), stamp: Some(Lineup::stamp_of(&job.config)) };
    Ok(Agents { all, lineup })
}

impl Job {
    pub(super) fn admit(&self, db: Db<'_>, lineup: &Lineup, turn: Option<Turn>) -> Result<Admission> {
        let admission = self.on_terms(db, |ops| ops.admit_step(self.id, lineup, turn))?;
        if lineup.callers.iter().any(|caller| caller.login.is_some()) {
            self.ring_afterwards();
        }
        Ok(admission)
    }
}

/// For a judge, the planner or the reviewer. With the limit that has no room for it, if one has none.
pub(super) async fn admit(run: &mut Session, agents: &Agents) -> Result<(Agent, Option<Refusal>), Leave> {
    let lineup = agents.lineup.clone();
    match run.job.record(move |job, db| job.admit(db, &lineup, None)).await? {
        Admission::Go(place, why) => {
            why.iter().for_each(|why| run.note(why));
            Ok((agents.all[place].clone(), None))
        }
        Admission::Refused(gauge) => Ok((agents.all[0].clone(), Some(Refusal::Spent(gauge)))),
        Admission::Waits(left_off) => Err(Leave::Waits(left_off)),
    }
}

/// What follows when a provider has turned a step away, and that is no failure of the step's.
#[derive(Clone)]
pub(super) struct Setback {
    /// For every run of that agent.
    hold: Option<Hold>,
    /// How many waits came before it.
    waits: u32,
    warning: Option<String>,
    has_others: bool,
    lineup: Lineup,
}

impl Setback {
    /// `None` if neither waiting nor another agent will help.
    pub fn of(run: &mut Session, agents: &Agents, agent: &Agent, trouble: &ProviderError) -> Option<Self> {
        let (account, provider) = (&agent.chosen.account, &mut run.progress.provider);
        let (hold, waits) = (run.job.hold_for(account, trouble, provider.waits), provider.waits);
        let mut warning = None;
        match trouble.kind {
            // The figure is stored, so admission knows what to do.
            ProviderErrorKind::Quota => {}
            _ if hold.is_some() => provider.waits += 1,
            // A wrong key or a server that is down must not end a run whose own agent will be back.
            kind if agent.is_fallback && kind != ProviderErrorKind::Overflow => {
                provider.set_aside.insert(account.clone(), SET_ASIDE.after(clock::now()));
                warning = Some(format!("The fallback `{}` cannot work: {trouble}", agent.chosen.name));
            }
            _ => return None,
        }
        Some(Self { hold, waits, warning, has_others: agents.all.len() > 1, lineup: agents.lineup.clone() })
    }

    pub fn after(run: &mut Session, agents: &Agents, agent: &Agent, end: &WorkEnd) -> Option<Self> {
        if let WorkEnd::Troubled(trouble) = end { Self::of(run, agents, agent, trouble) } else { None }
    }

    pub fn record(&self, job: &Job, db: Db<'_>) -> Result<()> {
        self.hold.iter().try_for_each(|hold| job.put_on_hold(db, hold, self.waits))?;
        self.warning.iter().try_for_each(|text| job.warn(db, Alert::new(Kind::Warning, text)))
    }

    /// Whether the step is simply put to admission again.
    pub fn tries_again(&self) -> bool {
        self.hold.is_none() || self.has_others
    }

    pub fn go_on(self) -> Result<(), Leave> {
        let tries_again = self.tries_again();
        self.hold.filter(|_| !tries_again).map_or(Ok(()), |hold| Err(Leave::Waits(LeftOff::Agent(hold, self.lineup))))
    }
}
