//! The digests of the tokens that open the TCP port.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Millis};
use crate::model::access::{Lapse, Token, TokenKind};
use crate::model::fault::Result;

impl Db<'_> {
    pub fn save_token(self, token: &Token, kind: TokenKind, now: Timestamp) -> Result<()> {
        let forgotten = now - TokenKind::REMEMBERED.as_duration();
        self.change("DELETE FROM tokens WHERE expires_at <= ?", [Millis(forgotten)])?;
        let end = kind.lifetime().map(|lifetime| Millis(lifetime.after(now)));
        self.change("INSERT INTO tokens VALUES (?, ?, ?)", params![token.digest(), kind, end]).map(drop)
    }

    pub fn token_kind(self, token: &Token, now: Timestamp) -> Result<Result<TokenKind, Lapse>> {
        let sql = "SELECT kind FROM tokens WHERE digest = ? AND (expires_at IS NULL OR expires_at > ?)";
        let live = self.value(sql, params![token.digest(), Millis(now)])?;
        if let Some(kind) = live.filter(|kind| *kind != TokenKind::UsedTicket) {
            return Ok(Ok(kind));
        }
        Ok(Err(match self.value("SELECT kind FROM tokens WHERE digest = ?", [token.digest()])? {
            Some(TokenKind::UsedTicket) => Lapse::Used,
            Some(_) => Lapse::Expired,
            None => Lapse::Unknown,
        }))
    }

    /// Whether this was its first use. It expires too, so that a loopd which knows no such kind passes over the row.
    pub fn use_ticket(self, token: &Token, now: Timestamp) -> Result<bool> {
        let sql = "UPDATE tokens SET kind = ?, expires_at = ? WHERE digest = ? AND kind = ?";
        Ok(self.change(sql, params![TokenKind::UsedTicket, Millis(now), token.digest(), TokenKind::Ticket])? == 1)
    }

    /// Whether a browser is signed in, or has a link with which it still can.
    pub fn has_sign_in(self, now: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM tokens WHERE kind IN (?, ?) AND expires_at > ? LIMIT 1";
        Ok(self.value::<i64>(sql, params![TokenKind::Session, TokenKind::Link, Millis(now)])?.is_some())
    }

    /// `None` is every token. Returns how many went that were still good.
    pub fn revoke_tokens(self, token: Option<&Token>, now: Timestamp) -> Result<usize> {
        let sql = "DELETE FROM tokens WHERE digest = coalesce(?, digest) AND (expires_at IS NULL OR expires_at > ?)";
        self.change(sql, params![token.map(Token::digest), Millis(now)])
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
            kinds.map(|kind| db.token_kind(&token(kind), Period::minutes(minutes).after(start)).unwrap().is_ok())
        };
        assert_eq!([9, 10, 30 * 24 * 60].map(valid), [[true; 3], [false, true, true], [false, false, true]]);
    }

    #[test]
    fn a_token_that_has_ended_is_known_for_a_month() {
        let connection = in_memory().unwrap();
        let (db, day) = (Db(&connection), |count: u32| Timestamp::UNIX_EPOCH + Period::hours(24).as_duration() * count);
        let [link, ticket, script] = ["link", "ticket", "script"].map(|name| Token(name.to_owned()));
        db.save_token(&link, TokenKind::Link, day(1)).unwrap();
        db.save_token(&ticket, TokenKind::Ticket, day(1)).unwrap();
        assert_eq!([&ticket, &ticket, &link].map(|it| db.use_ticket(it, day(1)).unwrap()), [true, false, false]);
        // A clock that is set back does not make it good again.
        assert_eq!(db.token_kind(&ticket, day(0)).unwrap(), Err(Lapse::Used));
        assert_eq!([1, 2].map(|count| db.has_sign_in(day(count)).unwrap()), [true, false]);

        for (now, lapses) in [(day(30), [Lapse::Expired, Lapse::Used]), (day(32), [Lapse::Unknown; 2])] {
            db.save_token(&script, TokenKind::Script, now).unwrap();
            assert!(!db.has_sign_in(now).unwrap());
            assert_eq!(db.revoke_tokens(None, now).unwrap(), 1);
            assert_eq!([&link, &ticket].map(|it| db.token_kind(it, now).unwrap()), lapses.map(Err));
        }
    }
}
