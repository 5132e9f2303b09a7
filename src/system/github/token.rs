//! Where GitHub is, and the token for it.

use std::time::Duration;

use crate::model::agent::Env;
use crate::model::fault::Diagnostic;
use crate::model::pull::{GITHUB, PullWatch, TOKEN_VARIABLES};
use crate::system::load::Surroundings;
use crate::system::os::helper::{Finished, Helper};
use crate::system::os::keeper::Launch;

/// A token goes to no host that only a routine names.
pub fn api_url(watch: &PullWatch, around: &Surroundings) -> Result<url::Url, Diagnostic> {
    let fix = || format!("set GITHUB_API_URL in an `env_file`, to an address such as https://{}/api/v3", watch.host);
    let text = match around.value("GITHUB_API_URL") {
        Some(text) => text,
        None if watch.host == GITHUB => "https://api.github.com".to_owned(),
        None => return Err(Diagnostic::new(format!("the API of {} is not known", watch.host), fix())),
    };
    let url = url::Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Diagnostic::new("GITHUB_API_URL is not a web address", fix()))
}

pub async fn token(watch: &PullWatch, around: &Surroundings) -> Result<String, Diagnostic> {
    let from_gh = async {
        let host = ["--hostname", &watch.host].into_iter().filter(|_| watch.host != GITHUB);
        let args: Vec<_> = ["auth", "token"].into_iter().chain(host).collect();
        let gh = Helper::new(Launch::of(&around.find("gh", &Env::new())?, &args), Duration::from_secs(20));
        let said = gh.run().await.ok().filter(Finished::has_succeeded)?;
        Some(String::from_utf8(said.stdout).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    match TOKEN_VARIABLES.into_iter().find_map(|name| around.value(name)) {
        Some(token) => Ok(token),
        None => from_gh.await.ok_or_else(|| {
            Diagnostic::new("there is no token for GitHub", "set GITHUB_TOKEN in an `env_file`, or run `gh auth login`")
        }),
    }
}
