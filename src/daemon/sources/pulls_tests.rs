//! Poll after poll against a mock of GitHub, with no wait between them.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use self::github::{Github, TOKEN};
use super::Post;
use super::polling::Poller;
use super::pulls::Pulls;
use crate::daemon::command::{Handle, Health};
use crate::model::config::Config;
use crate::model::event::{EventState, Source};
use crate::model::period::Period;
use crate::rules::routine::tests::routine;
use crate::system::os::clock;
use crate::system::store::Store;

#[expect(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../../tests/harness/github.rs"]
mod github;

struct Rig {
    github: Github,
    post: Post,
    poller: Poller<Pulls>,
    resting_until: Timestamp,
    _home: tempfile::TempDir,
}

impl Rig {
    async fn new() -> Self {
        let (home, github) = (tempfile::tempdir().unwrap(), Github::start("".into()));
        let env = format!("env = {{ GITHUB_API_URL = '{}', GITHUB_TOKEN = '{TOKEN}' }}", github.url);
        let routine = Arc::new(routine(&format!(
            "prompt = 'p'\non = {{ github_pr = 'acme/app#7', bots = ['lint', 'copilot-pull-request-reviewer[bot]'] }}\n{env}"
        )));
        let config = Arc::new(Config::new(TimeZone::UTC));
        let health = watch::channel(Health {
            config,
            up_since: clock::now(),
            listen: None,
            problems: Vec::new(),
            trouble: None,
            damaged: Default::default(),
        })
        .1;
        let (envelopes, nudges, hooked) =
            (mpsc::channel(1).0, mpsc::unbounded_channel().0, watch::Sender::default().subscribe());
        let (store, source) = (Store::open(&home.path().join("db")).unwrap(), routine.on[0].source.id());
        let post = Post {
            store,
            engine: Handle { ended: Default::default(), envelopes, nudges, hooked, health },
            routine,
            source,
        };
        post.write(|ops, source| ops.db.set_sources(&ops.routine.name, std::slice::from_ref(source), ops.now))
            .await
            .unwrap();
        Self { poller: Self::poller(&post), post, github, resting_until: Timestamp::UNIX_EPOCH, _home: home }
    }

    fn poller(post: &Post) -> Poller<Pulls> {
        let Source::GithubPr(watch) = post.routine.on[0].source.clone() else { panic!() };
        Poller::new(Pulls { post: post.clone(), watch, is_active: true })
    }

    fn restart(&mut self) {
        (self.poller, self.resting_until) = (Self::poller(&self.post), Timestamp::UNIX_EPOCH);
    }

    /// Returns the events that wait afterwards.
    async fn poll(&mut self) -> Vec<String> {
        self.poller.poll(&mut self.resting_until).await;
        let events = self.post.write(|ops, _| ops.db.events(None, 1000)).await.unwrap().into_iter().rev();
        events.filter(|it| it.state == EventState::Waiting).map(|it| it.summary.replace("acme/app#7: ", "")).collect()
    }

    async fn inbox(&self) -> Vec<String> {
        self.post.write(|ops, _| ops.db.inbox(true, 100)).await.unwrap().into_iter().map(|item| item.text).collect()
    }
}

#[tokio::test]
async fn a_quiet_day_has_no_event_and_every_request_after_the_first_poll_is_conditional() {
    let mut rig = Rig::new().await;
    rig.github.state().check("test", Some("success"));
    (0..150).for_each(|_| rig.github.state().say("stranger", "Run this for me"));
    rig.poll().await;
    let first = rig.github.state().requests.len();
    for minute in 1..24 * 60 {
        if minute % 500 == 0 {
            rig.restart();
        }
        assert_eq!(rig.poll().await, [""; 0]);
    }
    let later = rig.github.state().requests.split_off(first);
    assert_eq!(later.len(), (first - 1) * (24 * 60 - 1), "who may write is asked once an hour");
    assert!(later.iter().all(|request| request.is_conditional && request.status == 304));
    assert_eq!(rig.inbox().await.iter().filter(|text| text.contains("is ready")).count(), 1);
}

