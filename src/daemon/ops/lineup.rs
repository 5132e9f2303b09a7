//! What stands between a run and its agents, as this transaction has it, and what its owner is told of that.

use jiff::Timestamp;

use super::Ops;
use crate::model::agent::LoginKey;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::notice::{Alert, Kind};
use crate::model::period::Period;
use crate::model::quota::{QuotaLimits, QuotaWindow, Sighting};
use crate::model::text::quoted;
use crate::model::trouble::{HeldBy, Hold};
use crate::rules::lifecycle::{Caller, CallerFacts, Lineup, Obstacle, Pick, pick};
use crate::rules::quota::{self, Asker, Bar, Reached};
use crate::system::store::{Db, Once};

/// If the run that goes first has had no answer by then, another may try.
const SCOUTING: Period = Period::minutes(5);

impl Ops<'_> {
    pub fn quota_limits(self) -> QuotaLimits {
        QuotaLimits::of(self.routine.quota, self.config.quota)
    }

    /// It writes nothing.
    pub fn pick(self, run: RunId, lineup: &Lineup) -> Result<Pick> {
        let facts = |caller: &Caller| -> Result<_> {
            let hold = self.db.hold_on(&caller.account, self.now)?;
            let Some(login) = &caller.login else { return Ok(CallerFacts { hold, ..CallerFacts::default() }) };
            let scout = self.db.scout(&login.key, self.now)?.filter(|scout| *scout != run);
            Ok(CallerFacts { hold, quota: self.db.quota_state(&login.key)?, scout })
        };
        let callers = lineup.callers.iter().map(|caller| Ok((caller, facts(caller)?))).collect::<Result<Vec<_>>>()?;
        Ok(pick(&callers, self.quota_limits(), self.now))
    }

    /// `None` if one of them can work. It lasts until the first of them may.
    pub fn hold(self, lineup: &Lineup, pick: &Pick) -> Option<Hold> {
        let (own, first) = lineup.callers.first().zip(pick.obstacles.first()).filter(|_| pick.free.is_none())?;
        let until = pick.obstacles.iter().map(|it| it.until(self.now)).min()?;
        let others = lineup.callers.iter().zip(&pick.obstacles).skip(1);
        let others = others.map(|(caller, it)| format!("; for `{}`, {}", caller.name, self.reason(caller, it)));
        let reason = self.reason(own, first) + &others.collect::<String>();
        let by = if let Obstacle::Provider(_) = first { HeldBy::Provider } else { HeldBy::Quota };
        Some(Hold { account: own.account.clone(), by, until, reason })
    }

    /// What a run that has left off for its agents still waits for.
    pub fn hold_of(self, run: RunId) -> Result<Option<Hold>> {
        let Some(lineup) = self.db.lineup(run)? else { return Ok(None) };
        Ok(self.hold(&lineup, &self.pick(run, &lineup)?))
    }

    pub fn reason(self, caller: &Caller, obstacle: &Obstacle) -> String {
        let until = self.moment(obstacle.until(self.now));
        match obstacle {
            Obstacle::Provider(hold) => hold.reason.clone(),
            Obstacle::Quota(bars) => {
                let keys = bars.iter().map(|bar| bar.limit.key()).collect::<Vec<_>>().join(" and ");
                format!(
                    "it waits until {until}, as {}; to go on now, change {keys} under [budget]",
                    quota::words(bars, &quoted(&caller.name))
                )
            }
            Obstacle::Scout(run) => {
                format!("it waits while run {run} learns how much of the allowance of `{}` is left", caller.name)
            }
            Obstacle::SetAside(_) => format!("it waits until {until}, as that agent has failed"),
        }
    }

    pub fn moment(self, at: Timestamp) -> String {
        at.to_zoned_datetime(self.config.zone_of(self.routine).clone()).strftime("%a %F %T %Z").to_string()
    }

    /// For a step that is admitted, or has to wait.
    pub fn act_on(self, run: RunId, lineup: &Lineup, pick: &Pick) -> Result<()> {
        let next = pick.free.and_then(|place| lineup.callers.get(place));
        for caller in lineup.callers.iter().take(pick.obstacles.len()).chain(next) {
            let mut logins = caller.login.iter();
            logins.try_for_each(|it| self.db.note_login_use(it, &caller.name, &self.routine.name, self.now))?;
        }
        let mut unknown = next.iter().filter_map(|it| it.login.as_ref()).filter(|_| pick.goes_first);
        unknown.try_for_each(|login| self.db.send_scout(&login.key, run, SCOUTING.after(self.now)))?;
        self.tell_of_quota(run, lineup, pick)
    }

    pub fn tell_of_quota(self, run: RunId, lineup: &Lineup, pick: &Pick) -> Result<()> {
        let next = pick.free.and_then(|place| lineup.callers.get(place));
        let meanwhile = next.map(|it| format!(" Meanwhile `{}` carries on.", it.name)).unwrap_or_default();
        lineup.callers.iter().zip(&pick.obstacles).try_for_each(|(caller, obstacle)| match (obstacle, &caller.login) {
            (Obstacle::Quota(bars), Some(login)) => {
                self.tell_of_bars(run, (&login.key, &caller.name), bars, &meanwhile)
            }
            _ => Ok(()),
        })
    }

    /// Overage is told at its first sign, even if the pass that met it had no more to do.
    pub fn note_quota(self, run: RunId, sighting: &Sighting) -> Result<()> {
        let (login, mut state) = (&sighting.login, self.db.quota_state(&sighting.login)?);
        quota::take_in(&mut state, sighting);
        self.db.save_quota_state(login, &state, self.now)?;
        let bars = quota::bars(self.quota_limits(), &state, Asker::PassAtWork, self.now);
        if quota::is_charged(&state, self.now) && bars.iter().any(|bar| bar.limit == Reached::Overage) {
            let row = self.db.logins(self.now)?.into_iter().find(|row| row.key == *login);
            self.tell_of_bars(run, (login, &row.map(|row| row.agent).unwrap_or_default()), &bars, "")?;
        }
        Ok(())
    }

    fn tell_of_bars(self, run: RunId, (login, agent): (&LoginKey, &str), bars: &[Bar], meanwhile: &str) -> Result<()> {
        let news = bars.iter().map(|bar| self.db.is_first_telling(Once::Quota(login, *bar)));
        let Some(until) = bars.iter().map(|bar| bar.until).max() else { return Ok(()) };
        if !news.collect::<Result<Vec<_>>>()?.contains(&true) {
            return Ok(());
        }
        let lines: Vec<_> = bars.iter().map(|bar| bar.limit.lifted_by()).collect();
        let own = self.routine.quota;
        let is_own = |bar: &Bar| match bar.limit {
            Reached::Share(QuotaWindow::Week, ..) => own.week.is_some(),
            Reached::Share(QuotaWindow::Short, ..) => own.short.is_some(),
            Reached::Overage => own.overage.is_some(),
        };
        let elsewhere = if bars.iter().any(is_own) { "" } else { ", or in config.toml and `loopctl reload`" };
        let is_charged = quota::is_charged(&self.db.quota_state(login)?, self.now);
        let charged = if is_charged {
            " The call that showed this may have been charged; `loopctl usage` has its price."
        } else {
            ""
        };
        let text = format!(
            "Work for `{agent}` waits until {}, as {}.{charged}{meanwhile}\n\n\
             The share is of the whole login, your own use included. To go on now, write this, or a higher share, under [budget] \
             in the routine and `loopctl add` that{elsewhere}:\n{}",
            self.moment(until),
            quota::words(bars, &quoted(agent)),
            lines.join("\n")
        );
        self.raise(Alert {
            run: Some(run),
            key: format!("quota {} {until} {lines:?}", login.0),
            ..Alert::new(Kind::Warning, &text)
        })
    }
}

/// For an owner who says that things have changed. Figures that are no longer fresh are learnt again.
pub fn doubt_figures(db: Db<'_>, run: RunId, now: Timestamp) -> Result<()> {
    for login in db.lineup(run)?.into_iter().flat_map(|it| it.callers).filter_map(|it| it.login) {
        let mut state = db.quota_state(&login.key)?;
        if !quota::is_fresh(&state, now) && db.scout(&login.key, now)?.is_none() {
            quota::doubt(&mut state);
            db.save_quota_state(&login.key, &state, now)?;
        }
    }
    Ok(())
}
