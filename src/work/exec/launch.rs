//! Making an agent ready to start: its route, its proxy, its variables and its files.

use super::Workspace;
use super::jail::Needs;
use super::process::MAX_ARGUMENT;
use super::turnstile::Turnstile;
use crate::model::agent::{Access, Chosen, LoginKey, Meter, Payment, Profile, Wanted};
use crate::model::fault::{Fault, Result};
use crate::model::sandbox::{Destination, HostRule};
use crate::model::step::{AgentTask, Role};
use crate::model::text::one_line;
use crate::rules::routine::env_file::looks_secret;
use crate::system::load::Surroundings;
use crate::system::os::files::private_dir;
use crate::system::os::keeper::Launch;
use crate::system::os::processes::THIS_BINARY;
use crate::work::agent::route::{Route, Variables};
use crate::work::agent::{self, Decoder, Setting, built_in, choice};
use crate::work::meter::{Proxy, Upstream};

pub struct Plan {
    pub launch: Launch,
    pub needs: Needs,
    pub decoder: Box<dyn Decoder>,
    pub proxy: Option<Proxy>,
    /// The address that its calls end up at, if that is known.
    pub provider: Option<String>,
    /// Of an agent that reports its allowance.
    pub login: Option<LoginKey>,
    pub is_on_plan: bool,
    pub turnstile: Option<Turnstile>,
}

impl Workspace {
    pub(super) fn profile(&self, wanted: &Wanted) -> Result<Profile> {
        Ok(choice::choose(&self.config, wanted, || Surroundings::at(&self.config, &self.site))?)
    }

    pub(super) fn choose(&self, wanted: &Wanted) -> Result<Chosen> {
        let (profile, around) = (self.profile(wanted)?, Surroundings::at(&self.config, &self.site));
        let (route, variables) = (self.route(&profile), Variables(&|name| self.environment.get(name, &profile.env)));
        let model = agent::of(profile.kind).model(&profile, variables, &self.site.dir).map(|model| model.name);
        Ok(Chosen {
            name: choice::name(&self.config, &around, &wanted.choice),
            model: model.map(|name| one_line(&self.mask(&name), 100)),
            login: route.login(&profile, variables),
            problem: choice::inability(&around, &profile, &route).map(|why| self.mask(&why.to_string())),
            identity: profile.identity(),
            account: route.account,
            metering: route.metering,
        })
    }

    pub(super) fn route(&self, profile: &Profile) -> Route {
        Route::of(profile, Variables(&|name| self.environment.get(name, &profile.env)))
    }

