//! The keys and logins that opencode has stored.

use crate::model::agent::{Payment, Profile};
use crate::work::agent::own::{Key, Own, json};
use crate::work::agent::route::{Provider, Variables};

const USUAL_KEYS: [&str; 4] = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"];

pub fn own(profile: &Profile, variables: Variables<'_>) -> Own {
    let file = variables.folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json");
    let (all, provider) = (json(&file), super::super::of(profile.kind).provider(profile));
    let name = profile.model.as_deref().and_then(|model| model.split('/').next());
    let stored = name.map_or_else(|| all.as_object()?.values().next(), |name| all.get(name));
    let login = stored.map(|it| if it["type"] == "oauth" { Payment::Subscription } else { Payment::Key });
    let names: &[_] = match provider {
        Some(Provider::Anthropic) => &USUAL_KEYS[..1],
        Some(Provider::OpenAi) => &USUAL_KEYS[1..2],
        Some(Provider::Google) => &USUAL_KEYS[2..],
        None => &[],
    };
    // A stored key may be a gateway's, and must not be sent to the vendor in its place.
    let names_gateway = || {
        let folder = variables.folder("XDG_CONFIG_HOME", ".config").join("opencode");
        let configs = ["opencode.json", "opencode.jsonc", "config.json"]
            .map(|name| crate::system::load::prose(&folder.join(name)));
        configs.into_iter().flatten().any(|text| text.contains("baseURL"))
    };
    let in_file = || {
        let name = name.filter(|_| provider.is_some() && (profile.base_url.is_some() || !names_gateway()))?;
        Key::in_file(name, &file, stored?["key"].as_str())
    };
    // With no `model`, it picks a provider for which it has a key.
    let any_key = || Key::in_variables(&USUAL_KEYS, variables).filter(|_| name.is_none()).map(|_| Payment::Key);
    Own { key: Key::in_variables(names, variables).or_else(in_file), login: login.or_else(any_key), ..Own::default() }
}
