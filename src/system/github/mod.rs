//! Reading pull requests and issues from GitHub, and acting on them.

mod access;
mod checks;
mod client;
mod issues;
mod proposals;
mod token;

pub use self::client::{Client, Recall, Snag};
pub use self::token::{api_url, connect, doubt_on_token};
use crate::model::pull::{Deed, PullRef};
use crate::rules::triage::github::{Listed, PullRequest, User, View};

fn query(pairs: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// A token that may not read something still reads the rest.
fn or_unseen<T>(read: Result<Vec<T>, Snag>, permission: &str, unseen: &mut Option<String>) -> Result<Vec<T>, Snag> {
    match read.map_err(|snag| snag.needing(permission)) {
        Err(Snag::Refused(why, Some(reqwest::StatusCode::FORBIDDEN))) => {
            *unseen = Some(format!("its checks are not known, so it is never called ready: {why}"));
            Ok(Vec::new())
        }
        read => read,
    }
}

impl Client {
    /// The open pull requests of the token's user.
    pub async fn mine(&mut self, repository: &str) -> Result<Vec<u64>, Snag> {
        let me: User = self.one("user").await?;
        let open: Vec<Listed> = self.list(&format!("repos/{repository}/pulls?state=open&"), None).await?;
        let is_mine = |it: &Listed| it.user.as_ref().is_some_and(|user| user.login.eq_ignore_ascii_case(&me.login));
        Ok(open.into_iter().filter(is_mine).map(|it| it.number).collect())
    }

    /// Of one that is closed, only that it is.
    pub async fn view(&mut self, name: &PullRef) -> Result<View, Snag> {
        let (repo, number) = (format!("repos/{}", name.repository), name.number);
        let pull: PullRequest = self.one(&format!("{repo}/pulls/{number}")).await?;
        if pull.state == "closed" {
            return Ok(View { pull, ..View::default() });
        }
        if pull.head.sha.is_empty() || !pull.head.sha.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(Snag::Passing(format!("GitHub's reply for {name} names no commit")));
        }
        let (status, mut unseen) = (format!("{repo}/commits/{}/status?", pull.head.sha), None);
        let view = View {
            checks: or_unseen(self.checks(&repo, &pull.head.sha).await, "Actions: read", &mut unseen)?,
            statuses: or_unseen(self.list(&status, Some("statuses")).await, "Commit statuses: read", &mut unseen)?,
            comments: self.list(&format!("{repo}/issues/{number}/comments?"), None).await?,
            // Before the reviews, so that a comment of one that is still a draft is known as such.
            diff_comments: self.list(&format!("{repo}/pulls/{number}/comments?"), None).await?,
            reviews: self.list(&format!("{repo}/pulls/{number}/reviews?"), None).await?,
            writers: Vec::new(),
            is_partial: self.checks_refused_at.is_some(),
            unseen,
            pull,
        };
        let unknown: Vec<_> = view.all_comments().chain(&view.reviews).filter(|it| !it.shows_as_member()).collect();
        Ok(View { writers: self.writers(&name.repository, &unknown).await?, ..view })
    }

    /// `None` if it has expired, or the token may not read it.
    pub async fn job_log(&mut self, name: &PullRef, job: u64) -> Result<Option<String>, Snag> {
        match self.end_of(&format!("repos/{}/actions/jobs/{job}/logs", name.repository)).await {
            Err(limit @ Snag::Limit(_)) => Err(limit),
            log => Ok(log.ok()),
        }
    }

    pub async fn perform(&mut self, name: &PullRef, deed: &Deed) -> Result<(), Snag> {
        let number = name.number;
        let (path, body) = match deed {
            Deed::Reply { body, thread: Some(first) } => {
                (format!("pulls/{number}/comments/{first}/replies"), Some(body))
            }
            Deed::Reply { body, thread: None } => (format!("issues/{number}/comments"), Some(body)),
            Deed::Rerun { job } => (format!("actions/jobs/{job}/rerun"), None),
        };
        let json = body.map_or(serde_json::json!({}), |body| serde_json::json!({ "body": self.secrets.mask(body) }));
        self.write(reqwest::Method::POST, &format!("repos/{}/{path}", name.repository), &json).await.map(drop)
    }
}
