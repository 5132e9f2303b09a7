//! A routine's fallbacks and its subscription, as `check` tells of them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::QuotaStatus;
use crate::model::agent::{AgentChoice, AgentKind, Meter, Payment};
use crate::model::config::Config;
use crate::model::quota::{Ceiling, QuotaLimits, QuotaWindow};
use crate::model::routine::Routine;
use crate::model::text::quoted;
use crate::system::load::Surroundings;
use crate::system::os::places::Places;
use crate::system::store;
use crate::work::agent::choice::{self, Pricing};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FallbackExplanation {
    pub name: String,
    /// Null where only the agent knows.
    pub model: Option<String>,
    pub pays: Option<Payment>,
    pub pays_note: String,
    pub meter: Meter,
    /// A key or a cloud account pays for its calls, and its model is not known to be free.
    pub costs_money: bool,
}

#[derive(Default)]
pub struct Agents {
    pub fallback: Vec<FallbackExplanation>,
    pub quota: Vec<QuotaStatus>,
    pub warnings: Vec<String>,
}

pub fn agents_of(routine: &Routine, config: &Config, places: &Places, now: Timestamp) -> Agents {
    let (around, limits) = (Surroundings::of(config, Some(routine)), QuotaLimits::of(routine.quota, config.quota));
    let (mut told, mut logins, mut first) = (Agents::default(), Vec::new(), None);
    let is_written = routine.quota != Default::default();
    for choice in [None].into_iter().chain(config.fallback_of(routine).iter().map(Some)) {
        let Ok(profile) = choice::profile(config, routine, choice) else { continue };
        let (name, route) =
            (choice::name(config, &around, choice.unwrap_or(&routine.agent)), choice::route(&around, &profile));
        let model = choice::model(&around, &profile);
        let is_free =
            |model| matches!(choice::pricing(config, routine, model, &route), Pricing::Known(it) if it.is_free());
        let costs_money = matches!(route.payment, Some(Payment::Key | Payment::Cloud)) && !model.iter().any(is_free);
        let (login, shown) = (choice::login(&around, &profile, &route).filter(|it| it.is_certain), quoted(&name));
        if route.payment == Some(Payment::Subscription) && login.is_none() {
            told.warnings
                .push(format!("{shown} does not report its allowance, so no `quota_week` or `overage` holds it"));
        }
        if is_written && route.payment.is_none() && profile.kind == AgentKind::Acp {
            told.warnings.push(format!("{shown} reports no allowance, so no `quota_week` or `overage` holds it"));
        }
        let is_same_login = login.as_ref().is_some_and(|login| logins.contains(login));
        if let Some(login) = login.filter(|_| !is_same_login) {
            let state = store::read(&places.database(), |db| db.quota_state(&login.key)).unwrap_or_default();
            told.quota.extend(QuotaStatus::of(&name, &login.key, &state, &[limits], now));
            logins.push(login);
        }
        let Some((account, first_name, first_costs)) = &first else {
            first = Some((route.account, shown, costs_money));
            continue;
        };
        let pays_note = route.paying(&profile).unwrap_or_else(|_| "by nobody".to_owned());
        told.warnings.extend(match choice::inability(&around, &profile, &route) {
            Some(why) => Some(format!("the fallback {shown} is passed over: {why}")),
            // A list in config.toml serves routines of every agent.
            None if route.account == *account && routine.fallback.is_none() => continue,
            None if route.account == *account || is_same_login => {
                Some(format!("the fallback {shown} has the key or the login of an earlier agent, and waits when that does"))
            }
            None if costs_money && !first_costs => {
                Some(format!("the fallback {shown} costs money, and {first_name} does not; a limit in dollars counts the calls of both"))
            }
            None => None,
        });
        let (model, meter) = (model.map(|it| it.name), route.metering.meter);
        told.fallback.push(FallbackExplanation { name, model, pays: route.payment, pays_note, meter, costs_money });
    }
    let is_open = |window: &QuotaWindow| limits.on(*window) == Ceiling::Unlimited;
    if limits.overage && !logins.is_empty() {
        told.warnings.extend(match QuotaWindow::ALL.into_iter().filter(is_open).collect::<Vec<_>>()[..] {
            [] => Some(
                "its shares stop it before any overage; that needs quota_week or quota_short to be \"unlimited\""
                    .to_owned(),
            ),
            [only] => {
                Some(format!("it pays for its calls whenever its {} is used up, as overage = true", only.words()))
            }
            _ => None,
        });
    }
    let reached = told.quota.iter().find(|it| it.is_reached()).filter(|_| told.fallback.is_empty());
    told.warnings
        .extend(reached.map(|it| format!("a run would wait now; for {}: {}", quoted(&it.agent), it.words(now))));
    if is_written
        && logins.is_empty()
        && routine.advisers().iter().all(Option::<&AgentChoice>::is_none)
        && first.is_some_and(|it| it.2)
    {
        told.warnings.push("its quota has no effect, as its agent is on no subscription".to_owned());
    }
    told
}
