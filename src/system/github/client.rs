//! Requests to GitHub's REST API: conditional, paged, and within its rate limits.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::model::period::Period;
use crate::model::text::one_line;
use crate::rules::mask::Secrets;
use crate::system::os::{clock, http};

const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const LOG_WINDOW: usize = 256 * 1024;
/// The fields in which a person could have pasted a secret.
const PROSE: [&str; 5] = ["body", "title", "summary", "description", "diff_hunk"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Snag {
    /// With its end, if GitHub named one.
    Limit(Option<Timestamp>),
    /// It would be the same if asked again.
    Refused(String),
    Passing(String),
}

/// The last reply from each address, which a 304 stands for.
pub type Pages = BTreeMap<String, Page>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    etag: Option<String>,
    next: Option<String>,
    body: Value,
}

pub struct Client {
    http: reqwest::Client,
    api: Url,
    token: String,
    pub(super) secrets: Secrets,
    pub pages: Pages,
    used: HashSet<String>,
    /// A reply has said that nothing is left until then.
    pub spent_until: Option<Timestamp>,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn reset(headers: &HeaderMap) -> Option<Timestamp> {
    let reset = header(headers, "x-ratelimit-reset").filter(|_| header(headers, "x-ratelimit-remaining") == Some("0"));
    Timestamp::from_second(reset?.parse().ok()?).ok()
}

fn unreachable(error: &reqwest::Error) -> Snag {
    Snag::Passing(format!("GitHub cannot be reached: {}", http::root_cause(error)))
}

impl Client {
    pub fn new(api: Url, token: String, secrets: Secrets, pages: Pages) -> Result<Self, Snag> {
        let http = http::client(api.as_str(), Duration::from_secs(60), true).map_err(|error| unreachable(&error))?;
        Ok(Self { http, api, token, secrets, pages, used: HashSet::new(), spent_until: None })
    }

    /// Drops the pages that nothing has asked for since the last time, such as an old commit's.
    pub fn forget_unused(&mut self) {
        let used = std::mem::take(&mut self.used);
        self.pages.retain(|url, _| used.contains(url));
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        let request = self.http.request(method, url).bearer_auth(&self.token);
        request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28")
    }

    async fn send(&mut self, request: RequestBuilder) -> Result<Response, Snag> {
        if let Some(until) = self.spent_until.filter(|until| *until > clock::now()) {
            return Err(Snag::Limit(Some(until)));
        }
        let response = request.send().await.map_err(|error| unreachable(&error))?;
        if response.status().is_success() || response.status() == StatusCode::NOT_MODIFIED {
            self.spent_until = reset(response.headers());
            return Ok(response);
        }
        let path = response.url().path().to_owned();
        let (status, headers, body) = http::whole(response).await;
        let said = serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"].as_str().map(str::to_owned);
        let said = one_line(&self.secrets.mask(&said.unwrap_or_default()), 200);
        let wait = header(&headers, "retry-after").and_then(|it| it.parse::<u32>().ok());
        let until = wait.map(|seconds| Period::seconds(seconds.into()).after(clock::now())).or(reset(&headers));
        let why = format!("GitHub answered {} for {path}: {said}", status.as_u16());
        Err(match status.as_u16() {
            429 => Snag::Limit(until),
            403 if until.is_some() || said.to_lowercase().contains("rate limit") => Snag::Limit(until),
            401 => Snag::Refused(format!("{why}; renew the token")),
            404 => Snag::Refused(format!("{why}; check the name, and that the token may read it")),
            400..500 => Snag::Refused(why),
            _ => Snag::Passing(why),
        })
    }

