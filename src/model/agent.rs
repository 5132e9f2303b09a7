//! Which agent does the work, what it may touch, and how it is metered.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tool::ToolName;

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$variant_doc])* $variant),* }
    )*};
}

choices! {
    AgentKind { Claude, Codex, Gemini, Opencode, Anthropic, Openai, Command, Acp }
    Access { Read, Edit, Full }
    /// Whether a pass takes up the conversation of the one before.
    Context { Fresh, Continue, Auto }
    Meter {
        /// Each call goes through loopd, and only if its worst case fits.
        Proxy,
        /// loopd reads the agent's own reports.
        Stream,
    }
    /// How an agent's calls are paid for.
    Payment { Key, Subscription, Cloud }
}

impl AgentKind {
    /// In the order in which the default agent is looked for.
    pub const PROGRAMS: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];
    pub const BUILT_IN: [Self; 2] = [Self::Anthropic, Self::Openai];

    /// Its profile names the program, of which loopd may know nothing.
    pub fn is_any_program(self) -> bool {
        matches!(self, Self::Command | Self::Acp)
    }

    pub fn is_built_in(self) -> bool {
        Self::BUILT_IN.contains(&self)
    }
}

pub type Env = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub kind: AgentKind,
    /// For a built-in agent, only its name.
    pub program: String,
    /// The rest of `command`, which goes before loopd's own arguments.
    pub leading_args: Vec<String>,
    pub args: Vec<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub env: Env,
    /// `None` is "auto".
    pub meter: Option<Meter>,
    /// Tools beyond those of its `access`.
    #[serde(default)]
    pub allow: Vec<ToolName>,
    /// Codex's ChatGPT login may go to `base_url`.
    #[serde(default)]
    pub send_login: bool,
}

impl Profile {
    /// The agent as it comes.
    pub fn of(kind: AgentKind) -> Self {
        Self {
            kind,
            program: kind.to_string(),
            leading_args: Vec::new(),
            args: Vec::new(),
            model: None,
            base_url: None,
            api_key_env: None,
            env: Env::new(),
            meter: None,
            allow: Vec::new(),
            send_login: false,
        }
    }

    /// What a conversation belongs to. It outlasts a change of key or of model.
    pub fn identity(&self) -> AccountKey {
        AccountKey::of(&(self.kind, &self.program, &self.leading_args, &self.base_url, &self.env))
    }
}

/// A digest that stands for an agent with its provider.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AccountKey(pub String);

impl AccountKey {
    pub fn of(parts: &impl Serialize) -> Self {
        Self(hex::encode(&Sha256::digest(serde_json::to_vec(parts).unwrap_or_default())[..12]))
    }
}

/// A digest that stands for one subscription, whichever profile uses it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LoginKey(pub String);

impl LoginKey {
    pub fn of(parts: &impl Serialize) -> Self {
        Self(AccountKey::of(parts).0)
    }
}

/// That of an agent which reports its allowance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub key: LoginKey,
    /// False where loopd sees neither a key nor a login, as behind a wrapper.
    pub is_certain: bool,
}

/// The id by which an agent takes up a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct SessionId(String);

impl SessionId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    /// It comes from an agent's output, and goes into a command line and a file name.
    pub fn checked(text: &str) -> Option<Self> {
        let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        (is_plain && (1..=128).contains(&text.len()) && !text.starts_with('-')).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Which meter applies, and what it cannot see or cap.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Metering {
    pub meter: Meter,
    #[serde(rename = "meter_reason")]
    pub why: String,
    #[serde(rename = "meter_note")]
    pub caveat: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AgentChoice {
    Default,
    Named(String),
    Inline(Box<Profile>),
}

/// An agent as a routine asks for it. The machine that runs it turns that into a profile of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub choice: AgentChoice,
    pub model: Option<String>,
    /// The routine's, which every agent of it gets beside its profile's.
    #[serde(default)]
    pub allow: Vec<ToolName>,
}

impl Wanted {
    pub fn or(&self, other: Option<&AgentChoice>) -> Self {
        other.map_or_else(
            || self.clone(),
            |choice| Self { choice: choice.clone(), model: None, allow: self.allow.clone() },
        )
    }
}

/// What may be known of that profile elsewhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chosen {
    pub account: AccountKey,
    pub identity: AccountKey,
    pub metering: Metering,
    #[serde(default)]
    pub name: String,
    /// `None` where only the agent knows.
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub login: Option<Login>,
    /// Why it could make no call.
    #[serde(default)]
    pub problem: Option<String>,
}
