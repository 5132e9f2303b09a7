//! What a routine's `sandbox` asks for.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::fault::Diagnostic;
use super::text::quoted;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sandbox {
    /// Beside what every run may write.
    pub writable: Vec<PathBuf>,
    /// If set, all that it reaches beside its model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    pub network: Option<Vec<HostRule>>,
    /// If set, all that it reads of the user's home, beside its folder and its agent's state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readable: Option<Vec<PathBuf>>,
}

impl Sandbox {
    /// It asks for more than Landlock can give.
    pub fn needs_jail(&self) -> bool {
        self.network.is_some() || self.readable.is_some()
    }

    /// The line of a routine that would let these through as well.
    pub fn line_allowing(&self, refused: &[Destination]) -> String {
        let mut entries: Vec<_> = self.network.iter().flatten().map(|rule| format!("\"{rule}\"")).collect();
        for entry in refused.iter().map(|it| format!("\"{}\"", it.rule())) {
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        format!("sandbox.network = [{}]", entries.join(", "))
    }
}

impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it can write only its folder, its git data, its notes, a temporary folder and the agent's state")?;
        self.writable.iter().try_for_each(|path| write!(f, ", and {}", path.display()))?;
        if let Some(readable) = &self.readable {
            f.write_str("; of your home it reads only those")?;
            readable.iter().try_for_each(|path| write!(f, ", and {}", path.display()))?;
        }
        if let Some(network) = &self.network {
            f.write_str("; it reaches only its model")?;
            network.iter().try_for_each(|rule| write!(f, ", and {rule}"))?;
        }
        Ok(())
    }
}

/// A host in its one spelling: lower case, with no dot at its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostName {
    Name(String),
    Address(IpAddr),
}

impl HostName {
    fn parse(text: &str) -> Option<Self> {
        let is_label = |it: &str| !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
            Host::Domain(name) => (name.len() <= 253 && name.split('.').all(is_label)).then_some(Self::Name(name)),
            Host::Ipv4(address) => Some(Self::Address(address.into())),
            Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
        }
    }

    /// `host` or `host:port`.
    fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => Some((Self::parse(host)?, Some(port.parse().ok().filter(|port| *port > 0)?))),
            None => Some((Self::parse(text)?, None)),
        }
    }

    /// Its address, if it is this machine by its very spelling.
    pub fn loopback(&self) -> Option<IpAddr> {
        match self {
            Self::Name(name) => (name == "localhost").then_some([127, 0, 0, 1].into()),
            Self::Address(address) => address.is_loopback().then_some(*address),
        }
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where a process wants to connect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Destination {
    pub host: HostName,
    pub port: u16,
}

impl Destination {
    pub fn of_url(url: &Url) -> Option<Self> {
        Some(Self { host: HostName::parse(url.host_str()?)?, port: url.port_or_known_default()? })
    }

    /// The rule for this and nothing else.
    pub fn exactly(&self) -> HostRule {
        HostRule { host: self.host.clone(), is_wildcard: false, port: Some(self.port) }
    }

    /// The rule that an owner would write for it.
    pub fn rule(&self) -> HostRule {
        let is_usual = matches!(self.port, 80 | 443) && self.host.loopback().is_none();
        HostRule { port: (!is_usual).then_some(self.port), ..self.exactly() }
    }
}

impl TryFrom<String> for Destination {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let both = HostName::with_port(&text).and_then(|(host, port)| Some(Self { host, port: port? }));
        both.ok_or("it is not a host with a port")
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// An entry of `network`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    host: HostName,
    /// It stands for the names below `host`.
    is_wildcard: bool,
    /// `None` for any.
    port: Option<u16>,
}

impl HostRule {
    pub fn covers(&self, to: &Destination) -> bool {
        let is_host = match (&self.host, &to.host) {
            (HostName::Name(own), HostName::Name(name)) if self.is_wildcard => {
                name.strip_suffix(own).is_some_and(|below| below.ends_with('.'))
            }
            (own, host) => own == host,
        };
        is_host && self.port.is_none_or(|port| port == to.port)
    }

    /// Whether a host that it covers may turn out to be at `address`. Anybody may own a name under a wildcard, and
    /// point it at the owner's own network. A cloud hands out its credentials at a link-local address.
    pub fn trusts(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let (is_link_local, is_private) = match address {
            IpAddr::V4(it) => {
                let is_reserved = matches!(it.octets(), [0 | 224.., ..] | [100, 64..128, ..]);
                (it.is_link_local(), it.is_private() || is_reserved)
            }
            IpAddr::V6(it) => (it.is_unicast_link_local(), it.is_unique_local() || it.is_unspecified()),
        };
        let is_inside = is_private || address.is_loopback();
        self.host == HostName::Address(address) || !(is_link_local || (self.is_wildcard && is_inside))
    }

    /// The port of this machine that it names, if it names one.
    pub fn local(&self) -> Option<Destination> {
        self.host.loopback().filter(|_| !self.is_wildcard)?;
        Some(Destination { host: self.host.clone(), port: self.port? })
    }
}

impl FromStr for HostRule {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let below = text.strip_prefix("*.");
        let parsed = HostName::with_port(below.unwrap_or(text));
        let Some((host, port)) = parsed.filter(|(host, _)| below.is_none() || matches!(host, HostName::Name(_))) else {
            let fix = match text {
                "*" => "leave `network` out to allow every host",
                _ => "write it like \"example.org\", \"*.example.org\" or \"localhost:5432\", with no scheme or path",
            };
            return Err(Diagnostic::new(format!("{} is not a host", quoted(text)), fix));
        };
        if host.loopback().is_some() && port.is_none() {
            let cause = format!("{} would open every service of this machine", quoted(text));
            let fix = format!("add a port, as in \"{host}:5432\"; a server that the run starts itself needs no entry");
            return Err(Diagnostic::new(cause, fix));
        }
        Ok(Self { host, is_wildcard: below.is_some(), port })
    }
}

