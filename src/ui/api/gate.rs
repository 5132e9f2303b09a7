//! Who gets in on the TCP port: tokens, signing in, and the checks that keep other sites' pages out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Json;
use axum::extract::{RawQuery, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use url::{Host, Url};

use super::handlers::Reply;
use super::hooks::Refusal;
use super::{Api, Links, NewToken, Revoked};
use crate::model::access::{Shut, Token, TokenKind};
use crate::model::fault::{Fault, Result};
use crate::model::text::quoted;
use crate::ui::web;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Api {
    /// A browser sends a host's cookies to all its ports, so each home's has a name of its own.
    fn cookie_name(&self) -> String {
        format!("loopd_{}", self.places.tag())
    }

    fn cookie(&self, headers: &HeaderMap, value: &str, seconds: u64) -> String {
        let cookie = Cookie::build((self.cookie_name(), value))
            .path("/")
            .max_age(cookie::time::Duration::seconds(seconds.cast_signed()))
            .http_only(true)
            .same_site(SameSite::Lax);
        cookie.secure(text(headers, "x-forwarded-proto") == Some("https")).to_string()
    }

    fn session(&self, headers: &HeaderMap) -> Option<Token> {
        let (name, all) = (self.cookie_name(), headers.get_all(header::COOKIE));
        let mut cookies = all.iter().filter_map(|it| it.to_str().ok()).flat_map(Cookie::split_parse).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| Token(cookie.value().to_owned()))
    }

    async fn entry(&self, headers: &HeaderMap) -> Result<Result<(), Shut>> {
        let bearer = text(headers, "authorization").and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Some(token) = bearer.map(|(_, token)| Token(token.trim().to_owned())).or_else(|| self.session(headers))
        else {
            return Ok(Err(Shut::NoToken));
        };
        Ok(self.admits(token).await?.map_err(Shut::SignIn))
    }

    fn refuse_strangers(&self, headers: &HeaderMap) -> Result<()> {
        let is_open = self.port.get().is_some_and(|address| !address.ip().is_loopback());
        is_ours(headers, is_open, &self.config().hosts)
    }
}

/// Another site can point its own name at this port, but not an address. `is_open` is a port that is not on loopback.
fn is_ours(headers: &HeaderMap, is_open: bool, hosts: &[String]) -> Result<()> {
    let is_listed = |url: &Url| url.host_str().is_some_and(|host| hosts.iter().any(|listed| listed == host));
    let is_known = |url: &Url| match url.host() {
        _ if is_listed(url) => true,
        Some(Host::Ipv4(address)) => is_open || address.is_loopback(),
        Some(Host::Ipv6(address)) => is_open || address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let host = text(headers, "host").unwrap_or_default();
    let Some(own) = Url::parse(&format!("http://{host}")).ok().filter(is_known) else {
        let fault = Fault::refused(format!("loopd is not known as {}", quoted(host)));
        return Err(fault.fix("if that name is yours, add it to hosts = […] in config.toml, and run `loopctl reload`"));
    };
    // A proxy may keep the name and drop the port, or put the daemon's own address in its place.
    let is_same = |origin: Url| {
        (origin.host(), origin.port()) == (own.host(), own.port())
            || (is_listed(&origin) && (origin.host() != own.host() || own.port().is_none()))
    };
    let is_foreign = match text(headers, "origin") {
        Some(origin) => !Url::parse(origin).is_ok_and(is_same),
        None => false,
    };
    // A link from elsewhere may be followed. Nothing else from there is answered.
    let is_elsewhere = matches!(text(headers, "sec-fetch-site"), Some("cross-site" | "same-site"));
    if is_foreign || (is_elsewhere && text(headers, "sec-fetch-mode") != Some("navigate")) {
        return Err(Fault::refused("this request comes from another site's page"));
    }
    Ok(())
}

fn closed(headers: &HeaderMap, why: Shut) -> Response {
    if text(headers, "accept").is_some_and(|accept| accept.contains("text/html")) {
        return web::sign_in(why);
    }
    let fault = Fault::refused("this needs a valid token");
    Refusal(
        StatusCode::UNAUTHORIZED,
        fault.fix("send one from `loopctl token` as a bearer, or sign in with `loopctl ui`"),
    )
    .into_response()
}

pub async fn admit(State(api): State<Api>, request: Request, next: Next) -> Result<Response> {
    if let Err(why) = api.entry(request.headers()).await? {
        return Ok(closed(request.headers(), why));
    }
    api.refuse_strangers(request.headers())?;
    let is_dashboard = request.headers().contains_key("x-loopd-dashboard");
    let response = next.run(request).await;
    Ok(match response.extensions().get::<Fault>().filter(|_| is_dashboard) {
        Some(fault) => web::reworded(fault).into_response(),
        None => response,
    })
}

pub async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    // Or nginx holds the events back until they fill its buffer.
    if text(response.headers(), "content-type") == Some("text/event-stream") {
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    }
    response
}

