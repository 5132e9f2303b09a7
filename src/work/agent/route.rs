//! Where an agent's calls go, with which key, and so which meter applies.

use std::path::PathBuf;

use super::own::{Address, Key};
use crate::model::agent::{AccountKey, AgentKind, Login, LoginKey, Meter, Metering, Payment, Profile};
use crate::model::fault::Diagnostic;

/// With no key, these decide whose login an agent uses.
const LOGIN_VARIABLES: [&str; 6] =
    ["HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME"];

/// The variables that an agent will have. One that is blank counts as not set.
#[derive(Clone, Copy)]
pub struct Variables<'a>(pub &'a (dyn Fn(&str) -> Option<String> + Sync));

impl Variables<'_> {
    pub fn get(self, name: &str) -> Option<String> {
        (self.0)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// An agent's own folder: where its variable says, else under HOME.
    pub fn folder(self, variable: &str, in_home: &str) -> PathBuf {
        self.get(variable)
            .map_or_else(|| PathBuf::from(self.get("HOME").unwrap_or_default()).join(in_home), PathBuf::from)
    }
}

/// A family of APIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Google,
}

impl Provider {
    fn own_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Google => "https://generativelanguage.googleapis.com",
        }
    }

    /// What this family's clients add to its address. OpenAI's address has its version in it.
    pub fn version(self) -> &'static str {
        match self {
            Self::Anthropic => "/v1",
            Self::OpenAi => "",
            Self::Google => "/v1beta",
        }
    }

    /// People write an address with its version and without.
    fn root(self, url: &str) -> String {
        let url = url.trim_end_matches('/');
        let has_no_path = url.splitn(4, '/').nth(3).is_none();
        match self {
            Self::OpenAi if has_no_path => format!("{url}/v1"),
            _ => url.strip_suffix(self.version()).unwrap_or(url).to_owned(),
        }
    }

    /// In the order in which they are looked for.
    fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            Self::OpenAi => &["CODEX_API_KEY", "OPENAI_API_KEY"],
            Self::Google => &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        }
    }
}

pub struct Route {
    pub provider: Option<Provider>,
    /// `None` when only the agent knows.
    pub url: Option<String>,
    /// It does not lead to the vendor's own API.
    pub is_custom: bool,
    pub key: Option<Key>,
    /// `None` where it has neither a key nor a login to send.
    pub payment: Option<Payment>,
    /// What a rate limit belongs to.
    pub account: AccountKey,
    pub metering: Metering,
    /// Why the agent cannot start as things are.
    pub problem: Option<Diagnostic>,
}

