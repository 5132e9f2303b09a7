//! Reading a pull request from GitHub, and acting on it.

mod client;
mod token;

pub use self::client::{Client, Pages, Snag};
pub use self::token::{api_url, token};
use crate::model::pull::{Deed, PullRef};
use crate::rules::triage::github::{Listed, PullRequest, User, View};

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
        let commit = format!("{repo}/commits/{}", pull.head.sha);
        Ok(View {
            checks: self.list(&format!("{commit}/check-runs?"), Some("check_runs")).await?,
            statuses: self.list(&format!("{commit}/status?"), Some("statuses")).await?,
            comments: self.list(&format!("{repo}/issues/{number}/comments?"), None).await?,
            // Before the reviews, so that a comment of one that is still a draft is known as such.
            diff_comments: self.list(&format!("{repo}/pulls/{number}/comments?"), None).await?,
            reviews: self.list(&format!("{repo}/pulls/{number}/reviews?"), None).await?,
            pull,
        })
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
        self.post(&format!("repos/{}/{path}", name.repository), &json).await
    }
}
