//! The agent and the model that a routine will really get here, and how they are paid for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::agent::{Access, AgentKind, Context, Metering, Payment};
use crate::model::config::Config;
use crate::model::money::{Price, Rates, Usd};
use crate::model::routine::Routine;
use crate::model::tokens::Usage;
use crate::model::tool::ToolName;
use crate::system::load::Surroundings;
use crate::work::agent;
use crate::work::agent::choice::{self, Pricing};
use crate::work::agent::models::{Model, Source};

/// From here on, a routine with no goal is a watch, which mostly finds nothing.
const OFTEN: u64 = 12;
/// One call of an agent's program with a short prompt and a short reply, with nothing in the cache.
const LEAST_RUN: Usage = Usage { input: 12_000, output: 50, cache_read: 0, cache_write: 0 };

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentExplanation {
    pub name: String,
    pub program: String,
    /// As the routine or the profile writes it.
    pub model: Option<String>,
    /// The one that will run, in full. Null where only the agent knows.
    pub resolved_model: Option<String>,
    pub model_source: Option<Source>,
    /// What the default model costs a routine that runs often, and how to pick a cheaper one.
    pub model_note: Option<String>,
    pub base_url: Option<String>,
    pub access: Access,
    pub access_note: Option<String>,
    pub allow: Vec<ToolName>,
    pub context: Context,
    /// False where it has neither the key nor the login that it needs.
    pub can_call: bool,
    pub pays: Option<Payment>,
    /// The same in words, with where the key goes.
    pub pays_note: String,
    #[serde(flatten)]
    pub metering: Metering,
    /// Dollars for a million tokens, in a call of ordinary length. Null where it is not known before a run.
    pub price: Option<Rates>,
    /// The model has no price, and this is the high estimate that limits in dollars count.
    pub price_estimated: bool,
}

/// With the price of its model. `runs` is the most in a day.
pub fn agent_of(routine: &Routine, config: &Config, runs: Option<u64>) -> Option<(AgentExplanation, Option<Price>)> {
    let works = routine.uses_agent() || routine.each.iter().any(|each| each.reduce.is_some());
    let judge = if works { None } else { *routine.advisers().first()? };
    let (profile, around) = (choice::profile(config, routine, judge).ok()?, Surroundings::of(config, Some(routine)));
    let (route, model) = (choice::route(&around, &profile), choice::model(&around, &profile));
    let (price, price_estimated) = match model.as_ref().map(|model| choice::pricing(config, routine, model, &route)) {
        Some(Pricing::Known(price)) => (Some(price), false),
        Some(Pricing::Assumed(price)) => (Some(price), true),
        Some(Pricing::Unknown) | None => (None, false),
    };
    let name = choice::name(config, &around, judge.unwrap_or(&routine.agent));
    let (access, paying) = (if works { routine.access } else { Access::Read }, route.paying(&profile));
    let is_watch =
        routine.uses_agent() && routine.looping.is_none() && routine.until.is_none() && routine.on.is_empty();
    let often = runs.filter(|runs| is_watch && *runs >= OFTEN && around.has(&profile));
    let model_note = || dear_default(routine, (&name, profile.kind), model.as_ref()?, price.as_ref()?, often?);
    let explanation = AgentExplanation {
        model_note: model_note(),
        name,
        access,
        access_note: agent::of(profile.kind)
            .access_caveat(access)
            .filter(|_| access != Access::Full)
            .filter(|_| routine.sandbox.is_none())
            .map(str::to_owned),
        context: routine.context,
        can_call: paying.is_ok() && route.problem.is_none(),
        pays: route.payment,
        pays_note: paying.unwrap_or_else(|diagnostic| diagnostic.to_string()),
        metering: route.metering,
        price: price.as_ref().and_then(|price| price.0.first()).map(|(_, rates)| *rates),
        price_estimated,
        model_source: model.as_ref().map(|model| model.source),
        resolved_model: model.map(|model| model.name),
        program: profile.program,
        model: profile.model,
        base_url: profile.base_url,
        allow: profile.allow,
    };
    Some((explanation, price))
}

fn dear_default(
    routine: &Routine,
    agent: (&str, AgentKind),
    model: &Model,
    price: &Price,
    runs: u64,
) -> Option<String> {
    let (profile, kind) = agent;
    let cheap = agent::of(kind).facts().cheap_model.filter(|_| model.source == Source::Default)?;
    let day = Usd(price.of(LEAST_RUN, 0).0.saturating_mul(runs));
    // A bare checklist has no place for a key.
    let place = match routine.checklist() {
        Some(_) => {
            format!("in a routine that names the file in `checklist`, or under [agents.{profile}] in config.toml")
        }
        None => "in the routine".to_owned(),
    };
    Some(format!(
        "that is a dear model for up to {runs} runs a day: about {day} a day even if they find nothing.\n\
         For a cheaper one, write model = \"{cheap}\" {place}"
    ))
}
