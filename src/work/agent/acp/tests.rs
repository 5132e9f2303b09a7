use serde_json::{Value, json};

use super::permission::Permissions;
use super::{Brief, Session};
use crate::model::agent::{Access, SessionId};
use crate::model::trouble::ProviderErrorKind;
use crate::work::agent::allow::Denial;
use crate::work::agent::{Decoder, Event, Summary};

/// The agent's side.
struct Talk {
    session: Session,
    heard: Vec<Value>,
    events: Vec<Event>,
}

impl Talk {
    fn new(brief: Brief) -> Self {
        let (session, first) = Session::open(brief);
        Self { session, heard: vec![first.parse().unwrap()], events: Vec::new() }
    }

    fn prompted(brief: Brief) -> Self {
        let mut talk = Self::new(brief);
        talk.result(json!({ "protocolVersion": 1 })).result(json!({ "sessionId": "s" }));
        talk
    }

    fn send(&mut self, mut message: Value) -> &mut Self {
        message["jsonrpc"] = "2.0".into();
        let mut events = Vec::new();
        self.session.feed(format!("{message}\n").as_bytes(), &mut events);
        let said = events
            .iter()
            .filter_map(|it| if let Event::Say(line) = it { Some(line.parse::<Value>().unwrap()) } else { None });
        self.heard.extend(said);
        self.events.extend(events);
        self
    }

    fn awaited(&self) -> Value {
        self.heard.iter().rfind(|it| it["method"].is_string()).unwrap()["id"].clone()
    }

    fn result(&mut self, result: Value) -> &mut Self {
        self.send(json!({ "id": self.awaited(), "result": result }))
    }

    fn error(&mut self, code: i32, message: &str) -> &mut Self {
        self.send(json!({ "id": self.awaited(), "error": { "code": code, "message": message } }))
    }

    fn update(&mut self, update: Value) -> &mut Self {
        self.send(json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } }))
    }

    fn say(&mut self, text: &str) -> &mut Self {
        self.update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }))
    }

    /// Returns the option that was chosen.
    fn ask(&mut self, mut tool: Value) -> Value {
        tool["toolCallId"] = "t".into();
        let options = ["allow_always", "reject_once", "allow_once"]
            .map(|kind| json!({ "optionId": kind, "name": "", "kind": kind }));
        let params = json!({ "sessionId": "s", "toolCall": tool, "options": options });
        // Its ids are counted apart from loopd's.
        self.send(json!({ "id": self.awaited(), "method": "session/request_permission", "params": params }));
        self.heard.last().unwrap()["result"]["outcome"]["optionId"].clone()
    }

    fn methods(&self) -> Vec<&str> {
        self.heard.iter().filter_map(|it| it["method"].as_str()).collect()
    }

    fn finish(&mut self) -> (Summary, Vec<String>) {
        let summary = self.session.finish(Some(0), &mut self.events);
        (
            summary,
            self.events
                .iter()
                .filter_map(|it| if let Event::Log(line) = it { Some(line.clone()) } else { None })
                .collect(),
        )
    }
}

#[test]
fn the_reply_is_the_last_message_whole_and_the_transcript_has_each_tool_once() {
    let mut talk = Talk::prompted(Brief::bare());
    talk.say("I will ")
        .say("look.")
        .update(json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "bash", "rawInput": {} }));
    talk.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "rawInput": { "command": "ls" } }));
    assert!(talk.session.is_using_tool());
    let output = json!([{ "type": "content", "content": { "type": "text", "text": "a.txt" } }]);
    talk.update(
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "content": output }),
    );
    talk.update(json!({ "sessionUpdate": "something_new" })).say("One ").say("file.");
    assert!(!talk.session.is_using_tool() && !talk.session.is_over());
    let (summary, log) = talk.result(json!({ "stopReason": "end_turn" })).finish();
    assert_eq!(
        (summary.reply.as_deref(), summary.error, summary.session),
        (Some("One file."), None, SessionId::checked("s"))
    );
    assert_eq!(log, ["I will look.", "> bash(ls)", "< a.txt", "One file."]);
}

#[test]
fn a_conversation_is_loaded_without_its_history_or_gives_way_to_a_new_one() {
    let resumed = |capabilities: Value| {
        let mut talk = Talk::new(Brief { resume: SessionId::checked("s"), ..Brief::bare() });
        talk.result(json!({ "protocolVersion": 1, "agentCapabilities": capabilities }));
        talk
    };
    let mut talk = resumed(json!({ "loadSession": true }));
    let (summary, log) =
        talk.say("Old.").result(Value::Null).say("New.").result(json!({ "stopReason": "end_turn" })).finish();
    assert_eq!((summary.reply.as_deref(), log), (Some("New."), vec!["New.".to_owned()]));
    assert_eq!(talk.methods(), ["initialize", "session/load", "session/prompt"]);
    assert_eq!(resumed(json!({ "loadSession": true })).error(-32002, "gone").methods()[2], "session/new");
    assert_eq!(resumed(json!({ "sessionCapabilities": { "resume": {} } })).methods()[1], "session/resume");
    assert_eq!(resumed(json!({})).methods()[1], "session/new");
}

