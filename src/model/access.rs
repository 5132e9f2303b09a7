//! The tokens that open the TCP port.

use sha2::{Digest, Sha256};

use super::period::Period;

/// It has no `Debug` and no `Display`, so that it reaches no log by accident.
#[derive(Clone)]
pub struct Token(pub String);

impl Token {
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum TokenKind {
    /// In the link that `loopctl ui` prints.
    Link,
    /// In the link that it opens. Other users can read a command line, so this works once.
    Ticket,
    /// It opens nothing, and is kept to say so.
    UsedTicket,
    /// In a browser's cookie.
    Session,
    Script,
}

impl TokenKind {
    pub const SESSION: Period = Period::hours(30 * 24);
    /// How long after its end a token is still told from one that never was.
    pub const REMEMBERED: Period = Period::hours(30 * 24);

    pub fn lifetime(self) -> Option<Period> {
        match self {
            Self::Link | Self::Ticket | Self::UsedTicket => Some(Period::minutes(10)),
            Self::Session => Some(Self::SESSION),
            Self::Script => None,
        }
    }
}

/// Why a token opens nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lapse {
    Used,
    Expired,
    /// Revoked, long forgotten, mistyped, or another daemon's.
    Unknown,
}

/// Why somebody is not signed in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shut {
    NoToken,
    Link(Lapse),
    SignIn(Lapse),
}
