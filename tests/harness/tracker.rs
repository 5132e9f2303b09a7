//! The issues of acme/app, and the pull requests that are opened for the branches of a bare repository.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

#[derive(Default)]
pub struct Issue {
    pub about: Value,
    pub events: Vec<Value>,
    pub comments: Vec<Value>,
    /// The time and the login of each edit of its text.
    pub edits: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Tracker {
    pub remote: PathBuf,
    pub issues: BTreeMap<u64, Issue>,
    /// Numbered from 7.
    pub pulls: Vec<Value>,
    /// Each change takes a second of its own.
    clock: i64,
}

pub fn user(login: &str) -> Value {
    json!({ "login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" } })
}

fn invalid(message: &str) -> (u16, Value) {
    (422, json!({ "message": "Validation Failed", "errors": [{ "resource": "PullRequest", "message": message }] }))
}

impl Tracker {
    pub fn new(remote: PathBuf) -> Self {
        Self { remote, ..Self::default() }
    }

    /// Returns the issue, and the time of the change.
    fn touch(&mut self, number: u64) -> (&mut Issue, String) {
        self.clock += 1;
        let (issue, now) =
            (self.issues.entry(number).or_default(), jiff::Timestamp::from_second(1_800_000_000 + self.clock));
        let now = now.unwrap().to_string();
        issue.about["updated_at"] = json!(now);
        (issue, now)
    }

    pub fn open(&mut self, number: u64, author: &str, title: &str, body: &str) {
        self.issues.entry(number).or_default().about = json!({
            "number": number, "state": "open", "title": title, "body": body, "user": user(author), "labels": [],
            "html_url": format!("https://github.com/acme/app/issues/{number}"),
        });
        self.touch(number);
    }

    /// `what` is `labeled`, `unlabeled`, `closed` or `reopened`, or else a new title.
    pub fn change(&mut self, number: u64, login: &str, what: &str) {
        let (id, (issue, now)) = (self.clock, self.touch(number));
        let mut event = json!({ "id": id, "event": what, "actor": user(login), "created_at": now });
        let label = json!({ "name": "loopd" });
        match what {
            "labeled" => (issue.about["labels"], event["label"]) = (json!([label]), label),
            "unlabeled" => (issue.about["labels"], event["label"]) = (json!([]), label),
            "closed" => issue.about["state"] = json!("closed"),
            "reopened" => issue.about["state"] = json!("open"),
            title => {
                (event["event"], event["rename"]) =
                    (json!("renamed"), json!({ "from": issue.about["title"], "to": title }));
                issue.about["title"] = json!(title);
            }
        }
        issue.events.push(event);
    }

    pub fn edit(&mut self, number: u64, login: &str, body: &str) {
        let (issue, now) = self.touch(number);
        issue.about["body"] = json!(body);
        issue.edits.push((now, login.to_owned()));
    }

    pub fn say(&mut self, number: u64, login: &str, body: &str) {
        let (id, (issue, _)) = (self.clock, self.touch(number));
        issue.comments.push(json!({ "id": id, "body": body, "user": user(login), "author_association": "NONE" }));
    }

    /// What the token's user has said there.
    pub fn said(&self, number: u64) -> Vec<String> {
        let own = self.issues[&number].comments.iter().filter(|it| it["user"]["login"] == "me");
        own.map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }

    fn commit_of(&self, branch: &Value) -> Option<String> {
        std::fs::read_to_string(self.remote.join("refs/heads").join(branch.as_str()?))
            .ok()
            .map(|it| it.trim().to_owned())
    }

    pub fn pull(&self, number: &str) -> Option<Value> {
        let mut pull = self.pulls.get(number.parse::<usize>().ok()?.checked_sub(7)?)?.clone();
        pull["head"]["sha"] = json!(self.commit_of(&pull["head"]["ref"]).unwrap_or("a".repeat(40)));
        Some(pull)
    }

