//! Requests to GitHub's REST API: conditional, paged, and within its rate limits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::access::Known;
use crate::model::fault::Fault;
use crate::model::period::Period;
use crate::model::text::one_line;
use crate::rules::mask::Secrets;
use crate::system::os::{clock, http};

const PER_PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const LOG_WINDOW: usize = 256 * 1024;
/// The fields in which a person could have pasted a secret.
const PROSE: [&str; 6] = ["body", "title", "summary", "description", "diff_hunk", "from"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Snag {
    /// With its end, if GitHub named one.
    Limit(Option<Timestamp>),
    /// It would be the same if asked again.
    Refused(String, Option<StatusCode>),
    Passing(String),
}

impl Snag {
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused(_, Some(own)) if own.as_u16() == status)
    }

    /// Names the permission of a fine-grained token that a refused request takes.
    pub fn needing(self, permission: &str) -> Self {
        match self {
            Self::Refused(why, status @ Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)) => {
                Self::Refused(format!("{why}; the token needs the permission \"{permission}\""), status)
            }
            other => other,
        }
    }
}

impl From<Fault> for Snag {
    fn from(fault: Fault) -> Self {
        Self::Passing(fault.to_string())
    }
}

impl From<Snag> for Fault {
    fn from(snag: Snag) -> Self {
        match snag {
            Snag::Refused(why, _) => Self::failed(why),
            Snag::Passing(why) => Self { may_pass: true, ..Self::failed(why) },
            Snag::Limit(_) => Self { may_pass: true, ..Self::failed("GitHub's rate limit is reached") },
        }
    }
}

/// What outlasts a restart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    /// The last reply from each address, which a 304 stands for.
    pages: BTreeMap<String, Page>,
    /// By repository and login.
    pub(super) people: BTreeMap<String, Known>,
}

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
    pub recall: Recall,
    pub(super) checks_refused_at: Option<Timestamp>,
    /// For each job that is `cancelled`: whether its time ran out.
    pub(super) time_outs: HashMap<u64, bool>,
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
    pub(super) fn new(api: Url, token: String, secrets: Secrets) -> Result<Self, Snag> {
        let http = http::client(api.as_str(), Duration::from_secs(60), true).map_err(|error| unreachable(&error))?;
        let (recall, checks_refused_at, time_outs, used, spent_until) = Default::default();
        Ok(Self { http, api, token, secrets, recall, checks_refused_at, time_outs, used, spent_until })
    }

    /// Its token is among them.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Drops the pages that nothing has asked for since the last time, such as an old commit's.
    pub fn forget_unused(&mut self) {
        let used = std::mem::take(&mut self.used);
        self.recall.pages.retain(|url, _| used.contains(url));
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
        let said = self.complaint(&serde_json::from_slice(&body).unwrap_or_default());
        let wait = header(&headers, "retry-after").and_then(|it| it.parse::<u32>().ok());
        let until = wait.map(|seconds| Period::seconds(seconds.into()).after(clock::now())).or(reset(&headers));
        let why = format!("GitHub answered {} for {path}: {said}", status.as_u16());
        Err(match status.as_u16() {
            429 => Snag::Limit(until),
            403 if until.is_some() || said.to_lowercase().contains("rate limit") => Snag::Limit(until),
            401 => Snag::Refused(format!("{why}; renew the token"), Some(status)),
            404 => Snag::Refused(format!("{why}; check the name, and that the token may read it"), Some(status)),
            400..500 => Snag::Refused(why, Some(status)),
            _ => Snag::Passing(why),
        })
    }

    /// A 422 and GraphQL have the cause among their `errors`.
    fn complaint(&self, reply: &Value) -> String {
        let all = [reply].into_iter().chain(reply["errors"].as_array().into_iter().flatten());
        let said: Vec<_> = all.filter_map(|it| it["message"].as_str().or(it["field"].as_str())).collect();
        one_line(&self.secrets.mask(&said.join(": ")), 200)
    }

    /// Keeps only what `T` reads of the reply, or of its `field`.
    async fn page<T: Serialize + DeserializeOwned>(
        &mut self,
        url: &str,
        field: Option<&str>,
    ) -> Result<(T, Option<String>), Snag> {
        let mut request = self.request(Method::GET, url);
        if let Some(etag) = self.recall.pages.get(url).and_then(|page| page.etag.as_ref()) {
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
            self.recall
                .pages
                .insert(url.to_owned(), Page { etag: header(&headers, "etag").map(str::to_owned), next: None, body });
        }
        self.used.insert(url.to_owned());
        let next = next_link(&headers, &self.api);
        let page = self.recall.pages.entry(url.to_owned()).or_default();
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
        Err(Snag::Refused(
            format!("{} is over the limit of {MAX_PAGES} pages", path.trim_end_matches(['?', '&'])),
            None,
        ))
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

    /// Returns the reply, or null.
    pub(super) async fn write(&mut self, method: Method, path: &str, body: &Value) -> Result<Value, Snag> {
        let url = self.api.join(path).map_err(|error| Snag::Refused(format!("{path} is no address: {error}"), None))?;
        let (_, _, reply) = http::whole(self.send(self.request(method, url.as_str()).json(body)).await?).await;
        Ok(serde_json::from_slice(&reply).unwrap_or_default())
    }

    /// Returns its `data`. GitHub Enterprise has it beside the REST API's `v3`.
    pub(super) async fn graphql(&mut self, query: &str, variables: Value) -> Result<Value, Snag> {
        let path = if self.api.path().ends_with("/v3/") { "../graphql" } else { "graphql" };
        let mut reply = self.write(Method::POST, path, &json!({ "query": query, "variables": variables })).await?;
        match reply["errors"].get(0) {
            Some(error) if error["type"] == "RATE_LIMITED" => Err(Snag::Limit(self.spent_until)),
            Some(_) => Err(Snag::Refused(format!("GitHub answered: {}", self.complaint(&reply)), None)),
            None => Ok(reply.get_mut("data").map(Value::take).unwrap_or_default()),
        }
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