    /// Keeps only what `T` reads of the reply, or of its `field`.
    async fn page<T: Serialize + DeserializeOwned>(
        &mut self,
        url: &str,
        field: Option<&str>,
    ) -> Result<(T, Option<String>), Snag> {
        let mut request = self.request(Method::GET, url);
        if let Some(etag) = self.pages.get(url).and_then(|page| page.etag.as_ref()) {
            request = request.header("if-none-match", etag);
        }
        let (status, headers, body) = http::whole(self.send(request).await?).await;
        let odd = |error| {
            Snag::Passing(format!("GitHub's reply is not understood: {}", self.secrets.mask(&format!("{error}"))))
        };
        if status != StatusCode::NOT_MODIFIED {
            let mut whole: Value = serde_json::from_slice(&body).map_err(odd)?;
            let part = field.map_or(Some(&mut whole), |_| None).map(Value::take);
            let part = part.or_else(|| whole.get_mut(field?).map(Value::take)).unwrap_or_default();
            let mut body = T::deserialize(part).and_then(serde_json::to_value).map_err(odd)?;
            mask(&mut body, &self.secrets);
            self.pages
                .insert(url.to_owned(), Page { etag: header(&headers, "etag").map(str::to_owned), next: None, body });
        }
        self.used.insert(url.to_owned());
        let next = next_link(&headers, &self.api);
        let page = self.pages.entry(url.to_owned()).or_default();
        page.next = next.or(page.next.take());
        Ok((T::deserialize(&page.body).map_err(odd)?, page.next.clone()))
    }

    pub(super) async fn one<T: Serialize + DeserializeOwned>(&mut self, path: &str) -> Result<T, Snag> {
        Ok(self.page(&format!("{}{path}", self.api), None).await?.0)
    }

    /// Every page is asked for each time: an unchanged first page says nothing of the later ones. `path` ends in `?` or `&`.
    pub(super) async fn list<T: Serialize + DeserializeOwned>(
        &mut self,
        path: &str,
        field: Option<&str>,
    ) -> Result<Vec<T>, Snag> {
        let first = format!("{}{path}per_page={PER_PAGE}", self.api);
        let (mut all, mut url) = (Vec::new(), first.clone());
        for number in 1..=MAX_PAGES {
            let (items, next): (Vec<T>, _) = self.page(&url, field).await?;
            // A full page stays unchanged when the next one comes into being.
            let next = next.or_else(|| (items.len() >= PER_PAGE).then(|| format!("{first}&page={}", number + 1)));
            all.extend(items);
            let Some(next) = next else { return Ok(all) };
            url = next;
        }
        Err(Snag::Refused(format!("{} is over the limit of {MAX_PAGES} pages", path.trim_end_matches(['?', '&']))))
    }

    /// The last part of a text of any length.
    pub(super) async fn end_of(&mut self, path: &str) -> Result<String, Snag> {
        let mut response = self.send(self.request(Method::GET, &format!("{}{path}", self.api))).await?;
        let (mut end, mut masker) = (Vec::new(), self.secrets.stream());
        while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(&error))? {
            end.extend(masker.feed(&chunk));
            if end.len() > 2 * LOG_WINDOW {
                end.drain(..end.len() - LOG_WINDOW);
            }
        }
        end.extend(masker.finish_with(b""));
        Ok(String::from_utf8_lossy(&end).trim_start_matches('\u{feff}').to_owned())
    }

    pub(super) async fn post(&mut self, path: &str, body: &Value) -> Result<(), Snag> {
        self.send(self.request(Method::POST, &format!("{}{path}", self.api)).json(body)).await.map(drop)
    }
}

/// The token goes along, so a link to anywhere else is not followed.
fn next_link(headers: &HeaderMap, api: &Url) -> Option<String> {
    let link = header(headers, "link")?.split(',').find(|link| link.contains("rel=\"next\""))?;
    let url = api.join(link.split_once('<')?.1.split_once('>')?.0).ok()?;
    (url.origin() == api.origin()).then(|| url.into())
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match field {
            Value::String(text) if PROSE.contains(&&**name) => *text = secrets.mask(text),
            field => mask(field, secrets),
        }),
        _ => {}
    }
}