impl Route {
    pub fn of(profile: &Profile, variables: Variables<'_>) -> Self {
        let (kind, agent) = (profile.kind, super::of(profile.kind));
        let (facts, provider, own) = (agent.facts(), agent.provider(profile), agent.own(profile, variables));
        let address = profile.base_url.clone().map_or(own.address, Address::Custom);
        let url = match (&address, provider) {
            (Address::Custom(url), Some(provider)) => Some(provider.root(url)),
            (Address::Custom(url), None) => Some(url.trim_end_matches('/').to_owned()),
            (Address::Unknown, _) => None,
            (Address::Vendor | Address::Cloud(_), provider) => provider.map(|provider| provider.own_url().to_owned()),
        };
        let cloud = if let Address::Cloud(switch) = address { Some(switch) } else { None };
        let key = profile.api_key_env.as_ref().map_or(own.key, |name| Key::in_variables(&[name], variables));
        let holds_login_back = facts.login.is_held_back && profile.base_url.is_some() && !profile.send_login;
        let login = own.login.filter(|_| !holds_login_back);
        let payment = cloud.map(|_| Payment::Cloud).or(key.as_ref().map(|_| Payment::Key)).or(login);

        let place = key.as_ref().map(Key::place).or(profile.api_key_env.clone());
        let (meter, why) = match (profile.meter, place, cloud) {
            (Some(meter), ..) => (meter, format!("its profile has meter = \"{meter}\"")),
            _ if kind.is_built_in() => (Meter::Proxy, "it is built in".to_owned()),
            (.., Some(switch)) => {
                (Meter::Stream, format!("{switch} is set, and the proxy does not speak to that cloud"))
            }
            _ if address == Address::Unknown => {
                (Meter::Stream, "its own config names a provider that the proxy cannot stand in for".to_owned())
            }
            _ if url.is_none() && kind.is_any_program() => (Meter::Stream, "it has no `base_url`".to_owned()),
            _ if url.is_none() => (Meter::Stream, "its `model` names no provider that the proxy knows".to_owned()),
            (_, Some(place), _) => (Meter::Proxy, format!("it uses the API key in {place}")),
            _ if kind.is_any_program() && provider.is_none() => (Meter::Proxy, "it has a `base_url`".to_owned()),
            _ if facts.login.passes_the_proxy && login == Some(Payment::Key) => {
                (Meter::Proxy, "it gets an API key from its `apiKeyHelper`".to_owned())
            }
            _ if login.is_some() => (Meter::Stream, "no API key is set, so it uses its own login".to_owned()),
            _ => (Meter::Stream, "no API key is set".to_owned()),
        };
        let metering = Metering { meter, why, caveat: meter_caveat(kind, meter) };
        let login = LOGIN_VARIABLES.map(|name| variables.get(name).filter(|_| key.is_none()));
        let named_provider =
            profile.model.as_deref().filter(|_| facts.model_names_provider).and_then(|it| it.split('/').next());
        let program = kind.is_any_program().then_some((&profile.program, &profile.leading_args));
        let account = AccountKey::of(&(kind, program, &url, named_provider, key.as_ref().map(|key| &key.value), login));
        let is_custom = address != Address::Vendor;
        let mut route = Self { provider, url, is_custom, key, payment, account, metering, problem: None };
        route.problem = route.find_problem(profile, cloud);
        route
    }

    /// The subscription whose figures it would report.
    pub fn login(&self, profile: &Profile, variables: Variables<'_>) -> Option<Login> {
        let may_have_one = matches!(self.payment, None | Some(Payment::Subscription));
        let holder = may_have_one.then(|| super::of(profile.kind).plan_holder(variables)).flatten()?;
        // Without a login of its own to send, only a wrapper can have given it one.
        let other = self.payment.is_none().then_some((&profile.program, &profile.leading_args, &self.url));
        Some(Login { key: LoginKey::of(&(profile.kind, holder, other)), is_certain: self.payment.is_some() })
    }

