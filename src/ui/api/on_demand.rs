//! The port of a daemon with no `listen`. It keeps its number, so that an open page finds it after a restart.

use std::net::SocketAddr;

use super::{Api, port};
use crate::model::fault::Result;

impl Api {
    async fn serve_on(&self, number: u16) -> Result<SocketAddr> {
        let (listener, address) = port::bind(&number.to_string()).await?;
        tokio::spawn(port::serve(listener, self.clone()));
        Ok(address)
    }

    /// The port that is open, or else the last one, or else any.
    pub(super) async fn open_port(&self) -> Result<SocketAddr> {
        let open = async || {
            if let Some(last) = self.remembered_port().await
                && let Ok(address) = self.serve_on(last.get()).await
            {
                return Ok(address);
            }
            let address = self.serve_on(0).await?;
            if let Err(fault) = self.remember_port(address.port()).await {
                tracing::warn!("the dashboard will have another port after a restart: {fault}");
            }
            Ok(address)
        };
        self.port.get_or_try_init(open).await.copied()
    }

    /// Only while somebody can come back to it.
    pub(super) async fn reopen_port(&self) {
        let Some(last) = self.remembered_port().await else { return };
        if self.port.initialized() || !self.has_sign_in().await.unwrap_or(false) {
            return;
        }
        match self.port.get_or_try_init(|| self.serve_on(last.get())).await {
            Ok(address) => tracing::info!("the dashboard is at http://{address} again"),
            Err(fault) => tracing::warn!("{}; `loopctl ui` opens another port for the dashboard", fault.message),
        }
    }
}
