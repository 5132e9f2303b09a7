//! Any agent that speaks the Agent Client Protocol. The crate gives the messages. Its own connection is not used, as the
//! process belongs to a keeper, and what is read of it has to be bounded.

mod permission;
mod session;
#[cfg(test)]
mod tests;
mod turn;

use std::path::{Path, PathBuf};

use self::permission::Permissions;
pub(super) use self::session::{Brief, Session};
use super::kinds::{Agent, Facts};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, AgentKind, Context, Profile};
use crate::model::fault::Diagnostic;
use crate::model::step::AgentTask;

/// Where the vendors' own libraries look for an address.
const USUAL_ADDRESSES: [&str; 3] = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];

pub struct Acp;

/// The program's own adapter, if loopd has one. That knows its keys, its address and its folders.
fn host(profile: &Profile) -> Option<&'static dyn Agent> {
    let kind: AgentKind = Path::new(&profile.program).file_name()?.to_str()?.parse().ok()?;
    Some(super::of(kind)).filter(|agent| agent.facts().speaks_acp)
}

impl Agent for Acp {
    fn facts(&self) -> Facts {
        let unseen = "no call is seen, so only `timeout` bounds a pass. An estimate is booked when it ends, and counts \
                      against later passes. With a `base_url`, the proxy bounds each call";
        Facts { unseen, ..Facts::default() }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        let (profile, host) = (&task.profile, host(&task.profile));
        let fill = |text: &String| {
            // An address that is written out would lead past the proxy.
            let written = profile.base_url.as_deref().map_or("{base_url}", |url| url.trim_end_matches('/'));
            let text = setting.url.map_or(text.clone(), |url| text.replace(written, url).replace("{base_url}", url));
            text.replace("{model}", profile.model.as_deref().unwrap_or_default())
        };
        let mut it = Invocation { listens: true, ..Invocation::default() };
        it.args.extend(profile.leading_args.iter().chain(&profile.args).map(fill));
        if let Some(url) = setting.url.filter(|_| host.is_none()) {
            USUAL_ADDRESSES.iter().filter(|name| !profile.env.contains_key(**name)).for_each(|name| it.set(name, url));
        }
        it.env.extend(
            profile
                .env
                .iter()
                .filter(|(_, value)| fill(value) != **value)
                .map(|(name, value)| (name.clone(), Some(fill(value)))),
        );
        it.env.push(("LOOPD_MODEL".to_owned(), profile.model.clone()));
        it.env.push(("LOOPD_BASE_URL".to_owned(), setting.url.map(str::to_owned)));
        profile.api_key_env.iter().zip(setting.key).for_each(|(name, key)| it.set(name, key));
        it.env.extend(host.iter().flat_map(|host| host.invocation(task, setting).0.env));

        let is_told_its_model = host.is_some() || written(profile).any(|text| text.contains("{model}"));
        let folders = vec![setting.dir.to_owned(), setting.notes_folder().into()];
        let (session, first_line) = Session::open(Brief {
            dir: setting.dir.to_owned(),
            prompt: task.prompt.clone(),
            resume: task.resume.clone(),
            model: profile.model.clone(),
            picks_model: !is_told_its_model,
            permissions: Permissions { access: task.access, allow: profile.allow.clone(), folders },
        });
        (Invocation { input: Some(first_line), ..it }, Box::new(session))
    }

    fn provider(&self, profile: &Profile) -> Option<Provider> {
        host(profile)?.provider(profile)
    }

    fn own(&self, profile: &Profile, variables: Variables<'_>) -> Own {
        host(profile).map(|host| host.own(profile, variables)).unwrap_or_default()
    }

    fn own_state(&self, profile: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        host(profile).map(|host| host.own_state(profile, setting)).unwrap_or_default()
    }

    fn model(&self, profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Model> {
        host(profile).map_or_else(|| profile.model.as_deref().map(Model::named), |it| it.model(profile, variables, dir))
    }

    fn access_caveat(&self, _: Access) -> Option<&'static str> {
        Some("loopd answers what the agent asks; what it does without asking, only `sandbox` confines")
    }

    fn fits(&self, profile: &Profile, context: Context) -> Result<(), Diagnostic> {
        let needs =
            [("{base_url}", "base_url", profile.base_url.is_some()), ("{model}", "model", profile.model.is_some())];
        match needs.into_iter().find(|(mark, _, is_set)| !is_set && written(profile).any(|text| text.contains(mark))) {
            Some((mark, key, _)) => {
                Err(Diagnostic::new(format!("this agent uses {mark}, and has no `{key}`"), "add one"))
            }
            None => host(profile).map_or(Ok(()), |host| host.fits(profile, context)),
        }
    }
}

/// Where a placeholder may stand.
fn written(profile: &Profile) -> impl Iterator<Item = &String> {
    profile.leading_args.iter().chain(&profile.args).chain(profile.env.values())
}
