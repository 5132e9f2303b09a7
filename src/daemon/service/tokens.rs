//! What opens the TCP port.

use std::num::NonZeroU16;

use uuid::Uuid;

use super::Service;
use crate::model::access::{Lapse, Token, TokenKind};
use crate::model::fault::Result;
use crate::system::os::runtime::blocking;
use crate::system::os::{clock, files};

impl Service {
    pub async fn mint(&self, kind: TokenKind) -> Result<Token> {
        let token = Token(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        self.store.write(move |db| db.save_token(&token, kind, clock::now()).map(|()| token)).await
    }

    pub async fn admits(&self, token: Token) -> Result<Result<(), Lapse>> {
        let kind = self.store.read(move |db| db.token_kind(&token, clock::now())).await?;
        Ok(kind.and_then(|kind| match kind {
            TokenKind::Link | TokenKind::Session | TokenKind::Script => Ok(()),
            TokenKind::Ticket | TokenKind::UsedTicket => Err(Lapse::Unknown),
        }))
    }

    /// Trades a link's token for a session's. A ticket is good once.
    pub async fn sign_in(&self, token: Token) -> Result<Result<Token, Lapse>> {
        let looked_up = token.clone();
        match self.store.read(move |db| db.token_kind(&looked_up, clock::now())).await? {
            Ok(TokenKind::Link) => {}
            Ok(TokenKind::Ticket) => {
                if !self.store.write(move |db| db.use_ticket(&token, clock::now())).await? {
                    return Ok(Err(Lapse::Used));
                }
            }
            Ok(_) => return Ok(Err(Lapse::Unknown)),
            Err(lapse) => return Ok(Err(lapse)),
        }
        self.mint(TokenKind::Session).await.map(Ok)
    }

    /// `None` is every token. Returns how many went.
    pub async fn revoke(&self, token: Option<Token>) -> Result<usize> {
        self.store.write(move |db| db.revoke_tokens(token.as_ref(), clock::now())).await
    }

    pub async fn has_sign_in(&self) -> Result<bool> {
        self.store.read(|db| db.has_sign_in(clock::now())).await
    }

    /// The one that `loopctl ui` opened last. A damaged file is as good as none.
    pub async fn remembered_port(&self) -> Option<NonZeroU16> {
        let file = self.places.dashboard_port();
        blocking(move || files::read_json(&file)).await.ok().flatten()
    }

    pub async fn remember_port(&self, port: u16) -> Result<()> {
        let file = self.places.dashboard_port();
        blocking(move || files::write_json(&file, &port)).await
    }
}