impl TryFrom<String> for HostRule {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self, Diagnostic> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> HostRule {
        text.parse().unwrap()
    }

    fn to(text: &str) -> Destination {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_rule_covers_its_host_in_any_spelling_and_no_lookalike() {
        for (entry, destination, is_covered) in [
            ("Index.test", "index.TEST.:443", true),
            ("index.test", "a.index.test:443", false),
            ("index.test", "index.test.example:443", false),
            ("*.index.test", "a.b.index.test:80", true),
            ("*.index.test", "index.test:443", false),
            ("*.index.test", "notindex.test:443", false),
            ("index.test:443", "index.test:22", false),
            ("192.0.2.1", "[::ffff:192.0.2.1]:80", true),
            ("[::1]:80", "[0::1]:80", true),
        ] {
            assert_eq!(rule(entry).covers(&to(destination)), is_covered, "{entry} and {destination}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in
            ["", "*", "*.", "a.*.b", "https://a.b", "a.b/c", "a b", "a.b:0", "u@a.b", "*.192.0.2.1", "localhost"]
        {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_host_that_is_named_in_full_may_be_private() {
        for (address, by_wildcard, by_name) in [
            ("192.0.2.1", true, true),
            ("10.0.0.1", false, true),
            ("100.64.0.1", false, true),
            ("0.0.0.0", false, true),
            ("::ffff:127.0.0.1", false, true),
            ("fd00::1", false, true),
            ("169.254.0.1", false, false),
        ] {
            let trusts = ["*.a.test", "a.test"].map(|it| rule(it).trusts(address.parse().unwrap()));
            assert_eq!(trusts, [by_wildcard, by_name], "{address}");
        }
    }

    #[test]
    fn a_sandbox_without_the_newer_keys_is_stored_as_it_was() {
        assert_eq!(serde_json::to_string(&Sandbox::default()).unwrap(), r#"{"writable":[]}"#);
        assert!(!serde_json::from_str::<Sandbox>(r#"{"writable":[]}"#).unwrap().needs_jail());
    }
}
