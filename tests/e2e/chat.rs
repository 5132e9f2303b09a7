//! Answers from Telegram and from Slack.

use std::cell::Cell;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::chat_services::Service;
use crate::harness::{Home, agent, assert_has, now, text, until};
use crate::steering::{at, ended, stepping, story};

/// Asks in each of its first two passes, and then waits for approval.
pub fn asking() -> String {
    let script = "case $LOOPD_PASS in 1) echo '<ask>May I drop it?</ask>';; 2) echo '<ask>Which name?</ask>';; *) echo Built.;; esac";
    agent(script, "loop.approve = true")
}

fn home_with(service: &Service, keys: &str) -> Home {
    let mut home = Home::new();
    let config = format!(
        "env_file = 'keys.env'\nurl = 'https://l.example'\n[channels.phone]\nanswers = true\nurl = '{}'\n{keys}",
        service.url
    );
    home.write("../home/config.toml", config);
    home.write("../home/keys.env", "TELEGRAM=7:secret-token\nBOT=xoxb-secret\nAPP=xapp-secret");
    home.start();
    home
}

pub struct Telegram {
    pub service: Service,
    chat: i64,
    last: Cell<u64>,
}

pub const OWNER: i64 = 5;

impl Telegram {
    pub fn new(chat: i64) -> Self {
        Self { service: Service::start(), chat, last: Cell::new(100) }
    }

    fn start(chat: i64, users: &str) -> (Self, Home) {
        let bot = Self::new(chat);
        let home =
            home_with(&bot.service, &format!("kind = 'telegram'\ntoken_env = 'TELEGRAM'\nchat_id = {chat}\n{users}"));
        (bot, home)
    }

    fn push(&self, kind: &str, content: Value) {
        self.last.set(self.last.get() + 1);
        self.service.chat().updates.push_back(json!({ "update_id": self.last.get(), kind: content }));
    }

    pub fn press(&self, user: i64, (id, post): &(usize, Value), label: &str) {
        let keys =
            post["reply_markup"]["inline_keyboard"].as_array().unwrap().iter().flat_map(|row| row.as_array().unwrap());
        let data = &keys.into_iter().find(|key| key["text"] == label).unwrap()["callback_data"];
        let message = json!({ "message_id": id, "chat": { "id": self.chat } });
        self.push("callback_query", json!({ "id": "q", "from": { "id": user }, "message": message, "data": data }));
    }

    fn write(&self, chat: i64, user: i64, text: &str, quoted: Option<usize>) {
        let quoted = quoted.map(|id| json!({ "message_id": id }));
        let message = json!({ "chat": { "id": chat }, "from": { "id": user }, "date": now().as_second(), "text": text, "reply_to_message": quoted });
        self.push("message", message);
    }
}

#[test]
fn a_night_is_answered_from_telegram_and_each_button_is_good_once_for_its_own_question() {
    let (bot, mut home) = Telegram::start(OWNER, "");
    home.add("job", &asking());
    let first = bot.service.post("May I drop it?", 1);
    assert!(text(&first.1["text"]).ends_with("\nhttps://l.example/runs/1"));
    home.end(Signal::KILL);
    bot.press(OWNER, &first, "No");
    home.start();
    let second = bot.service.post("Which name?", 1);
    bot.press(OWNER, &first, "Yes");
    bot.service.post("has been answered already", 1);
    until("the press to be answered", || {
        bot.service.chat().press_answers.iter().any(|it| it.contains("answered already"))
    });
    assert_eq!(home.json("show 1")["awaits"], "reply");

    bot.write(OWNER, OWNER, "/srv/app", Some(second.0));
    bot.press(OWNER, &bot.service.post("waits for approval", 1), "Reject");
    bot.write(OWNER, OWNER, "It has no test.", Some(bot.service.post("What is wrong", 1).0));
    bot.press(OWNER, &bot.service.post("waits for approval", 2), "Approve");
    let run = ended(&home, 1);
    assert_eq!([story(&run, "answer"), story(&run, "rejected")].concat(), ["No.", "/srv/app", "It has no test."]);
    assert_eq!(run["outcome"], "reviewed");
    assert!(
        !home.read("../daemon.log").contains("secret-token")
            && !home.read("../home/loopd.db-wal").contains("secret-token")
    );
}

#[test]
fn what_telegram_delivers_again_is_acted_on_once_across_a_kill() {
    let (bot, mut home) = Telegram::start(OWNER, "");
    bot.service.chat().is_forgetful = true;
    home.add("job", &stepping("", "loop.max_passes = 9"));
    at(&home, "1.1");
    bot.write(OWNER, OWNER, "/tell 1 use Postgres", None);
    bot.service.post("has your word", 1);
    home.end(Signal::KILL);
    bot.service.chat().offsets.clear();
    home.start();
    assert_has(at(&home, "1.2"), "use Postgres");
    bot.write(OWNER, OWNER, "/brake", None);
    home.await_wait("job", "brake");
    bot.write(OWNER, OWNER, "/continue 1 --budget 9M", None);
    bot.service.post("/stop RUN", 1);
    bot.write(OWNER, OWNER, "/stop 1", None);
    let run = ended(&home, 1);
    assert_eq!((text(&run["outcome"]), story(&run, "told").len()), ("cancelled", 1));
    assert_eq!(bot.service.chat().offsets[0], Some(102));
}