    fn usual_variable(&self, kind: AgentKind) -> &'static str {
        let of_provider = self.provider.map(|provider| match provider {
            Provider::OpenAi => "OPENAI_API_KEY",
            _ => provider.key_variables()[0],
        });
        super::of(kind).facts().key_variable.or(of_provider).unwrap_or("its provider's key")
    }

    /// How its calls are paid for, and who gets the key or the login. The error is that it can make no call.
    pub fn paying(&self, profile: &Profile) -> Result<String, Diagnostic> {
        let kind = profile.kind;
        let to = self.url.as_ref().filter(|_| self.problem.is_none());
        let goes = to.map(|url| format!(", and goes to {url}")).unwrap_or_default();
        let facts = super::of(kind).facts();
        let is_opaque = kind.is_any_program() || (self.url.is_none() && (self.is_custom || profile.model.is_some()));
        let needs_something = facts.insists_on_a_key || !self.is_custom;
        Ok(match (self.payment, &self.key) {
            (Some(Payment::Cloud), _) => "by its cloud account, which loopd does not look into".to_owned(),
            (_, Some(key)) => format!("by API key: its key is in {}{goes}", key.place()),
            (Some(Payment::Key), None) => "by an API key that it keeps to itself".to_owned(),
            (Some(Payment::Subscription), None) if self.is_custom => {
                format!("by subscription: its login is sent{goes}")
            }
            (Some(Payment::Subscription), None) => "by subscription, through its own login".to_owned(),
            (None, None) if is_opaque => "in a way that loopd cannot see".to_owned(),
            (None, None) if needs_something => {
                let log_in = Some(facts.login.command).filter(|it| !it.is_empty()).map(|it| format!("run `{it}`, or "));
                let fix = format!("{}put {} in an `env_file`", log_in.unwrap_or_default(), self.usual_variable(kind));
                return Err(Diagnostic::new("it is not logged in and has no key, so it cannot make a call", fix));
            }
            (None, None) if facts.login.is_chatgpt && profile.base_url.is_some() => {
                "with nothing: `base_url` gets no key, and no ChatGPT login without send_login = true".to_owned()
            }
            (None, None) => "with no key, so its server must need none".to_owned(),
        })
    }

    fn find_problem(&self, profile: &Profile, cloud: Option<&str>) -> Option<Diagnostic> {
        let kind = profile.kind;
        let (usual, login) = (self.usual_variable(kind), super::of(kind).facts().login);
        let is_proxied = self.metering.meter == Meter::Proxy;
        let sends_chatgpt_login = login.is_chatgpt && self.payment == Some(Payment::Subscription);
        let (cause, fix) = match (&self.key, &profile.api_key_env) {
            (None, Some(name)) => {
                (format!("{name}, which `api_key_env` names, is not set"), "put it in an `env_file`".into())
            }
            (Some(key), _) if !key.value.bytes().all(|b| b.is_ascii_graphic()) => {
                (format!("the key in {} holds a space or a special character", key.place()), "copy it again".to_owned())
            }
            _ if self.url.as_deref().is_some_and(|url| !url::Url::parse(url).is_ok_and(|url| url.has_host())) => {
                ("the base URL in its variables is not a web address".to_owned(), "start it with https://".to_owned())
            }
            _ if self
                .url
                .as_deref()
                .is_some_and(|url| url::Url::parse(url).is_ok_and(|url| url.password().is_some())) =>
            {
                (
                    "the base URL in its variables holds a password, which would reach the logs".to_owned(),
                    "take it out, and give the key through `api_key_env`".to_owned(),
                )
            }
            _ if is_proxied && let Some(switch) = cloud => {
                (format!("the proxy cannot meter an agent with {switch} set"), "use meter = \"stream\"".to_owned())
            }
            _ if is_proxied && self.url.is_none() && self.provider.is_some() => (
                format!("the proxy cannot stand in for the provider that the config of `{kind}` names"),
                "give its address as `base_url`, or use meter = \"stream\"".to_owned(),
            ),
            (None, _) if kind.is_built_in() && !self.is_custom => (
                format!("the `{kind}` agent has no key"),
                format!("put {usual} in an `env_file`, or name a server that needs none with `base_url`"),
            ),
            (None, _) if is_proxied && (!self.is_custom || sends_chatgpt_login) && !login.passes_the_proxy => (
                format!("the proxy cannot meter a login of `{kind}`"),
                format!("put {usual} in an `env_file`, or use meter = \"stream\""),
            ),
            _ => return None,
        };
        Some(Diagnostic::new(cause, fix))
    }

    /// The variables through which the agent, or a tool of its, could reach the provider without the proxy.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let usual = self.provider.map(Provider::key_variables).unwrap_or_default();
        usual.iter().copied().chain(self.key.iter().filter(|key| key.file.is_none()).map(|key| &*key.name))
    }
}

/// What the meter cannot promise, as `check` and `show` say it.
fn meter_caveat(kind: AgentKind, meter: Meter) -> String {
    let unseen = match meter {
        Meter::Stream => super::of(kind).facts().unseen,
        Meter::Proxy if kind.is_built_in() => "",
        Meter::Proxy if kind == AgentKind::Command => {
            "calls that the program does not send to LOOPD_BASE_URL are unseen"
        }
        Meter::Proxy if kind.is_any_program() => {
            "calls that the program sends elsewhere, with a key or a login of its own, are unseen"
        }
        Meter::Proxy => "it cannot bound what a provider's own tools add, such as web search",
    };
    let promise = match meter {
        Meter::Proxy => "a call goes out only if its worst case fits",
        Meter::Stream if kind == AgentKind::Acp => "its own reports are no meter",
        Meter::Stream => "a run can go over by the calls in flight",
    };
    if unseen.is_empty() { promise.to_owned() } else { format!("{promise}; {unseen}") }
}
