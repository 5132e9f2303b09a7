//! GitHub's REST API for the pull request acme/app#7, as its docs describe it: tokens, ETags, pages, redirects, limits.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use serde_json::{Value, json};

use self::tracker::Tracker;

#[path = "tracker.rs"]
mod tracker;

pub const TOKEN: &str = "ghp_dummy_token";

#[derive(Debug, Clone)]
pub struct Request {
    pub line: String,
    pub is_conditional: bool,
    pub status: u16,
    pub at: Instant,
}

#[derive(Default)]
pub struct State {
    /// The file that holds the branch's commit.
    pub head_ref: PathBuf,
    pub merged: bool,
    pub mergeable: Option<bool>,
    pub checks: Vec<Value>,
    pub comments: Vec<Value>,
    pub diff_comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub requests: Vec<Request>,
    /// The next replies, each a status and its headers.
    pub refusals: VecDeque<(u16, String)>,
    /// Parts of the request lines that a fine-grained token is refused.
    pub forbidden: Vec<&'static str>,
    /// With it, the pull request 7 is the first that is opened.
    tracker: Option<Tracker>,
    /// A comment is stored, and its sender never hears back.
    pub swallows_replies: bool,
    last_id: u64,
    swallowed: Vec<TcpStream>,
}

pub struct Github {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Github {
    pub fn start(head_ref: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { head_ref, mergeable: Some(true), last_id: 1000, ..State::default() }));
        let (shared, base) = (Arc::clone(&state), url.clone());
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream, &base, &shared)));
        Self { url, state }
    }

    pub fn with_tracker(remote: PathBuf) -> Self {
        let github = Self::start(PathBuf::new());
        github.state().tracker = Some(Tracker::new(remote));
        github
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    pub fn tracker(&mut self) -> &mut Tracker {
        self.tracker.as_mut().unwrap()
    }

    pub fn head(&self) -> String {
        if let Some(pull) = self.tracker.as_ref().and_then(|tracker| tracker.pull("7")) {
            return pull["head"]["sha"].as_str().unwrap().to_owned();
        }
        std::fs::read_to_string(&self.head_ref).map_or("a".repeat(40), |id| id.trim().to_owned())
    }

    /// A job of the head commit, in place of its earlier try.
    pub fn check(&mut self, name: &str, conclusion: Option<&str>) {
        self.last_id += 1;
        self.checks.retain(|check| check["name"] != name);
        self.checks.push(json!({
            "id": self.last_id, "name": name, "head_sha": self.head(), "conclusion": conclusion,
            "status": if conclusion.is_some() { "completed" } else { "in_progress" },
            "app": { "slug": "github-actions" }, "output": { "title": null, "summary": null },
            "check_suite": { "id": self.last_id }, "workflow": self.last_id,
        }));
    }

    /// A job of a new run of this workflow, beside those of its earlier runs.
    pub fn check_in(&mut self, name: &str, conclusion: &str, workflow: u64) {
        let earlier = std::mem::take(&mut self.checks);
        self.check(name, Some(conclusion));
        self.checks[0]["workflow"] = json!(workflow);
        self.checks.extend(earlier);
    }

    pub fn comment_of(&mut self, login: &str, body: &str) -> Value {
        self.last_id += 1;
        let association = match login {
            "me" => "OWNER",
            "ann" => "COLLABORATOR",
            _ => "NONE",
        };
        json!({
            "id": self.last_id, "body": body, "author_association": association,
            "user": { "login": login, "type": if login.ends_with("[bot]") || login == "Copilot" { "Bot" } else { "User" } },
            "html_url": format!("https://github.com/acme/app/pull/7#c{}", self.last_id),
        })
    }

    pub fn say(&mut self, login: &str, body: &str) {
        let comment = self.comment_of(login, body);
        self.comments.push(comment);
    }

    /// Returns its id.
    pub fn say_on_diff(&mut self, login: &str, body: &str, thread: Option<u64>) -> u64 {
        let mut comment = self.comment_of(login, body);
        (comment["path"], comment["line"], comment["diff_hunk"]) =
            ("code".into(), 1.into(), "@@ -1 +1 @@\n+broken".into());
        comment["in_reply_to_id"] = json!(thread);
        self.diff_comments.push(comment);
        self.last_id
    }

    pub fn polls(&self) -> usize {
        self.requests
            .iter()
            .filter(|request| request.line == "GET /repos/acme/app/pulls/7" && request.status < 400)
            .count()
    }

    fn pull(&self) -> Value {
        let repo = json!({ "full_name": "acme/app" });
        json!({
            "number": 7, "state": if self.merged { "closed" } else { "open" }, "merged": self.merged, "draft": false,
            "title": "Add the thing", "html_url": "https://github.com/acme/app/pull/7", "user": { "login": "me" },
            "mergeable": self.mergeable,
            "head": { "ref": "feature", "sha": self.head(), "repo": repo }, "base": { "ref": "main", "sha": "b", "repo": repo },
        })
    }

    fn get(&self, url: &url::Url) -> (u16, String, String) {
        let number =
            |name, usual| url.query_pairs().find(|(key, _)| key == name).map_or(usual, |(_, it)| it.parse().unwrap());
        let (size, page): (usize, usize) = (number("per_page", 30).min(100), number("page", 1));
        let mut link = String::new();
        let mut paged = |all: &[Value]| {
            if all.len() > size * page {
                let next = format!("{}&page={}", url.as_str().split("&page=").next().unwrap(), page + 1);
                link = format!("link: <{next}>; rel=\"next\", <{next}>; rel=\"last\"\r\n");
            }
            json!(all.chunks(size).nth(page - 1).unwrap_or_default())
        };
        let path: Vec<_> = url.path().trim_start_matches("/repos/acme/app").split('/').skip(1).collect();
        let asked = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let jobs = |id: &str| {
            self.checks.iter().filter(|it| it["id"] == id.parse::<u64>().unwrap()).cloned().collect::<Vec<_>>()
        };
        let body = match path[..] {
            _ if let Some(found) = self.tracker.as_ref().and_then(|tracker| tracker.get(&path, asked)) => {
                found.as_array().map_or(found.clone(), |all| paged(all))
            }
            ["collaborators", "me" | "ann" | "private", "permission"] => {
                json!({ "permission": "write", "role_name": "maintain" })
            }
            ["collaborators", "triager", "permission"] => json!({ "permission": "read", "role_name": "triage" }),
            ["actions", "runs"] => {
                let run = |job: &Value| {
                    json!({
                        "id": job["id"], "check_suite_id": job["id"], "workflow_id": job["workflow"], "event": "pull_request",
                        "name": "CI", "status": job["status"], "conclusion": job["conclusion"],
                    })
                };
                let all: Vec<_> =
                    self.checks.iter().filter(|it| it["head_sha"] == json!(asked("head_sha"))).map(run).collect();
                json!({ "total_count": all.len(), "workflow_runs": paged(&all) })
            }
            ["actions", "runs", id, "jobs"] => json!({ "total_count": 1, "jobs": jobs(id) }),
            ["check-runs", id, "annotations"] => json!([{ "message": jobs(id)[0]["annotation"] }]),
            ["user"] => json!({ "login": "me" }),
            ["pulls"] if self.merged => json!([]),
            ["pulls"] => json!([self.pull(), { "number": 8, "user": { "login": "ann" } }]),
            ["pulls", "7"] => self.pull(),
            ["pulls", "7", "comments"] => paged(&self.diff_comments),
            ["pulls", "7", "reviews"] => paged(&self.reviews),
            ["issues", "7", "comments"] => paged(&self.comments),
            ["commits", _, "status"] => json!({ "state": "pending", "total_count": 0, "statuses": [] }),
            ["commits", commit, "check-runs"] => {
                let all: Vec<_> = self.checks.iter().filter(|check| check["head_sha"] == commit).cloned().collect();
                json!({ "total_count": all.len(), "check_runs": paged(&all) })
            }
            ["actions", "jobs", _, "logs"] => return (302, "location: /blob\r\n".to_owned(), String::new()),
            ["blob"] => {
                let lines = [
                    "noise\n".repeat(200_000),
                    format!("expected fixed, with {TOKEN}\n##[error]exit 1\ncleaning up\n"),
                ];
                return (
                    200,
                    String::new(),
                    lines.concat().lines().map(|it| format!("2027-01-04T09:00:00.1234567Z {it}\n")).collect(),
                );
            }
            _ => return (404, String::new(), json!({ "message": "Not Found" }).to_string()),
        };
        (200, link, body.to_string())
    }

    fn post(&mut self, path: &str, body: &Value) -> u16 {
        let text = body["body"].as_str().unwrap_or_default();
        match path.trim_start_matches("/repos/acme/app/").split('/').collect::<Vec<_>>()[..] {
            ["issues", "7", "comments"] => self.say("me", text),
            ["pulls", "7", "comments", id, "replies"] => {
                let id: u64 = id.parse().unwrap();
                // A reply to a reply is not supported.
                if !self.diff_comments.iter().any(|it| it["id"] == id && it["in_reply_to_id"].is_null()) {
                    return 422;
                }
                self.say_on_diff("me", text, Some(id));
            }
            ["actions", "jobs", id, "rerun"] => {
                let job = self.checks.iter().find(|check| check["id"] == id.parse::<u64>().unwrap()).cloned();
                let Some(job) = job.filter(|_| self.checks.iter().all(|it| it["status"] == "completed")) else {
                    return 403;
                };
                self.check(job["name"].as_str().unwrap(), None);
            }
            _ => return 404,
        }
        201
    }
}