    pub fn get(&self, path: &[&str], asked: impl Fn(&str) -> Option<String>) -> Option<Value> {
        let issue = |number: &str| self.issues.get(&number.parse().ok()?);
        let is_in_state = |it: &Value| asked("state").is_some_and(|state| state == "all" || it["state"] == state);
        Some(match path {
            ["issues"] => {
                let label = json!([{ "name": asked("labels") }]);
                // Each pull request is an issue too.
                let pull = json!({ "number": 99, "state": "open", "labels": label, "pull_request": { "url": "u" } });
                let all = self.issues.values().rev().map(|it| &it.about).chain([&pull]);
                all.filter(|it| it["labels"] == label && is_in_state(it)).cloned().collect()
            }
            ["issues", number] => issue(number)?.about.clone(),
            ["issues", number, "events"] => json!(issue(number)?.events),
            ["issues", number, "comments"] if let Some(issue) = issue(number) => json!(issue.comments),
            ["pulls"] => {
                let has_head =
                    |it: &Value| asked("head") == Some(format!("acme:{}", it["head"]["ref"].as_str().unwrap()));
                self.pulls.iter().filter(|it| has_head(it) && is_in_state(it)).cloned().collect()
            }
            ["pulls", number] => self.pull(number)?,
            ["pulls" | "issues", number, "comments" | "reviews"] if *number != "7" => json!([]),
            _ => return None,
        })
    }

    pub fn write(&mut self, method: &str, path: &[&str], sent: &Value) -> Option<(u16, Value)> {
        let pull = |number: &str| number.parse::<usize>().unwrap() - 7;
        Some(match (method, path) {
            ("POST", ["pulls"]) => self.propose(sent),
            ("PATCH", ["pulls", number]) => {
                self.pulls[pull(number)]["body"] = sent["body"].clone();
                (200, self.pull(number)?)
            }
            ("POST", ["issues", number, "labels"]) => {
                self.pulls[pull(number)]["labels"] = sent["labels"].clone();
                (200, json!([]))
            }
            ("POST", ["issues", number, "comments"]) if self.issues.contains_key(&number.parse().ok()?) => {
                self.say(number.parse().ok()?, "me", sent["body"].as_str()?);
                (201, json!({}))
            }
            ("PATCH", ["issues", "comments", id]) => {
                let mut all = self.issues.values_mut().flat_map(|it| &mut it.comments);
                all.find(|it| it["id"] == id.parse::<u64>().unwrap() && it["user"]["login"] == "me")?["body"] =
                    sent["body"].clone();
                (200, json!({}))
            }
            ("POST", ["graphql"]) => (200, self.graphql(sent["query"].as_str()?, &sent["variables"])?),
            _ => return None,
        })
    }

    fn propose(&mut self, sent: &Value) -> (u16, Value) {
        if self.commit_of(&sent["head"]).is_none() {
            return invalid("head is invalid");
        }
        if self.pulls.iter().any(|it| it["head"]["ref"] == sent["head"] && it["state"] == "open") {
            return invalid("A pull request already exists");
        }
        let (number, repo) = (self.pulls.len() + 7, json!({ "full_name": "acme/app" }));
        self.pulls.push(json!({
            "number": number, "node_id": format!("PR_{number}"), "state": "open", "merged": false, "mergeable": true,
            "html_url": format!("https://github.com/acme/app/pull/{number}"), "user": user("me"),
            "title": sent["title"], "body": sent["body"], "draft": sent["draft"],
            "head": { "ref": sent["head"], "repo": repo }, "base": { "ref": sent["base"], "sha": "b", "repo": repo },
        }));
        (201, self.pulls[number - 7].clone())
    }

    fn graphql(&mut self, query: &str, variables: &Value) -> Option<Value> {
        if query.contains("markPullRequestReadyForReview") {
            self.pulls.iter_mut().find(|it| it["node_id"] == variables["id"])?["draft"] = json!(false);
            return Some(
                json!({ "data": { "markPullRequestReadyForReview": { "pullRequest": { "isDraft": false } } } }),
            );
        }
        let issue = self.issues.get(&variables["number"].as_u64()?)?;
        let mut nodes: Vec<_> =
            issue.edits.iter().rev().map(|(at, by)| json!({ "editedAt": at, "editor": user(by) })).collect();
        let last = nodes.first().cloned().unwrap_or_default();
        nodes.extend(
            (!nodes.is_empty()).then(|| json!({ "editedAt": "2020-01-01T00:00:00Z", "editor": issue.about["user"] })),
        );
        let issue = json!({ "lastEditedAt": last["editedAt"], "editor": last["editor"], "userContentEdits": { "nodes": nodes } });
        Some(json!({ "data": { "repository": { "issue": issue } } }))
    }
}
