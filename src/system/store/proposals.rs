//! The pull requests that runs open, and the issues that they come from.

use rusqlite::{Params, params};

use super::sql::{Db, Json};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::issue::{Issue, IssueRef};
use crate::model::proposal::Proposal;

const LIVE: &str = "INDEXED BY proposals_live WHERE (is_due OR is_open)";

impl Db<'_> {
    fn proposals(self, rest: &str, params: impl Params) -> Result<Vec<Proposal>> {
        self.all(&format!("SELECT about FROM proposals {rest}"), params, |row| row.get(0).map(|Json(it)| it))
    }

    pub fn proposal(self, run: RunId) -> Result<Option<Proposal>> {
        Ok(self.proposals("WHERE run = ?", [run])?.pop())
    }

    /// Those that are due or open, oldest first.
    pub fn live_proposals(self) -> Result<Vec<Proposal>> {
        self.proposals(&format!("{LIVE} ORDER BY run"), [])
    }

    pub fn live_proposals_of(self, routine: &RoutineName) -> Result<Vec<Proposal>> {
        self.proposals(&format!("{LIVE} AND routine = ? ORDER BY run"), [routine])
    }

    pub fn save_proposal(self, it: &Proposal) -> Result<()> {
        let row = params![it.run, it.routine, it.is_due, it.open().is_some(), Json(it)];
        self.change("REPLACE INTO proposals VALUES (?, ?, ?, ?, ?)", row)?;
        self.unsettle_issue_of(it.run)
    }

    pub fn delete_spent_proposals(self) -> Result<()> {
        let sql = "DELETE FROM proposals WHERE NOT is_open AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run)";
        self.change(sql, []).map(drop)
    }

    pub fn set_issue_of(self, run: RunId, issue: &IssueRef) -> Result<()> {
        self.change("UPDATE runs SET issue = ? WHERE id = ?", params![issue, run]).map(drop)
    }

    /// Has the comment of a run's issue looked at again, even if the issue has lost its label.
    pub fn unsettle_issue_of(self, run: RunId) -> Result<()> {
        let sql = "UPDATE issues SET is_live = 1, about = json_set(about, '$.is_settled', json('false')) \
                   WHERE (routine, issue) = (SELECT routine, issue FROM runs WHERE id = ?)";
        self.change(sql, [run]).map(drop)
    }

    pub fn issue(self, routine: &RoutineName, name: &IssueRef) -> Result<Option<Issue>> {
        let sql = "SELECT about FROM issues WHERE routine = ? AND issue = ?";
        Ok(self.value(sql, params![routine, name])?.map(|Json(issue)| issue))
    }

    /// Those that have their label, or whose comment may yet change.
    pub fn live_issues(self, routine: &RoutineName) -> Result<Vec<Issue>> {
        self.all("SELECT about FROM issues WHERE routine = ? AND is_live", [routine], |row| {
            row.get(0).map(|Json(it)| it)
        })
    }

    pub fn save_issue(self, routine: &RoutineName, it: &Issue) -> Result<()> {
        let row = params![routine, it.name, it.is_labelled || !it.is_settled, Json(it)];
        self.change("REPLACE INTO issues VALUES (?, ?, ?, ?)", row).map(drop)
    }
}
