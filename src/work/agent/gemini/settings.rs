//! Gemini CLI's own files: its settings, its `.env` and its login.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::agent::Payment;
use crate::work::agent::logs::entries;
use crate::work::agent::own::{Address, Key, Own, is_on, json, keys_of};
use crate::work::agent::route::Variables;

const KEY: &str = "GEMINI_API_KEY";
const VERTEX: &str = "GOOGLE_GENAI_USE_VERTEXAI";

/// By default it picks Pro or Flash for each prompt.
pub fn in_full(model: Option<&str>) -> String {
    let name = match model.unwrap_or("auto") {
        "auto" | "pro" => "gemini-3.1-pro-preview",
        "flash" => "gemini-3.8-flash",
        "flash-lite" => "gemini-3.5-flash-lite",
        other => other,
    };
    name.to_owned()
}

pub struct Settings<'a> {
    variables: Variables<'a>,
    folder: PathBuf,
    user: Value,
}

impl<'a> Settings<'a> {
    pub fn read(variables: Variables<'a>) -> Self {
        let folder = variables.folder("GEMINI_CLI_HOME", "").join(".gemini");
        Self { variables, user: json(&folder.join("settings.json")), folder }
    }

    pub fn own(&self) -> Own {
        let file = self.folder.join(".env");
        let env = crate::system::load::env_file(&file).unwrap_or_default();
        let variable = |name| self.variables.get(name).or_else(|| env.get(name).cloned());
        let chosen = self.user["security"]["auth"]["selectedType"].as_str();
        let takes_key = matches!(chosen, None | Some("gemini-api-key"));
        let in_file = Key::in_file(KEY, &file, env.get(KEY).map(String::as_str)).filter(|_| takes_key);
        let url = variable("GOOGLE_GEMINI_BASE_URL").map(Address::Custom);
        let has = |name: &str| self.folder.join(name).exists();
        Own {
            address: is_on(variable(VERTEX)).then_some(Address::Cloud(VERTEX)).or(url).unwrap_or_default(),
            key: Key::in_variables(&[KEY], self.variables).or(in_file),
            login: match chosen {
                Some("vertex-ai") => Some(Payment::Cloud),
                Some("gemini-api-key") => None,
                _ => (has("oauth_creds.json") || has("google_accounts.json")).then_some(Payment::Subscription),
            },
        }
    }

    fn layers(&self, dir: &Path) -> [Value; 2] {
        [json(&dir.join(".gemini/settings.json")), self.user.clone()]
    }

    pub fn model(&self, dir: &Path) -> Option<String> {
        let in_settings = || self.layers(dir).iter().find_map(|it| it["model"]["name"].as_str().map(str::to_owned));
        self.variables.get("GEMINI_MODEL").or_else(in_settings)
    }

    pub fn mcp_servers(&self, dir: &Path) -> Vec<String> {
        let extensions =
            entries(self.folder.join("extensions")).into_iter().map(|it| json(&it.join("gemini-extension.json")));
        let places: Vec<_> = self.layers(dir).into_iter().chain(extensions).collect();
        places.iter().flat_map(|place| keys_of(&place["mcpServers"])).collect()
    }
}
