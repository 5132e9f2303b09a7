//! What opens the TCP port.

use uuid::Uuid;

use super::Service;
use crate::model::access::{Token, TokenKind};
use crate::model::fault::Result;
use crate::system::os::clock;

impl Service {
    pub async fn mint(&self, kind: TokenKind) -> Result<Token> {
        let token = Token(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        self.store.write(move |db| db.save_token(&token, kind, clock::now()).map(|()| token)).await
    }

    pub async fn admits(&self, token: Token) -> Result<bool> {
        let kind = self.store.read(move |db| db.token_kind(&token, clock::now())).await?;
        Ok(kind.is_some_and(|kind| kind != TokenKind::Ticket))
    }

    /// Trades a link's token for a session's. A ticket is good once.
    pub async fn sign_in(&self, token: Token) -> Result<Option<Token>> {
        let looked_up = token.clone();
        let is_good = match self.store.read(move |db| db.token_kind(&looked_up, clock::now())).await? {
            Some(TokenKind::Ticket) => self.revoke(Some(token)).await? == 1,
            kind => kind == Some(TokenKind::Link),
        };
        if is_good { self.mint(TokenKind::Session).await.map(Some) } else { Ok(None) }
    }

    /// `None` is every token. Returns how many went.
    pub async fn revoke(&self, token: Option<Token>) -> Result<usize> {
        self.store.write(move |db| db.revoke_tokens(token.as_ref())).await
    }
}
