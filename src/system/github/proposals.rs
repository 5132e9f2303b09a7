//! Opening a pull request, and keeping it up to date.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Client, Snag, query};
use crate::model::proposal::Destination;
use crate::model::pull::PullRef;
use crate::rules::triage::github::Proposed;

const WRITE: &str = "Pull requests: write";
const READY: &str =
    "mutation($id: ID!) { markPullRequestReadyForReview(input: { pullRequestId: $id }) { pullRequest { isDraft } } }";

impl Client {
    pub async fn proposed(&mut self, name: &PullRef) -> Result<Proposed, Snag> {
        let found = self.one(&format!("repos/{}/pulls/{}", name.repository, name.number)).await;
        found.map_err(|snag| snag.needing(WRITE))
    }

    /// The one from that branch that is open, or that has `mark`. An old one may have had a branch of the same name.
    pub async fn find_proposed(&mut self, to: &Destination, mark: &str) -> Result<Option<Proposed>, Snag> {
        let repository = &to.hosted.repository;
        let head = format!("{}:{}", repository.split('/').next().unwrap_or_default(), to.branch);
        let filter = query(&[("head", &head), ("state", "all")]);
        let all: Vec<Proposed> =
            self.list(&format!("repos/{repository}/pulls?{filter}&"), None).await.map_err(|it| it.needing(WRITE))?;
        let is_ours = |it: &Proposed| it.state == "open" || it.body.as_ref().is_some_and(|body| body.contains(mark));
        Ok(all.into_iter().find(|it| it.head.name == to.branch && is_ours(it)))
    }

    pub async fn propose(&mut self, to: &Destination, title: &str, body: &str, draft: bool) -> Result<Proposed, Snag> {
        let [title, body] = [title, body].map(|text| self.secrets.mask(text));
        let request = json!({ "title": title, "head": to.branch, "base": to.base, "body": body, "draft": draft });
        let made = self.write(Method::POST, &format!("repos/{}/pulls", to.hosted.repository), &request).await;
        let made = made.map_err(|snag| match snag {
            Snag::Refused(why, status) if why.contains("Draft pull requests are not supported") => {
                Snag::Refused(format!("{why}; set draft = false in `pr`"), status)
            }
            snag => snag.needing(WRITE),
        });
        let made = serde_json::from_value::<Proposed>(made?).ok().filter(|it| it.number > 0);
        made.ok_or_else(|| Snag::Passing("GitHub's reply names no pull request".to_owned()))
    }

    pub async fn describe(&mut self, name: &PullRef, body: &str) -> Result<(), Snag> {
        let (path, body) = (format!("repos/{}/pulls/{}", name.repository, name.number), self.secrets.mask(body));
        self.write(Method::PATCH, &path, &json!({ "body": body })).await.map(drop).map_err(|it| it.needing(WRITE))
    }

    pub async fn label(&mut self, name: &PullRef, labels: &[String]) -> Result<(), Snag> {
        let path = format!("repos/{}/issues/{}/labels", name.repository, name.number);
        self.write(Method::POST, &path, &json!({ "labels": labels })).await.map(drop).map_err(|it| it.needing(WRITE))
    }

    /// The REST API has no call for it.
    pub async fn mark_ready(&mut self, node: &str) -> Result<Value, Snag> {
        self.graphql(READY, json!({ "id": node })).await
    }
}
