//! The ways out of a jail's network: a web proxy that judges by the host's name, and each allowed port of this machine.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::request::Request;
use crate::model::sandbox::{Destination, HostRule};

/// Above the ports that the kernel hands out, and those that a project's tests are likely to want.
const PROXY_PORT: u16 = 61080;
const MAX_HEAD: u64 = 64 * 1024;
/// For each port. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSED: usize = 10;
const PATIENCE: Duration = Duration::from_secs(30);
/// For one of a host's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Stream = BufReader<TcpStream>;

/// The first few destinations that were turned away.
#[derive(Clone, Default)]
pub struct Refused(Arc<Mutex<Vec<Destination>>>);

impl Refused {
    pub fn list(&self) -> MutexGuard<'_, Vec<Destination>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, destination: &Destination) {
        let mut list = self.list();
        if list.len() < MAX_REFUSED && !list.contains(destination) {
            list.push(destination.clone());
        }
    }
}

pub struct Filter {
    rules: Vec<HostRule>,
    proxy: SocketAddr,
    /// Each has the same address inside, so that it works for programs that know no proxy.
    local: Vec<(SocketAddr, Destination)>,
    /// A company's web proxy, which may be this machine's only way out.
    onward: Matcher,
    refused: Refused,
}

impl Filter {
    /// `variable` gives those of the process, as they would be with no jail.
    pub fn new(rules: Vec<HostRule>, refused: Refused, variable: impl Fn(&str) -> Option<String>) -> Self {
        let inside = |to: Destination| Some((SocketAddr::new(to.host.loopback()?, to.port), to));
        let mut local: Vec<_> = rules.iter().filter_map(HostRule::local).filter_map(inside).collect();
        local.sort_by_key(|(address, _)| *address);
        local.dedup_by_key(|(address, _)| *address);
        let port = (PROXY_PORT..u16::MAX).find(|port| local.iter().all(|(_, to)| to.port != *port));
        let get = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase())).unwrap_or_default();
        let onward = Matcher::builder().all(get("ALL_PROXY")).http(get("HTTP_PROXY")).https(get("HTTPS_PROXY"));
        let onward = onward.no(get("NO_PROXY")).build();
        Self { rules, proxy: (Ipv4Addr::LOCALHOST, port.unwrap_or(u16::MAX)).into(), local, onward, refused }
    }

    /// Where it is to listen inside.
    pub fn ports(&self) -> Vec<SocketAddr> {
        [self.proxy].into_iter().chain(self.local.iter().map(|(address, _)| *address)).collect()
    }

    /// What leads programs to it.
    pub fn variables(&self) -> Vec<(String, Option<String>)> {
        let (url, own) = (format!("http://{}", self.proxy), "localhost,127.0.0.1,::1".to_owned());
        let set =
            [("HTTP_PROXY", Some(&url)), ("HTTPS_PROXY", Some(&url)), ("ALL_PROXY", None), ("NO_PROXY", Some(&own))];
        let either_case = |(name, value): (&str, Option<&String>)| {
            [name.to_owned(), name.to_lowercase()].map(|name| (name, value.cloned()))
        };
        set.into_iter().flat_map(either_case).collect()
    }

    /// With a listener for each of its ports. Dropping the result cuts every connection.
    pub fn serve(self, listeners: Vec<TcpListener>) -> JoinSet<()> {
        let ends: Vec<_> = [None].into_iter().chain(self.local.iter().map(|(_, to)| Some(to.clone()))).collect();
        let filter = Arc::new(self);
        listeners.into_iter().zip(ends).map(|(listener, to)| Arc::clone(&filter).listen(listener, to)).collect()
    }

    async fn listen(self: Arc<Self>, listener: TcpListener, to: Option<Destination>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => drop(connections.spawn(Arc::clone(&self).carry(client, to.clone()))),
                    // Such as having no descriptor left.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
            }
        }
    }

    async fn carry(self: Arc<Self>, client: TcpStream, to: Option<Destination>) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        let server = match to {
            Some(to) => Some(self.dial(&to, "http").await?),
            None => self.answer(&mut client).await?,
        };
        match server {
            Some(mut server) => copy_bidirectional(&mut client, &mut server).await.map(drop),
            None => client.shutdown().await,
        }
    }

    /// As a web proxy. `None` if the client has been turned away.
    async fn answer(&self, client: &mut Stream) -> io::Result<Option<Stream>> {
        let Some(Request { to, head }) = Request::parse(&read_head(client).await?) else {
            return turn_away(client, "400 Bad Request", "this is a web proxy, and that names no host").await;
        };
        let mut server = match self.dial(&to, if head.is_some() { "http" } else { "https" }).await {
            Ok(server) => server,
            Err(Miss::Refused) => {
                self.refused.add(&to);
                return turn_away(client, "403 Forbidden", &format!("{to} is not in `sandbox.network`")).await;
            }
            Err(Miss::Failed(error)) => {
                return turn_away(client, "502 Bad Gateway", &format!("{to} cannot be reached: {error}")).await;
            }
        };
        match head {
            Some(head) => server.write_all(head.as_bytes()).await?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
        }
        Ok(Some(server))
    }

    /// A name is judged before it is looked up, as a look-up can carry data out too.
    async fn dial(&self, to: &Destination, scheme: &str) -> Result<Stream, Miss> {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.covers(to)).collect();
        if rules.is_empty() {
            return Err(Miss::Refused);
        }
        let uri = format!("{scheme}://{to}").parse().ok().filter(|_| to.host.loopback().is_none());
        if let Some(proxy) = uri.and_then(|uri| self.onward.intercept(&uri)) {
            return Ok(tunnel(&proxy, to).await?);
        }
        let mut miss = Miss::Refused;
        for address in lookup_host(to.to_string()).await?.filter(|it| rules.iter().any(|rule| rule.trusts(it.ip()))) {
            match connect(address).await {
                Ok(server) => return Ok(server),
                Err(error) => miss = Miss::Failed(error),
            }
        }
        Err(miss)
    }
}

