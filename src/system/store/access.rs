//! The digests of the tokens that open the TCP port.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Millis};
use crate::model::access::{Token, TokenKind};
use crate::model::fault::Result;

impl Db<'_> {
    pub fn save_token(self, token: &Token, kind: TokenKind, now: Timestamp) -> Result<()> {
        self.change("DELETE FROM tokens WHERE expires_at <= ?", [Millis(now)])?;
        let end = kind.lifetime().map(|lifetime| Millis(lifetime.after(now)));
        self.change("INSERT INTO tokens VALUES (?, ?, ?)", params![token.digest(), kind, end]).map(drop)
    }

    /// `None` for one that is unknown, or has expired.
    pub fn token_kind(self, token: &Token, now: Timestamp) -> Result<Option<TokenKind>> {
        let sql = "SELECT kind FROM tokens WHERE digest = ? AND (expires_at IS NULL OR expires_at > ?)";
        self.value(sql, params![token.digest(), Millis(now)])
    }

    /// `None` is every token. Returns how many went.
    pub fn revoke_tokens(self, token: Option<&Token>) -> Result<usize> {
        self.change("DELETE FROM tokens WHERE digest = coalesce(?, digest)", [token.map(Token::digest)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::period::Period;
    use crate::system::store::in_memory;

    #[test]
    fn a_link_lasts_ten_minutes_a_session_a_month_and_a_scripts_token_for_ever() {
        let connection = in_memory().unwrap();
        let (db, start) = (Db(&connection), Timestamp::UNIX_EPOCH);
        let kinds = [TokenKind::Link, TokenKind::Session, TokenKind::Script];
        let token = |kind: TokenKind| Token(<&str>::from(kind).to_owned());
        kinds.into_iter().for_each(|kind| db.save_token(&token(kind), kind, start).unwrap());
        let valid = |minutes| {
            kinds.map(|kind| db.token_kind(&token(kind), Period::minutes(minutes).after(start)).unwrap().is_some())
        };
        assert_eq!([9, 10, 30 * 24 * 60].map(valid), [[true; 3], [false, true, true], [false, false, true]]);
    }
}