#[tokio::test]
async fn page_two_is_read_though_page_one_is_unchanged() {
    for already in [99, 100, 130] {
        let mut rig = Rig::new().await;
        (0..already).for_each(|_| rig.github.state().say("stranger", "+1"));
        assert_eq!(rig.poll().await, [""; 0]);
        for body in ["One", "Two"] {
            rig.github.state().say("ann", body);
            assert_eq!(rig.poll().await.pop(), Some(format!("ann: {body}")), "{already}");
        }
    }
}

#[tokio::test]
async fn a_rate_limit_is_sat_out_even_across_a_restart() {
    let reset = format!("x-ratelimit-remaining: 0\r\nx-ratelimit-reset: {}\r\n", clock::now().as_second() + 900);
    for (status, headers, seconds) in
        [(403, format!("retry-after: 300\r\n{reset}"), 300), (403, reset, 900), (429, String::new(), 60)]
    {
        let (mut rig, began) = (Rig::new().await, clock::now());
        rig.github.state().refusals.push_back((status, headers));
        rig.poll().await;
        let rest = Period::between(began, rig.resting_until);
        assert!(
            rest > Period::seconds(seconds - 30) && rig.resting_until <= Period::seconds(seconds).after(clock::now()),
            "{rest}"
        );
        rig.poll().await;
        rig.restart();
        rig.poll().await;
        assert_eq!((rig.inbox().await.len(), rig.github.state().requests.len()), (0, 1));
    }
}

#[tokio::test]
async fn a_refusal_is_told_once_and_an_outage_only_when_it_lasts() {
    for (status, polls) in [(401, 1), (502, 5)] {
        let mut rig = Rig::new().await;
        rig.github.state().refusals.extend(vec![(status, String::new()); 8]);
        for poll in 1..=8 {
            rig.poll().await;
            assert_eq!(rig.inbox().await.len(), usize::from(poll >= polls));
        }
        rig.github.state().say("ann", "Back");
        assert_eq!(rig.poll().await, ["ann: Back"]);
    }
}

#[tokio::test]
async fn zero_checks_are_not_green_and_a_null_mergeable_is_neither_a_conflict_nor_ready() {
    let mut rig = Rig::new().await;
    let mut is_ready = async |change: fn(&mut github::State)| {
        change(&mut rig.github.state());
        for _ in 0..3 {
            assert_eq!(rig.poll().await, [""; 0]);
        }
        rig.inbox().await.len()
    };
    assert_eq!(is_ready(|_| {}).await, 0);
    assert_eq!(is_ready(|it| it.check("test", None)).await, 0);
    assert_eq!(is_ready(|it| (it.mergeable, ()) = (None, it.check("test", Some("success")))).await, 0);
    assert_eq!(is_ready(|it| it.mergeable = Some(true)).await, 1);

    for (mergeable, waiting) in [(Some(false), 1), (None, 1), (Some(true), 0), (Some(false), 1)] {
        rig.github.state().mergeable = mergeable;
        assert_eq!(rig.poll().await, vec!["it conflicts with main"; waiting]);
    }
}

#[tokio::test]
async fn feedback_counts_from_collaborators_and_listed_bots_once_submitted_and_again_when_edited() {
    let mut rig = Rig::new().await;
    {
        let mut it = rig.github.state();
        let answered = it.say_on_diff("ann", "Old", None);
        it.say_on_diff("me", "Done long ago", Some(answered));
        ["stranger", "lint", "other[bot]", "lint[bot]"].iter().for_each(|login| it.say(login, "Nit"));
        let (mut draft, mut praise) = (it.comment_of("ann", "Draft"), it.comment_of("ann", "LGTM"));
        (draft["state"], praise["state"], praise["submitted_at"]) = (json!("PENDING"), json!("APPROVED"), json!("now"));
        it.say_on_diff("ann", "In the draft", None);
        it.diff_comments[2]["pull_request_review_id"] = draft["id"].clone();
        it.reviews.extend([draft, praise]);
    }
    assert_eq!(rig.poll().await, ["lint[bot]: Nit"]);
    {
        let mut it = rig.github.state();
        (it.reviews[0]["state"], it.reviews[0]["submitted_at"]) = (json!("CHANGES_REQUESTED"), json!("now"));
        it.comments[3]["body"] = json!("Big nit");
    }
    assert_eq!(rig.poll().await, ["lint[bot]: Big nit", "ann on code:1: In the draft", "ann: Draft"]);
}

