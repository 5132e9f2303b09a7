//! Codex's own files: its config and its login.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::model::agent::{Payment, Profile};
use crate::model::text::listed;
use crate::work::agent::own::{Address, Key, Own, json, keys_of, real_path};
use crate::work::agent::route::Variables;

pub const DEFAULT_MODEL: &str = "gpt-6.3-astra";
/// A provider with no other settings than these loses nothing when loopd's takes its place.
const PLAIN_PROVIDER: &str = "name base_url wire_api requires_openai_auth env_key env_key_instructions \
    request_max_retries stream_max_retries supports_websockets supports_standalone_web_search";

pub struct Settings<'a> {
    variables: Variables<'a>,
    folder: PathBuf,
    config: Value,
}

impl<'a> Settings<'a> {
    pub fn read(variables: Variables<'a>) -> Self {
        let folder = variables.folder("CODEX_HOME", ".codex");
        Self { variables, config: toml(&folder.join("config.toml")), folder }
    }

    pub fn own(&self, profile: &Profile) -> Own {
        let file = self.folder.join("auth.json");
        let auth = json(&file);
        let holds_key = auth["auth_mode"].as_str().map_or(auth["tokens"].is_null(), |mode| mode == "apikey");
        let stored = Key::in_file("OPENAI_API_KEY", &file, auth["OPENAI_API_KEY"].as_str()).filter(|_| holds_key);
        let login = (stored.is_none() && file.exists()).then_some(Payment::Subscription);
        // It prefers what it has stored to OPENAI_API_KEY.
        let names: &[_] = if file.exists() { &["CODEX_API_KEY"] } else { &["CODEX_API_KEY", "OPENAI_API_KEY"] };
        let in_variable = Key::in_variables(names, self.variables);
        let mut own = Own { address: Address::Vendor, key: in_variable.clone().or(stored), login };
        // The profile's arguments come last, and would send the proxy's token to a provider of their own.
        let redirects = |arg: &String| arg.contains("model_provider") || listed("--oss --profile -p", arg);
        if profile.args.iter().any(redirects) && in_variable.is_none() && profile.api_key_env.is_none() {
            return Own { address: Address::Unknown, ..own };
        }
        let url = |value: &Value| value.as_str().map(|url| Address::Custom(url.to_owned()));
        let Some(name) = self.config["model_provider"].as_str().filter(|name| *name != "openai") else {
            own.address = url(&self.config["openai_base_url"]).unwrap_or_default();
            return own;
        };

        let provider = &self.config["model_providers"][name];
        let (its_variable, takes_login) = (provider["env_key"].as_str(), provider["requires_openai_auth"] == true);
        let has_other_key = in_variable.is_some_and(|key| !takes_login && its_variable != Some(&key.name));
        if profile.base_url.is_some() || profile.api_key_env.is_some() || has_other_key {
            return own;
        }
        let is_plain = keys_of(provider).all(|key| listed(PLAIN_PROVIDER, &key));
        Own {
            address: url(&provider["base_url"]).filter(|_| is_plain).unwrap_or(Address::Unknown),
            key: its_variable
                .map_or(own.key.filter(|_| takes_login), |name| Key::in_variables(&[name], self.variables)),
            login: login.filter(|_| takes_login && its_variable.is_none()),
        }
    }

    /// The account and its member, else the folder that holds the login.
    pub fn plan_holder(&self) -> String {
        let tokens = &json(&self.folder.join("auth.json"))["tokens"];
        let claims =
            tokens["id_token"].as_str().and_then(|token| URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok());
        let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
        let member = &claims["https://api.openai.com/auth"]["chatgpt_user_id"];
        tokens["account_id"].as_str().map_or_else(|| real_path(&self.folder), |account| format!("{account} {member}"))
    }

    /// The settings that hold in `dir`, the first beating the second. It reads a repository's only if that is trusted.
    fn layers(&self, dir: &Path) -> [Value; 2] {
        let checkout = crate::system::git::data_folders(dir).pop().and_then(|git| Some(git.parent()?.to_owned()));
        let is_trusted = |it: &Path| self.config["projects"][&*it.to_string_lossy()]["trust_level"] == "trusted";
        let root = dir.ancestors().find(|it| it.join(".git").exists()).unwrap_or(dir);
        let trusts = [dir, root].into_iter().chain(checkout.as_deref()).any(is_trusted);
        [if trusts { toml(&root.join(".codex/config.toml")) } else { Value::Null }, self.config.clone()]
    }

    pub fn model(&self, dir: &Path) -> Option<String> {
        self.layers(dir).iter().find_map(|it| it["model"].as_str().map(str::to_owned))
    }

    pub fn mcp_servers(&self, dir: &Path) -> Vec<String> {
        let layers = self.layers(dir);
        let is_on = |name: &String| layers.iter().all(|it| it["mcp_servers"][name]["enabled"] != false);
        layers.iter().flat_map(|it| keys_of(&it["mcp_servers"])).filter(is_on).collect()
    }
}

fn toml(file: &Path) -> Value {
    toml::from_str(&crate::system::load::prose(file).unwrap_or_default()).unwrap_or_default()
}
