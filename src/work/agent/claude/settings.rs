//! Claude Code's own files: its settings, its login and its MCP servers.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::agent::{Payment, Profile};
use crate::work::agent::own::{Address, Key, Own, is_on, json, keys_of, real_path};
use crate::work::agent::route::Variables;

pub const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// Each sends it to a cloud's own API, whatever ANTHROPIC_BASE_URL says.
pub const CLOUD_SWITCHES: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_MANTLE",
];
const URL: &str = "ANTHROPIC_BASE_URL";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// What `claude setup-token` gives.
const TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const ALIASES: [(&str, &str); 4] = [
    ("opus", "claude-opus-5-6"),
    ("sonnet", "claude-sonnet-5-6"),
    ("haiku", "claude-haiku-5-5"),
    ("fable", "claude-fable-5-2"),
];

pub fn is_alias(model: &str) -> bool {
    ALIASES.iter().any(|(alias, _)| model.trim_end_matches("[1m]").eq_ignore_ascii_case(alias))
}

pub struct Settings<'a> {
    variables: Variables<'a>,
    folder: PathBuf,
    user: Value,
}

impl<'a> Settings<'a> {
    pub fn read(variables: Variables<'a>) -> Self {
        let folder = variables.folder("CLAUDE_CONFIG_DIR", ".claude");
        Self { variables, user: json(&folder.join("settings.json")), folder }
    }

    fn in_file(&self, name: &str) -> Option<String> {
        let value = &self.user["env"][name];
        (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// Its settings override its variables.
    fn variable(&self, name: &str) -> Option<String> {
        self.in_file(name).or_else(|| self.variables.get(name)).filter(|value| !value.is_empty())
    }

    fn state_file(&self) -> PathBuf {
        self.variables.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")
    }

    pub fn own(&self, profile: &Profile) -> Own {
        let cloud = CLOUD_SWITCHES.into_iter().find(|switch| is_on(self.variable(switch)));
        let address = cloud.map(Address::Cloud).or(self.variable(URL).map(Address::Custom)).unwrap_or_default();
        let file = self.folder.join("settings.json");
        let in_file = KEY_VARIABLES.iter().find_map(|name| Key::in_file(name, &file, self.user["env"][name].as_str()));
        let in_variable = Key::in_variables(&KEY_VARIABLES, self.variables);
        // A gateway that the file names gets the key that the file holds for it.
        let is_for_gateway = self.in_file(URL).is_some() && profile.base_url.is_none();
        let key = if is_for_gateway { in_file.or(in_variable) } else { in_variable.or(in_file) };
        let login = match () {
            () if self.user["apiKeyHelper"].is_string() => Some(Payment::Key),
            () if self.variable(TOKEN).is_some() => Some(Payment::Subscription),
            () => json(&self.folder.join(".credentials.json")).get("claudeAiOauth").map(|_| Payment::Subscription),
        };
        // A login to the Console leaves an API key.
        let from_console = || {
            let file = login.is_none().then(|| self.state_file())?;
            Key::in_file("primaryApiKey", &file, json(&file)["primaryApiKey"].as_str())
        };
        Own { address, key: key.or_else(from_console), login }
    }

    /// Its token, else the account that is logged in, else the folder that holds the login.
    pub fn plan_holder(&self) -> String {
        let account = || {
            let account = &json(&self.state_file())["oauthAccount"];
            Some(format!("{} {}", account["accountUuid"].as_str()?, account["organizationUuid"]))
        };
        self.variable(TOKEN).or_else(account).unwrap_or_else(|| real_path(&self.folder))
    }

    /// The owner's choices of models and headers, which it ignores in its settings once a host manages its provider.
    pub fn choices(&self) -> Vec<(String, String)> {
        let is_choice = |name: &String| {
            name == HEADERS
                || name == "CLAUDE_CODE_SUBAGENT_MODEL"
                || name.starts_with("ANTHROPIC_") && name.contains("_MODEL")
        };
        let names = keys_of(&self.user["env"]).filter(is_choice);
        names.filter_map(|name| Some((name.clone(), self.in_file(&name)?))).collect()
    }

    /// The name and the value of each header that the owner has it send.
    pub fn headers(&self) -> Vec<(String, String)> {
        let all = self.variable(HEADERS).unwrap_or_default();
        let pairs = all.lines().filter_map(|line| line.split_once(':'));
        pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned())).collect()
    }

    /// The settings that hold in `dir`, each beating those after it.
    fn layers(&self, dir: &Path) -> [Value; 3] {
        [json(&dir.join(".claude/settings.local.json")), json(&dir.join(".claude/settings.json")), self.user.clone()]
    }

    pub fn model(&self, dir: &Path) -> Option<String> {
        let in_settings = || self.layers(dir).iter().find_map(|it| it["model"].as_str().map(str::to_owned));
        self.variable("ANTHROPIC_MODEL").or_else(in_settings)
    }

    pub fn in_full(&self, model: Option<&str>, profile: &Profile) -> String {
        let has_only_token =
            || self.variable(TOKEN).is_some() && profile.api_key_env.is_none() && self.own(profile).key.is_none();
        let alias = match &*model.unwrap_or("default").trim_end_matches("[1m]").to_lowercase() {
            // A bare token does not tell it which plan it has.
            "default" if has_only_token() => "sonnet".to_owned(),
            "default" | "best" | "opusplan" => "opus".to_owned(),
            other => other.to_owned(),
        };
        match ALIASES.iter().find(|(known, _)| *known == alias) {
            Some((_, usual)) => {
                let pinned = self.variable(&format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase()));
                pinned.unwrap_or_else(|| (*usual).to_owned())
            }
            None => model.unwrap_or_default().to_owned(),
        }
    }

    pub fn mcp_servers(&self, dir: &Path) -> Vec<String> {
        let (state, shared) = (json(&self.state_file()), json(&dir.join(".mcp.json")));
        let places = [&state, &state["projects"][&*dir.to_string_lossy()], &shared];
        places.into_iter().flat_map(|place| keys_of(&place["mcpServers"])).collect()
    }

    /// Whether its own settings let it use this server.
    pub fn allows(&self, server: &str, dir: &Path) -> bool {
        let layers = self.layers(dir);
        let rules = layers.iter().filter_map(|it| it["permissions"]["allow"].as_array());
        rules.flatten().filter_map(Value::as_str).any(|rule| rule.starts_with(&format!("mcp__{server}")))
    }
}