#[test]
fn in_a_group_only_the_named_users_count() {
    let (bot, home) = Telegram::start(-100, "users = [5]");
    home.add("job", &asking());
    let question = bot.service.post("May I drop it?", 1);
    bot.press(6, &question, "Yes");
    bot.write(-100, 6, "/brake", None);
    bot.write(-200, OWNER, "/reply 1 from elsewhere", None);
    bot.write(-100, OWNER, "stop 1, he said", None);
    let long_ago = json!({ "chat": { "id": -100 }, "from": { "id": OWNER }, "date": now().as_second() - 3600, "text": "/reply 1 old" });
    bot.push("message", long_ago);
    bot.service.post("written before", 1);
    assert_eq!((bot.service.chat().posts.len(), text(&home.json("show 1")["awaits"])), (2, "reply"));
    bot.press(OWNER, &question, "Pause all");
    bot.service.post("The brake is on", 1);
    home.ok("resume --all");
    bot.press(OWNER, &question, "Pause all");
    bot.service.post("has been used already", 1);
    bot.press(OWNER, &question, "Stop this run");
    assert_eq!((text(&ended(&home, 1)["outcome"]), &home.json("status")["brake"]), ("cancelled", &false.into()));
}

#[test]
fn a_conflict_over_the_bot_is_told_with_its_cause_and_outlasted() {
    for (description, told) in [
        (
            "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
            "another program polls",
        ),
        (
            "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
            "has a webhook",
        ),
    ] {
        let (bot, home) = Telegram::start(OWNER, "");
        bot.service.chat().conflicts.extend([description; 3]);
        bot.write(OWNER, OWNER, "/brake", None);
        bot.service.post(told, 1);
        bot.service.post("The brake is on", 1);
        assert_has(home.read("../daemon.log"), told);
    }
}

fn pressed(user: &str, post: &Value, label: &str) -> Value {
    let button =
        post["blocks"][1]["elements"].as_array().unwrap().iter().find(|it| it["text"]["text"] == label).unwrap();
    let action =
        json!({ "action_id": button["action_id"], "value": button["value"], "action_ts": fastrand::f64().to_string() });
    json!({ "type": "block_actions", "user": { "id": user }, "actions": [action] })
}

fn written(user: &str, text: &str, thread: Option<usize>) -> Value {
    let event = json!({ "type": "message", "channel": "C1", "user": user, "text": text, "thread_ts": thread.map(|id| format!("1.{id}")) });
    json!({ "event_id": format!("Ev{}", fastrand::u64(..)), "event_time": now().as_second(), "event": event })
}

#[test]
fn a_night_is_answered_from_slack_through_redeliveries_reconnects_and_a_kill() {
    let slack = Service::start();
    let mut home =
        home_with(&slack, "kind = 'slack'\ntoken_env = 'BOT'\napp_token_env = 'APP'\nchat_id = 'C1'\nusers = ['U1']");
    home.add("job", &asking());
    let (mut socket, (_, first)) = (slack.socket(), slack.post("May I drop it?", 1));
    socket.deliver("interactive", &pressed("U2", &first, "No"));
    socket.deliver("events_api", &written("U2", "loopd brake", None));
    socket.deliver("events_api", &written("U1", "in another thread", Some(99)));
    let press = pressed("U1", &first, "Yes");
    socket.deliver("interactive", &press);
    let (second, _) = slack.post("Which name?", 1);
    socket.send(&json!({ "type": "disconnect", "reason": "refresh_requested" }));
    let mut socket = slack.socket();
    socket.deliver("interactive", &press);
    socket.deliver("interactive", &pressed("U1", &first, "No"));
    socket.deliver("events_api", &written("U1", "a &lt;b&gt; &amp; c", Some(second)));
    slack.post("waits for approval", 1);
    let rejection = written("U1", "loopd reject 1 again", None);
    socket.deliver("events_api", &rejection);
    let (_, request) = slack.post("waits for approval", 2);
    home.end(Signal::KILL);
    home.start();
    // One that is simply cut is made anew too.
    drop(slack.socket());
    let mut socket = slack.socket();
    socket.deliver("events_api", &rejection);
    socket.deliver("interactive", &pressed("U1", &request, "Approve"));
    let run = ended(&home, 1);
    assert_eq!([story(&run, "answer"), story(&run, "rejected")].concat(), ["Yes.", "a <b> & c", "again"]);
    slack.post("is approved", 1);
    let said = |part| slack.chat().posts.iter().filter(|it| text(&it["text"]).contains(part)).count();
    assert_eq!(["Nothing was done", "/stop RUN", "brake is on"].map(said), [1, 0, 0]);
}

#[test]
fn slacks_refusal_under_a_200_is_a_failure() {
    let home = home_with(
        &Service::start(),
        "kind = 'slack'\ntoken_env = 'APP'\napp_token_env = 'APP'\nchat_id = 'C1'\nusers = ['U1']",
    );
    assert_eq!(home.json("notify-test")[0]["error"], "invalid_auth");
}