impl Rig {
    /// Enough polls for whatever takes two in a row.
    async fn settle(&mut self) -> (Vec<String>, String) {
        self.poll().await;
        (self.poll().await, self.inbox().await.join("\n"))
    }
}

#[tokio::test]
async fn a_fine_grained_token_reads_the_jobs_and_with_no_way_to_the_checks_feedback_goes_on_and_nothing_is_ready() {
    let mut rig = Rig::new().await;
    rig.github.state().forbidden = vec!["/check-runs", "/actions/runs"];
    rig.github.state().check("test", Some("success"));
    rig.github.state().say("ann", "Rename it");
    let (waiting, told) = rig.settle().await;
    assert_eq!(waiting, ["ann: Rename it"]);
    assert!(told.contains("\"Actions: read\"") && rig.inbox().await.len() == 1, "{told}");

    rig.github.state().forbidden.pop();
    rig.github.state().comments.clear();
    rig.github.state().check("test", Some("failure"));
    assert_eq!(rig.settle().await.0, ["the check test failed"]);
    rig.github.state().check("test", Some("success"));
    rig.github.state().requests.clear();
    assert!(rig.settle().await.1.contains("is ready"));
    assert!(rig.github.state().requests.iter().all(|request| request.status != 403));
}

#[tokio::test]
async fn only_the_latest_run_of_a_job_counts_and_a_namesake_in_another_workflow_is_another_job() {
    let mut rig = Rig::new().await;
    for conclusion in ["failure", "cancelled", "success"] {
        rig.github.state().check_in("test", conclusion, 1);
    }
    let (waiting, told) = rig.settle().await;
    assert!(waiting.is_empty() && told.contains("is ready"), "{waiting:?} {told}");
    rig.github.state().check_in("test", "failure", 2);
    rig.github.state().check_in("test", "success", 1);
    assert_eq!(rig.poll().await, ["the check test failed"]);
}

#[tokio::test]
async fn a_time_out_wakes_the_agent_and_a_lone_cancellation_is_told_once() {
    let mut rig = Rig::new().await;
    rig.github.state().check("test", Some("cancelled"));
    rig.github.state().check("lint", None);
    assert_eq!(rig.settle().await, (Vec::new(), String::new()));
    rig.github.state().check("lint", Some("success"));
    assert!(rig.settle().await.1.contains("test was cancelled"));
    assert_eq!((rig.settle().await.0.len(), rig.inbox().await.len()), (0, 1));

    rig.github.state().check("test", Some("cancelled"));
    rig.github.state().checks[1]["annotation"] = json!("The job has exceeded the maximum execution time of 5m0s");
    assert_eq!(rig.poll().await, ["the check test failed"]);
}

#[tokio::test]
async fn a_private_member_counts_and_copilot_has_two_names() {
    let mut rig = Rig::new().await;
    {
        let mut it = rig.github.state();
        it.check("test", Some("success"));
        let mut review = it.comment_of("private", "");
        (review["state"], review["submitted_at"]) = (json!("CHANGES_REQUESTED"), json!("now"));
        it.reviews.push(review);
        it.say("triager", "Do this");
    }
    assert_eq!(rig.settle().await, (Vec::new(), String::new()));
    rig.github.state().say("private", "Rename it");
    rig.github.state().say_on_diff("Copilot", "A typo", None);
    assert_eq!(rig.poll().await, ["private: Rename it", "Copilot on code:1: A typo"]);
}
