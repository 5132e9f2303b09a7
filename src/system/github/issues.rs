//! Reading labelled issues, and keeping a comment on each.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Client, Snag, query};
use crate::model::issue::{IssueRef, IssueWatch};
use crate::rules::triage::github::{Comment, IssueEvent, ListedIssue, User};

const EDITS: &str = "query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) { \
    issue(number: $number) { lastEditedAt editor { login } userContentEdits(first: 100) { nodes { editedAt editor { login } } } } } }";

/// One change to an issue's text.
pub struct Edit {
    pub at: String,
    pub by: String,
}

fn path(name: &IssueRef) -> String {
    format!("repos/{}/issues/{}", name.repository, name.number)
}

impl Client {
    /// Oldest first.
    pub async fn labelled(&mut self, watch: &IssueWatch) -> Result<Vec<ListedIssue>, Snag> {
        let filter = query(&[("labels", &watch.label), ("state", "open")]);
        let listed = self.list(&format!("repos/{}/issues?{filter}&", watch.hosted.repository), None).await;
        let mut all: Vec<ListedIssue> = listed.map_err(|snag| snag.needing("Issues: read"))?;
        all.retain(|issue| issue.pull_request.is_none());
        all.sort_by_key(|issue| issue.number);
        Ok(all)
    }

    /// `None` if it has been deleted.
    pub async fn issue(&mut self, name: &IssueRef) -> Result<Option<ListedIssue>, Snag> {
        match self.one(&path(name)).await {
            Err(snag) if snag.is(404) || snag.is(410) => Ok(None),
            issue => issue.map(Some),
        }
    }

    pub async fn issue_events(&mut self, name: &IssueRef) -> Result<Vec<IssueEvent>, Snag> {
        self.list(&format!("{}/events?", path(name)), None).await
    }

    pub async fn issue_comments(&mut self, name: &IssueRef) -> Result<Vec<Comment>, Snag> {
        self.list(&format!("{}/comments?", path(name)), None).await
    }

    /// The REST API does not tell of them.
    pub async fn edits(&mut self, name: &IssueRef) -> Result<Vec<Edit>, Snag> {
        let (owner, repo) = name.repository.split_once('/').unwrap_or_default();
        let data = self.graphql(EDITS, json!({ "owner": owner, "name": repo, "number": name.number })).await?;
        let issue = &data["repository"]["issue"];
        if issue.get("lastEditedAt").is_none() {
            return Err(Snag::Refused(format!("GitHub does not say whether {name} was edited"), None));
        }
        let edit = |at: &Value, editor: &Value| {
            Some(Edit { at: at.as_str()?.to_owned(), by: editor["login"].as_str().unwrap_or("ghost").to_owned() })
        };
        let nodes = issue["userContentEdits"]["nodes"].as_array().into_iter().flatten();
        // The oldest of a history is the text as it was first written.
        let mut earlier: Vec<_> = nodes.filter_map(|node| edit(&node["editedAt"], &node["editor"])).collect();
        earlier.sort_by(|a, b| a.at.cmp(&b.at));
        Ok(earlier.into_iter().skip(1).chain(edit(&issue["lastEditedAt"], &issue["editor"])).collect())
    }

    /// Edits the comment that ends with `mark`, and posts one if there is none. A stranger can copy a mark, and cannot
    /// do so under the token's name.
    pub async fn keep_comment(&mut self, name: &IssueRef, mark: &str, text: &str) -> Result<(), Snag> {
        let me = match self.one::<User>("user").await {
            // An app's token has no user.
            Err(Snag::Refused(..)) => None,
            user => Some(user?.login),
        };
        let is_mine = |it: &Comment| me.as_ref().map_or(it.is_bot(), |me| me.eq_ignore_ascii_case(it.login()));
        let body = format!("{}\n\n{mark}", self.secrets.mask(text));
        let (method, path) =
            match self.issue_comments(name).await?.iter().find(|it| is_mine(it) && it.text().ends_with(mark)) {
                Some(own) if own.text() == body => return Ok(()),
                Some(own) => (Method::PATCH, format!("repos/{}/issues/comments/{}", name.repository, own.id)),
                None => (Method::POST, format!("{}/comments", path(name))),
            };
        let written = self.write(method, &path, &json!({ "body": body })).await;
        written.map(drop).map_err(|snag| snag.needing("Issues: write"))
    }
}
