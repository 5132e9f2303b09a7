//! What a client asks of a web proxy.

use url::{Position, Url};

use crate::model::sandbox::Destination;

/// Meant for the proxy, or written anew by it.
const NOT_PASSED_ON: [&str; 5] = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub to: Destination,
    /// The head to send there. `None` for a tunnel.
    pub head: Option<String>,
}

impl Request {
    pub fn parse(head: &str) -> Option<Self> {
        let mut lines = head.lines();
        let [method, target, version] = lines.next()?.split(' ').collect::<Vec<_>>()[..] else { return None };
        if method == "CONNECT" {
            return Some(Self { to: target.to_owned().try_into().ok()?, head: None });
        }
        let url = Url::parse(target).ok().filter(|url| url.scheme() == "http")?;
        let (host, path) =
            (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..Position::AfterQuery]);
        // The next request on this connection might be for another host.
        let own = format!("{method} {path} {version}\r\nHost: {host}\r\nConnection: close");
        let is_passed_on = |line: &&str| {
            line.split_once(':').is_some_and(|(name, _)| !NOT_PASSED_ON.contains(&&*name.trim().to_ascii_lowercase()))
        };
        let lines: Vec<_> = [own.as_str()].into_iter().chain(lines.filter(is_passed_on)).collect();
        Some(Self { to: Destination::of_url(&url)?, head: Some(lines.join("\r\n") + "\r\n\r\n") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_request_goes_on_under_the_name_that_was_judged() {
        let head =
            "GET http://u@A.test:81/x?y HTTP/1.1\r\nhost: b.test\r\nProxy-Connection: keep-alive\r\nA: b\r\n\r\n";
        let Request { to, head } = Request::parse(head).unwrap();
        assert_eq!(to.to_string(), "a.test:81");
        assert_eq!(head.unwrap(), "GET /x?y HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\nA: b\r\n\r\n");
    }

    #[test]
    fn a_request_that_names_no_destination_is_none() {
        for line in ["", "GET / HTTP/1.1", "CONNECT a.test HTTP/1.1", "CONNECT a`b:1 HTTP/1.1", "GET ftp://a/ HTTP/1.1"]
        {
            assert_eq!(Request::parse(line), None, "{line}");
        }
    }
}