/// Trades a link's token for a cookie, and takes it out of the address bar.
pub async fn sign_in(State(api): State<Api>, headers: HeaderMap, RawQuery(query): RawQuery) -> Result<Response> {
    api.refuse_strangers(&headers)?;
    let offered =
        url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).find(|(key, _)| key == "token");
    let token = Token(offered.map(|(_, token)| token.trim().to_owned()).unwrap_or_default());
    let session = match api.sign_in(token).await? {
        Ok(session) => session,
        Err(_) if api.entry(&headers).await?.is_ok() => return Ok(Redirect::to("/").into_response()),
        Err(lapse) => return Ok(closed(&headers, Shut::Link(lapse))),
    };
    // The cookie outlasts its token, so that the page can say that the sign-in has expired.
    let kept = TokenKind::SESSION.as_duration() + TokenKind::REMEMBERED.as_duration();
    let cookie = api.cookie(&headers, &session.0, kept.as_secs());
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

pub async fn sign_out(State(api): State<Api>, headers: HeaderMap) -> Result<Response> {
    if let Some(token) = api.session(&headers) {
        api.revoke(Some(token)).await?;
    }
    Ok(([(header::SET_COOKIE, api.cookie(&headers, "", 0))], Redirect::to("/")).into_response())
}

/// With no `--listen`, the first call opens a port on loopback.
pub async fn links(State(api): State<Api>) -> Reply<Links> {
    let address = api.open_port().await?;
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let (config, local) = (api.config(), format!("http://{}", SocketAddr::new(ip, address.port())));
    // A name for a port on loopback is a proxy's, and a port that was opened just now has no proxy.
    let by_name = config.hosts.first().filter(|_| api.health().is_some_and(|it| it.listen.is_some())).map(|host| {
        if address.ip().is_loopback() { format!("https://{host}") } else { format!("http://{host}:{}", address.port()) }
    });
    let (public, token) = (config.url.clone().or(by_name), api.mint(TokenKind::Link).await?);
    let link = |root: &str, token: &Token| format!("{root}/login?token={}", token.0);
    Ok(Json(Links {
        url: link(public.as_ref().unwrap_or(&local), &token),
        local_url: public.map(|_| link(&local, &token)),
        single_use_url: link(&local, &api.mint(TokenKind::Ticket).await?),
    }))
}

pub async fn new_token(State(api): State<Api>) -> Reply<NewToken> {
    api.mint(TokenKind::Script).await.map(|token| Json(NewToken { token: token.0 }))
}

pub async fn revoke(State(api): State<Api>) -> Reply<Revoked> {
    api.revoke(None).await.map(|revoked| Json(Revoked { revoked }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_names_and_pages_get_in() {
        let admits = |is_open, lines: &str| {
            let pairs = lines.split(", ").filter_map(|line| line.split_once(' '));
            let headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            is_ours(&headers, is_open, &["box.example".to_owned()]).is_ok()
        };
        for ours in [
            "host LOCALHOST:9000",
            "host [::1]:80, origin http://[::1]",
            "host box.example, origin https://box.example:8443",
            "host 127.0.0.1:80, origin https://box.example",
            "host 127.0.0.1, sec-fetch-site cross-site, sec-fetch-mode navigate",
        ] {
            assert!(admits(false, ours), "{ours}");
        }
        for foreign in [
            "",
            "host localhost.evil.example",
            "host 127.0.0.1:9000, origin http://127.0.0.1:3000",
            "host box.example:9000, origin http://box.example:3000",
            "host 127.0.0.1, origin null",
            "host 127.0.0.1, sec-fetch-site same-site, sec-fetch-mode no-cors",
        ] {
            assert!(!admits(true, foreign), "{foreign}");
        }
        assert_eq!([false, true].map(|is_open| admits(is_open, "host 192.168.1.5:8080")), [false, true]);
    }
}