#[test]
fn a_model_is_picked_where_it_can_be_and_a_refusal_is_no_other_model() {
    let mut talk = Talk::new(Brief { model: Some("m".to_owned()), ..Brief::bare() });
    let option =
        json!({ "id": "o", "name": "", "category": "model", "type": "select", "currentValue": "x", "options": [] });
    talk.result(json!({ "protocolVersion": 1 })).result(json!({ "sessionId": "s", "configOptions": [option] }));
    assert_eq!([&talk.heard[2]["params"]["configId"], &talk.heard[2]["params"]["value"]], ["o", "m"]);
    assert!(talk.error(-32602, "unknown").finish().0.error.unwrap().contains("does not take the `model`"));
}

#[test]
fn each_way_to_end_badly_says_which() {
    let ends = |talk: &mut Talk| (talk.session.is_over(), talk.finish().0);
    let fresh = || Talk::prompted(Brief::bare());
    for (talk, is_over, words) in [
        (fresh().result(json!({ "stopReason": "max_tokens" })), true, "max_tokens"),
        (fresh().result(json!("nonsense")), true, "cannot be read"),
        (fresh().say("Half"), false, "without a result"),
        (&mut Talk::new(Brief::bare()), false, "before it answered"),
        (Talk::new(Brief::bare()).result(json!({ "protocolVersion": 7 })), true, "version 7"),
    ] {
        let (was_over, summary) = ends(talk);
        assert!(
            was_over == is_over && summary.reply.is_none() && summary.error.as_ref().unwrap().contains(words),
            "{summary:?}"
        );
    }
    let kind = |code, message| ends(fresh().error(code, message)).1.trouble.map(|it| it.kind);
    assert_eq!(
        [kind(429, "slow"), kind(-32000, "Authentication required"), kind(-32603, "oops")],
        [Some(ProviderErrorKind::Limit(None)), Some(ProviderErrorKind::Auth), None]
    );
}

#[test]
fn what_it_was_not_offered_is_refused_and_after_a_cancel_nothing_is_allowed() {
    let mut talk = Talk::prompted(Brief::bare());
    talk.send(
        json!({ "id": "x", "method": "fs/read_text_file", "params": { "sessionId": "s", "path": "/etc/passwd" } }),
    );
    assert_eq!((&talk.heard[3]["id"], &talk.heard[3]["error"]["code"]), (&json!("x"), &json!(-32601)));
    assert!(talk.session.cancel().unwrap().contains(r#""session/cancel""#));
    assert_eq!(talk.ask(json!({ "kind": "read" })), Value::Null);
}

#[test]
fn access_and_allow_answer_its_questions() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("work");
    std::fs::create_dir(&dir).and_then(|()| std::os::unix::fs::symlink(root.path(), dir.join("out"))).unwrap();
    let edit = |path: &str| json!({ "kind": "edit", "locations": [{ "path": dir.join(path) }] });
    let named = |title: &str| json!({ "title": title });
    let (shell, sly) =
        (json!({ "kind": "execute", "title": "ls" }), json!({ "kind": "execute", "title": "mcp__git__log" }));
    for (access, allow, tool, is_allowed) in [
        (Access::Read, "", json!({ "kind": "search" }), true),
        (Access::Read, "Edit", edit("a"), false),
        (Access::Read, "", shell.clone(), false),
        (Access::Read, "Bash", shell.clone(), true),
        (Access::Read, "mcp__git", sly, false),
        (Access::Read, "WebSearch", json!({ "kind": "fetch" }), true),
        (Access::Edit, "", shell, true),
        (Access::Edit, "", edit("new/a"), true),
        (Access::Edit, "", edit("../a"), false),
        (Access::Edit, "", edit("new/../../a"), false),
        (Access::Edit, "", edit("out/a"), false),
        (Access::Edit, "", named("git__log"), false),
        (Access::Edit, "mcp__git", named("git: log"), true),
        (Access::Edit, "mcp__git", named("github_log"), false),
        (Access::Edit, "mcp__git__log", named("log (git MCP Server)"), true),
        (Access::Edit, "mcp__git__log", named("mcp__git__push"), false),
        (Access::Edit, "save_memory", named("Save memory"), true),
        (Access::Full, "", edit("../a"), true),
    ] {
        let permissions =
            Permissions { access, allow: allow.parse().into_iter().collect(), folders: vec![dir.clone()] };
        let mut talk = Talk::prompted(Brief { permissions, ..Brief::bare() });
        let (chosen, denied) = (talk.ask(tool.clone()), talk.finish().0.denied);
        assert_eq!(
            (chosen.as_str(), denied.is_empty()),
            (Some(if is_allowed { "allow_once" } else { "reject_once" }), is_allowed),
            "{access} {allow} {tool}"
        );
    }
}

#[test]
fn the_entry_that_a_denial_names_allows_that_tool() {
    for title in ["log (git MCP Server)", "git: log", "mcp__git__log", "git_log", "Save memory (now)"] {
        let mut talk = Talk::prompted(Brief::bare());
        talk.ask(json!({ "title": title }));
        let [Denial::Tool(entry, _)] = &talk.finish().0.denied[..] else { panic!("{title}") };
        let permissions = Permissions { allow: vec![entry.clone()], ..Brief::bare().permissions };
        assert_eq!(
            Talk::prompted(Brief { permissions, ..Brief::bare() }).ask(json!({ "title": title })),
            "allow_once",
            "{title}"
        );
    }
}
