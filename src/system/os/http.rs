//! What every HTTP client needs.

use std::error::Error;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, StatusCode};
use url::{Host, Url};

/// A client for one request to `url`.
pub fn client(url: &str, timeout: Duration, follows_redirects: bool) -> reqwest::Result<reqwest::Client> {
    let redirects = || if follows_redirects { Policy::default() } else { Policy::none() };
    build(url, |client| client.timeout(timeout).redirect(redirects()))
}

/// A client for a model's replies, which take as long as they take. It goes to `url` and nowhere else.
pub fn streaming_client(url: &str) -> reqwest::Result<reqwest::Client> {
    build(url, |client| {
        let client = client.connect_timeout(Duration::from_secs(30)).redirect(Policy::none());
        // A call that is sent down a connection which the server has just closed cannot be told from one that was cut off.
        let client = client.pool_idle_timeout(Duration::from_secs(2));
        match (is_loopback(url), is_https(url)) {
            (true, false) => client.no_proxy().tls_certs_only([]),
            (true, true) => client.no_proxy(),
            (false, _) => client,
        }
    })
}

fn build(url: &str, adjust: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<reqwest::Client> {
    let builder = || adjust(reqwest::Client::builder().user_agent(concat!("loopd/", env!("CARGO_PKG_VERSION"))));
    match builder().build() {
        // A machine with no certificates can still speak plain HTTP.
        Err(_) if !is_https(url) => builder().tls_certs_only([]).build(),
        built => built,
    }
}

fn is_https(url: &str) -> bool {
    url.to_ascii_lowercase().starts_with("https:")
}

fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

/// A reply that should be short, such as an error. What does not arrive, or is over 8 MiB, is left out.
pub async fn whole(mut response: reqwest::Response) -> (StatusCode, HeaderMap, Vec<u8>) {
    let mut body = Vec::new();
    while body.len() < 8 << 20
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    (response.status(), response.headers().clone(), body)
}

/// The innermost error: "connection refused", where the outer ones say only that a request failed.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
