//! Where GitHub is, and the token for it.

use std::time::Duration;

use super::{Client, Snag};
use crate::model::agent::Env;
use crate::model::config::Config;
use crate::model::fault::Diagnostic;
use crate::model::pull::{GITHUB, TOKEN_VARIABLES};
use crate::model::routine::Routine;
use crate::system::load::Surroundings;
use crate::system::os::helper::{Finished, Helper};
use crate::system::os::keeper::Launch;

pub async fn connect(host: &str, config: &Config, routine: &Routine) -> Result<Client, Snag> {
    let around = Surroundings::of(config, Some(routine));
    let refused = |diagnostic: Diagnostic| Snag::Refused(diagnostic.to_string(), None);
    let (api, token) = (api_url(host, &around).map_err(refused)?, token(host, &around).await.map_err(refused)?);
    let secrets = around.secrets(&config.secret_variables(routine), [token.clone()])?;
    Client::new(api, token, secrets)
}

/// A token goes to no host that only a routine names.
pub fn api_url(host: &str, around: &Surroundings) -> Result<url::Url, Diagnostic> {
    let fix = || format!("set GITHUB_API_URL in an `env_file`, to an address such as https://{host}/api/v3");
    let text = match around.value("GITHUB_API_URL") {
        Some(text) => text,
        None if host == GITHUB => "https://api.github.com".to_owned(),
        None => return Err(Diagnostic::new(format!("the API of {host} is not known"), fix())),
    };
    let url = url::Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Diagnostic::new("GITHUB_API_URL is not a web address", fix()))
}

/// Without asking `gh`, which takes a while.
pub fn doubt_on_token(around: &Surroundings) -> Option<String> {
    let has_one =
        TOKEN_VARIABLES.iter().any(|name| around.value(name).is_some()) || around.find("gh", &Env::new()).is_some();
    (!has_one).then(|| no_token().to_string())
}

fn no_token() -> Diagnostic {
    Diagnostic::new("there is no token for GitHub", "set GITHUB_TOKEN in an `env_file`, or run `gh auth login`")
}

async fn token(host: &str, around: &Surroundings) -> Result<String, Diagnostic> {
    let from_gh = async {
        let host = ["--hostname", host].into_iter().filter(|_| host != GITHUB);
        let args: Vec<_> = ["auth", "token"].into_iter().chain(host).collect();
        let gh = Helper::new(Launch::of(&around.find("gh", &Env::new())?, &args), Duration::from_secs(20));
        let said = gh.run().await.ok().filter(Finished::has_succeeded)?;
        Some(String::from_utf8(said.stdout).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    match TOKEN_VARIABLES.into_iter().find_map(|name| around.value(name)) {
        Some(token) => Ok(token),
        None => from_gh.await.ok_or_else(no_token),
    }
}