    pub(super) async fn plan(&mut self, task: &AgentTask, role: Role, pass: u32) -> Result<Plan> {
        let (profile, kind) = (&task.profile, task.profile.kind);
        let route = self.route(profile);
        if let Some(problem) = &route.problem {
            return Err(Fault::failed(&problem.cause).fix(&problem.fix));
        }
        let real_key = route.key.as_ref().map(|key| key.value.clone());
        let headers = agent::of(kind).own_headers(Variables(&|name| self.environment.get(name, &profile.env)));
        let own_headers = headers.iter().map(|(name, _)| name.clone()).collect();
        let proxy = match route.url.clone().filter(|_| route.metering.meter == Meter::Proxy) {
            Some(url) => Some(Proxy::open(Upstream { url, key: real_key.clone(), own_headers }).await?),
            None => None,
        };
        let (url, key) = match &proxy {
            None => (route.url.clone().filter(|_| profile.base_url.is_some()), real_key.clone()),
            // It sends its own login.
            Some(proxy) if agent::of(kind).facts().login.passes_the_proxy && real_key.is_none() => {
                (Some(proxy.url_with_token()), None)
            }
            Some(proxy) if kind.is_any_program() && route.provider.is_none() => {
                (Some(proxy.url_with_token()), Some(proxy.token().to_owned()))
            }
            Some(proxy) => (Some(proxy.url()), Some(proxy.token().to_owned())),
        };
        let token = proxy.as_ref().map(|proxy| proxy.token().to_owned());
        let is_secret =
            |(name, _): &(String, _)| name.contains("auth") || looks_secret(&name.replace('-', "_").to_uppercase());
        let in_headers =
            headers.into_iter().filter(is_secret).filter_map(|(_, it)| Some(it.rsplit(' ').next()?.to_owned()));
        self.environment.learn_from(&profile.env, real_key.iter().cloned().chain(token).chain(in_headers))?;
        let stands_in = self.must_confine(task, role, pass).await?;

        let variables = Variables(&|name| self.environment.get(name, &profile.env));
        let (login, is_on_plan) = (route.login(profile, variables), route.payment == Some(Payment::Subscription));
        let takes_turnstile = is_on_plan && agent::of(kind).facts().takes_turnstile;
        let turnstile = takes_turnstile.then(|| Turnstile::make(self.folder.join("turnstile"))).transpose()?;
        let setting = Setting {
            turnstile: turnstile.as_ref().map(Turnstile::path),
            dir: &self.site.dir,
            notes: &self.notes,
            scratch: &self.folder,
            conversation: &self.conversation,
            variables,
            route: &route,
            is_confined: self.site.sandbox.is_some() || stands_in,
            is_cut_off: self.jail().is_some_and(|it| it.network.is_some()),
            url: url.as_deref(),
            key: key.as_deref(),
        };
        let (invocation, decoder) = agent::of(kind).invocation(task, &setting);
        if invocation.args.iter().any(|arg| arg.len() > MAX_ARGUMENT) {
            return Err(
                Fault::failed("the prompt is over 128 KiB, the most that fits in an argument").fix("use {prompt_file}")
            );
        }
        invocation.files.iter().try_for_each(|(file, content)| self.save(file, content))?;

        let mut env = self.environment.changes(role, pass, &profile.env);
        env.extend(self.environment.for_agents(&profile.env));
        if proxy.is_some() || kind.is_built_in() {
            let copies = real_key.iter().flat_map(|key| self.environment.variables_holding(key, &profile.env));
            env.extend(route.key_variables().map(str::to_owned).chain(copies).map(|name| (name, None)));
        }
        env.extend(proxy.iter().flat_map(|_| straight_to_loopback(variables)).chain(invocation.env));
        let (program, name) = match kind.is_built_in() {
            true => (THIS_BINARY.to_owned(), Some(built_in::NAME.to_owned())),
            false => (profile.program.clone(), None),
        };
        let own = if setting.is_confined { agent::of(kind).own_state(profile, &setting) } else { Vec::new() };
        // It could not make them itself.
        own.iter().filter(|path| !path.ends_with(".claude.json")).for_each(|folder| _ = private_dir(folder));
        own.first().map(|state| self.occupy(state, agent::of(kind).facts().route_settings)).transpose()?;
        let needs = Needs { hosts: model_hosts(profile, &route, proxy.as_ref()), state: own.clone() };
        let edits = task.access != Access::Read;
        let writable =
            if stands_in { Some(self.as_codex_would(edits, own, &mut env)?) } else { self.writable(edits, own) };
        let launch = Launch {
            program,
            name,
            args: invocation.args,
            env,
            input: invocation.input,
            keeps_input_open: invocation.listens,
            writable,
            ..Launch::default()
        };
        Ok(Plan {
            launch,
            needs,
            decoder,
            proxy,
            provider: route.url,
            login: login.map(|it| it.key),
            is_on_plan,
            turnstile,
        })
    }
}

/// With a proxy, the provider itself stays out of reach, so no call can go around the meter.
fn model_hosts(profile: &Profile, route: &Route, proxy: Option<&Proxy>) -> Vec<HostRule> {
    let own = route.url.clone().filter(|_| route.payment != Some(Payment::Cloud));
    let of_login = agent::of(profile.kind).facts().login.hosts.iter().map(|host| format!("https://{host}"));
    let of_login = of_login.filter(|_| route.payment == Some(Payment::Subscription));
    let urls = proxy.map(Proxy::url).or(own).into_iter().chain(of_login);
    urls.filter_map(|url| Some(Destination::of_url(&url.parse().ok()?)?.exactly())).collect()
}

/// Behind a company's web proxy, the agent would send its calls there, and they would never reach loopd's.
fn straight_to_loopback(variables: Variables<'_>) -> Vec<(String, Option<String>)> {
    let either_case = |name: &str| variables.get(name).or_else(|| variables.get(&name.to_lowercase()));
    let exempt = either_case("NO_PROXY");
    if ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].into_iter().all(|name| either_case(name).is_none())
        || exempt.as_deref() == Some("*")
    {
        return Vec::new();
    }
    let exempt = exempt.into_iter().chain(["127.0.0.1".to_owned()]).collect::<Vec<_>>().join(",");
    ["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), Some(exempt.clone()))).into()
}
