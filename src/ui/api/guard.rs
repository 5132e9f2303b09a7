//! Who may ask what.

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use axum::serve::IncomingStream;
use tokio::net::UnixListener;
use tokio::net::unix::UCred;

use super::Api;
use crate::model::fault::{Fault, Result};
use crate::system::os::processes::is_inside_run;

#[derive(Clone)]
pub struct Peer(Option<UCred>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok())
    }
}

pub fn inside_run() -> Fault {
    Fault::refused("a process inside a run may not change or start routines")
        .fix("run this from your own shell; reading commands work here")
}

pub(super) async fn admit(
    State(api): State<Api>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let owner = rustix::process::geteuid().as_raw();
    let Some(peer) = peer.0.filter(|peer| [owner, 0].contains(&peer.uid())) else {
        return Err(Fault::refused("this loopd belongs to another user"));
    };
    if !request.method().is_safe() && peer.pid().is_some_and(|pid| is_inside_run(pid, &api.places.tag())) {
        return Err(inside_run());
    }
    Ok(next.run(request).await)
}
