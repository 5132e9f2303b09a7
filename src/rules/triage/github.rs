//! The parts of GitHub's REST replies that loopd reads.

use serde::{Deserialize, Serialize};

use crate::model::issue::LabellingId;

macro_rules! replies {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name { $($(#[$attribute])* pub $field: $kind),* }
    )*};
}

replies! {
    User { login: String, #[serde(rename = "type")] kind: String }
    Repository { full_name: String }
    /// `repo` is null once a fork is deleted.
    Branch { #[serde(rename = "ref")] name: String, sha: String, repo: Option<Repository> }
    /// An entry of the list of pull requests.
    Listed { number: u64, user: Option<User> }
    PullRequest {
        node_id: String,
        state: String,
        title: String,
        html_url: String,
        user: Option<User>,
        draft: bool,
        merged: bool,
        /// Null while GitHub works it out.
        mergeable: Option<bool>,
        mergeable_state: Option<String>,
        head: Branch,
        base: Branch,
    }
    /// One that loopd has opened.
    Proposed { number: u64, state: String, html_url: String, draft: bool, body: Option<String>, head: Branch }
    Label { name: String }
    /// Only a pull request has one.
    PullLink {}
    ListedIssue {
        number: u64,
        state: String,
        title: String,
        body: Option<String>,
        html_url: String,
        user: Option<User>,
        labels: Vec<Label>,
        updated_at: String,
        pull_request: Option<PullLink>,
    }
    Rename { from: String }
    IssueEvent {
        id: LabellingId,
        event: String,
        actor: Option<User>,
        created_at: String,
        label: Option<Label>,
        rename: Option<Rename>,
    }
    Permission { permission: String, role_name: String }
    Suite { id: u64 }
    Annotation { message: Option<String> }
    WorkflowRun {
        id: u64,
        name: Option<String>,
        workflow_id: u64,
        check_suite_id: u64,
        event: String,
        status: String,
        conclusion: Option<String>,
        html_url: Option<String>,
    }
    App { slug: String }
    Output { title: Option<String>, summary: Option<String> }
    /// Or a job of GitHub Actions, which has the same id and no `app`.
    CheckRun {
        id: u64,
        started_at: Option<String>,
        check_suite: Option<Suite>,
        name: String,
        status: String,
        conclusion: Option<String>,
        html_url: Option<String>,
        app: Option<App>,
        output: Option<Output>,
    }
    /// The latest of one context.
    Status { id: u64, state: String, context: String, description: Option<String>, target_url: Option<String> }
    /// A comment on the conversation, a comment on the diff, or a review.
    Comment {
        id: u64,
        /// Null for an account that has been deleted.
        user: Option<User>,
        author_association: String,
        body: Option<String>,
        html_url: String,
        path: Option<String>,
        line: Option<u64>,
        diff_hunk: Option<String>,
        in_reply_to_id: Option<u64>,
        pull_request_review_id: Option<u64>,
        state: Option<String>,
        submitted_at: Option<String>,
    }
    /// A pull request at one poll.
    View {
        pull: PullRequest,
        checks: Vec<CheckRun>,
        statuses: Vec<Status>,
        comments: Vec<Comment>,
        diff_comments: Vec<Comment>,
        reviews: Vec<Comment>,
        /// Who may write, of those whose `author_association` does not show it.
        writers: Vec<String>,
        /// Why some of its checks or statuses cannot be read.
        unseen: Option<String>,
        /// Its checks are only those of GitHub Actions.
        is_partial: bool,
    }
}

impl IssueEvent {
    pub fn login(&self) -> &str {
        self.actor.as_ref().map_or("ghost", |user| &user.login)
    }
}

impl CheckRun {
    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out" | "startup_failure"))
    }

    pub fn is_cancelled(&self) -> bool {
        self.conclusion.as_deref() == Some("cancelled")
    }

    /// Its id, if it is a job of GitHub Actions.
    pub fn job(&self) -> Option<u64> {
        Some(self.id).filter(|_| self.app.as_ref().is_none_or(|app| app.slug == "github-actions"))
    }
}

impl Comment {
    /// A private member of an organisation need not show as one.
    pub fn shows_as_member(&self) -> bool {
        matches!(&*self.author_association, "OWNER" | "MEMBER" | "COLLABORATOR")
    }

    pub fn login(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    pub fn is_bot(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.kind == "Bot") || self.login().ends_with("[bot]")
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default().trim()
    }

    pub fn thread(&self) -> u64 {
        self.in_reply_to_id.unwrap_or(self.id)
    }
}

impl View {
    pub fn all_comments(&self) -> impl Iterator<Item = &Comment> {
        self.comments.iter().chain(&self.diff_comments)
    }
}