enum Miss {
    Refused,
    Failed(io::Error),
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Miss> for io::Error {
    fn from(miss: Miss) -> Self {
        if let Miss::Failed(error) = miss { error } else { io::ErrorKind::PermissionDenied.into() }
    }
}

async fn connect(address: impl tokio::net::ToSocketAddrs) -> io::Result<Stream> {
    let server = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    server.set_nodelay(true).map(|()| BufReader::new(server))
}

/// For plain HTTP too: a client that was let talk to that proxy could ask it for any host.
async fn tunnel(proxy: &Intercept, to: &Destination) -> io::Result<Stream> {
    let Some(host) = proxy.uri().host().filter(|_| proxy.uri().scheme_str() == Some("http")) else {
        return Err(io::Error::other("the machine's own web proxy has no http:// address"));
    };
    let mut server = connect(format!("{host}:{}", proxy.uri().port_u16().unwrap_or(80))).await?;
    let login = proxy.basic_auth().and_then(|it| it.to_str().ok()).map(|it| format!("Proxy-Authorization: {it}\r\n"));
    let ask = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{}\r\n", login.unwrap_or_default());
    server.write_all(ask.as_bytes()).await?;
    match read_head(&mut server).await?.split_whitespace().nth(1).unwrap_or_default() {
        "200" => Ok(server),
        status => Err(io::Error::other(format!("the machine's own web proxy answered {status}"))),
    }
}

/// Up to the empty line.
async fn read_head(stream: &mut Stream) -> io::Result<String> {
    let (mut head, mut stream) = (String::new(), stream.take(MAX_HEAD));
    while !head.ends_with("\n\r\n") && !head.ends_with("\n\n") {
        if timeout(PATIENCE, stream.read_line(&mut head)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

async fn turn_away(client: &mut Stream, status: &str, why: &str) -> io::Result<Option<Stream>> {
    let body = format!("loopd's sandbox: {why}\n");
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes()).await.map(|()| None)
}