fn serve(mut stream: TcpStream, base: &str, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut sent = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut sent).ok()?;
    let line = head.first()?.strip_suffix(" HTTP/1.1")?;
    let (method, target) = line.split_once(' ')?;

    let mut state = state.lock().unwrap();
    let (mut status, mut headers, mut body) = match state.refusals.pop_front() {
        Some((status, headers)) => (status, headers, json!({ "message": "Slow down" }).to_string()),
        None if header("authorization") != Some(&format!("Bearer {TOKEN}")) || header("user-agent").is_none() => {
            (401, String::new(), json!({ "message": "Bad credentials" }).to_string())
        }
        None if state.forbidden.iter().any(|part| line.contains(part)) => {
            (403, String::new(), json!({ "message": "Resource not accessible by personal access token" }).to_string())
        }
        None if method != "GET" => {
            let sent = serde_json::from_slice(&sent).unwrap();
            let path: Vec<_> = target.trim_start_matches("/repos/acme/app").split('/').skip(1).collect();
            let written = state.tracker.as_mut().and_then(|tracker| tracker.write(method, &path, &sent));
            let (status, reply) = written.unwrap_or_else(|| (state.post(target, &sent), json!({})));
            (status, String::new(), reply.to_string())
        }
        None => state.get(&format!("{base}{target}").parse().unwrap()),
    };
    if status == 200 {
        let mut hasher = DefaultHasher::new();
        body.hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        if header("if-none-match") == Some(&etag) {
            (status, headers, body) = (304, String::new(), String::new());
        }
        headers += &format!("etag: {etag}\r\n");
    }
    let is_conditional = header("if-none-match").is_some();
    state.requests.push(Request { line: line.to_owned(), is_conditional, status, at: Instant::now() });
    if method == "POST" && state.swallows_replies {
        state.swallowed.push(stream);
        return None;
    }
    drop(state);
    let reply =
        format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
    stream.write_all(reply.as_bytes()).ok()
}
