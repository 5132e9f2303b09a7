//! The `http` check.

use crate::model::check::{Finding, Proof, Verdict};
use crate::model::excerpt::Excerpt;
use crate::model::period::Period;
use crate::model::text::quoted;
use crate::rules::mask::Secrets;
use crate::system::os::http::{client, root_cause};

/// How much of a body is searched.
const MAX_BODY: usize = 4 << 20;

/// A server that cannot be reached is a "no", since that is what a health check looks for.
pub async fn check(
    url: &str,
    status: Option<u16>,
    contains: Option<&str>,
    timeout: Period,
    secrets: Secrets,
) -> Finding {
    let shown = quoted(url);
    // A check for a redirect wants to see it.
    let wants_redirect = status.is_some_and(|status| (300..400).contains(&status));
    let client = match client(url, timeout.as_duration(), !wants_redirect) {
        Ok(client) => client,
        Err(error) => return Finding::new(Verdict::Broken, format!("cannot ask {shown}: {}", root_cause(&error))),
    };
    match fetch(&client, url).await {
        Ok((code, body)) => {
            let lacking = contains.filter(|text| memchr::memmem::find(&body, text.as_bytes()).is_none());
            let holds = status.map_or(code.is_success(), |status| code == status) && lacking.is_none();
            let without = lacking.map(|text| format!(" without {}", quoted(text))).unwrap_or_default();
            let mut output = Excerpt::for_prompt();
            output.push(&secrets.stream().finish_with(&body));
            let summary = format!("{shown} answered {}{without}", code.as_u16());
            Finding { output: output.into_text(), ..Finding::of(holds, Proof::Verified, summary) }
        }
        Err(error) if error.is_timeout() => {
            Finding::new(Verdict::NoAnswer, format!("{shown} ran past its timeout of {timeout}"))
        }
        Err(error) => Finding::of(false, Proof::Verified, format!("{shown} did not answer: {}", root_cause(&error))),
    }
}

async fn fetch(client: &reqwest::Client, url: &str) -> reqwest::Result<(reqwest::StatusCode, Vec<u8>)> {
    let mut response = client.get(url).send().await?;
    let mut body = Vec::new();
    while body.len() < MAX_BODY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(MAX_BODY);
    Ok((response.status(), body))
}
