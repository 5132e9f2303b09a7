//! Who may write to a repository.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Client, Snag};
use crate::model::period::Period;
use crate::rules::address::is_plain;
use crate::rules::triage::github::{Comment, Permission};
use crate::system::os::clock;

const BELIEVED_FOR: Period = Period::hours(1);
/// Of the people who have commented, newest first, so that a crowd cannot use up the rate limit.
const MAX_ASKED: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    may_write: bool,
    at: Timestamp,
}

impl Client {
    /// As it is now. Triage is enough to set a label, and is no write access.
    pub async fn may_write(&mut self, repository: &str, login: &str) -> Result<bool, Snag> {
        if !is_plain(login.trim_end_matches("[bot]")) {
            return Ok(false);
        }
        match self.one::<Permission>(&format!("repos/{repository}/collaborators/{login}/permission")).await {
            Ok(it) => {
                Ok([it.permission, it.role_name].iter().any(|it| matches!(&**it, "admin" | "maintain" | "write")))
            }
            Err(snag) if snag.is(404) => Ok(false),
            Err(snag) => Err(snag),
        }
    }

    /// Those of the people behind `comments` who may write. Somebody whom the token may not ask about is none of them.
    pub async fn writers(&mut self, repository: &str, comments: &[&Comment]) -> Result<Vec<String>, Snag> {
        let now = clock::now();
        let is_fresh = |known: &Known| known.at <= now && BELIEVED_FOR.after(known.at) > now;
        self.recall.people.retain(|_, known| is_fresh(known));
        let (mut writers, mut asked) = (Vec::new(), Vec::new());
        for comment in comments.iter().rev() {
            let login = comment.login();
            if comment.is_bot() || asked.contains(&login) || asked.len() == MAX_ASKED {
                continue;
            }
            asked.push(login);
            let key = format!("{repository} {login}");
            let known = match self.recall.people.get(&key) {
                Some(known) => *known,
                None => match self.may_write(repository, login).await {
                    Err(Snag::Refused(..)) => Known { may_write: false, at: now },
                    answer => Known { may_write: answer?, at: now },
                },
            };
            self.recall.people.insert(key, known);
            writers.extend(known.may_write.then(|| login.to_owned()));
        }
        Ok(writers)
    }
}
