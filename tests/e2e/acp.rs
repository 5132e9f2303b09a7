//! Agents of the Agent Client Protocol that behave, and that do not.

use serde_json::json;

use crate::harness::{Home, assert_has, text};
use crate::provider::{Provider, Step};

/// `answer RESULT` answers the next request, `open` those before the prompt, and `say TEXT` sends a part of the reply.
fn acp(script: &str, profile: &str, keys: &str) -> String {
    let helpers = r#"hear() { read -r line; id=$(printf %s "$line" | sed 's/.*"id":\([0-9]*\).*/\1/'); }
tell() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
answer() { hear; tell "$1"; }
open() { answer '{"protocolVersion":1}'; answer '{"sessionId":"s"}'; hear; }
say() { echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}}}'; }"#;
    format!(
        "prompt = 'Do the work.'\n{keys}\n[agent]\nkind = 'acp'\ncommand = ['sh', '-c', '''\n{helpers}\n{script}\n''']\n{profile}"
    )
}

const ENDS: &str = r#"tell '{"stopReason":"end_turn"}'"#;

#[test]
fn a_turn_is_over_with_its_result_and_without_the_proxy_is_booked_as_an_estimate() {
    let home = Home::new();
    home.write("secrets.env", "TOKEN=split-in-two-secret");
    let usage =
        r#"tell '{"stopReason":"end_turn","usage":{"totalTokens":5100,"inputTokens":5000,"outputTokens":100}}'"#;
    let script =
        format!("echo 'A banner'; open; say 'It is split-in-'; say 'two-secret.'; {usage}; echo $$ > pid; sleep 999");
    let run = home.run("job", &acp(&script, "", "env_file = 'secrets.env'\nbudget.tokens_per_day = 5000"));
    assert_eq!(
        (text(&run["outcome"]), &run["usage"]["tokens"], &run["usage"]["estimated"]),
        ("ok", &json!(5100), &json!(true)),
        "{run}"
    );
    assert!(
        text(&run["reply"]).starts_with("It is ")
            && !format!("{run}{}", home.ok("logs 1")).contains("split-in")
            && !home.is_alive("pid")
    );
    assert_eq!(home.json("run job.toml")["skip"], "budget");
    assert_has(text(&home.json("check job.toml")["agent"]["meter_note"]), "only `timeout` bounds a pass");
}

#[test]
fn a_silent_crashing_or_babbling_agent_fails_its_pass_and_nothing_else() {
    let home = Home::started();
    let asks = r#"{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file"}"#;
    for (name, script, outcome, reason) in [
        ("silent", "sleep 999", "timed_out", "silent past its idle_timeout"),
        (
            "crashes",
            "open; say Half; echo 'out of memory' >&2; kill -9 $$",
            "failed",
            "killed by signal 9: out of memory",
        ),
        ("leaves", "exit 0", "failed", "before it answered `initialize`"),
        ("babbles", "open; yes 'I am not JSON'", "failed", "not of the protocol"),
        ("asks", &format!("open; yes '{asks}'"), "timed_out", "past its timeout"),
    ] {
        let limit = if name == "silent" {
            "idle_timeout = '1s'"
        } else if name == "asks" {
            "timeout = '1s'"
        } else {
            ""
        };
        home.add(name, &acp(script, "", &format!("access = 'read'\n{limit}")));
        let run = home.json(&format!("start {name} --wait"));
        assert!(run["outcome"] == outcome && text(&run["reason"]).contains(reason), "{name}: {run}");
    }
    home.add("sound", &acp(&format!("open; say Fine.; {ENDS}"), "", ""));
    assert_eq!(home.json("start sound --wait")["reply"], "Fine.");
}

#[test]
fn the_brake_cancels_a_turn_through_the_protocol_and_the_run_goes_on_later() {
    let home = Home::started();
    let cancelled = r#"echo $$ > pid; read -r line; echo "$line" > cancel; tell '{"stopReason":"cancelled"}'; cat"#;
    let script = format!("open; if [ -e cancel ]; then say Done.; {ENDS}; else {cancelled}; fi");
    home.add("job", &acp(&script, "", "every = '1d'"));
    home.await_file("pid");
    home.ok("pause --all");
    home.await_wait("job", "brake");
    assert_has(home.read("cancel"), r#""method":"session/cancel","params":{"sessionId":"s"}"#);
    home.ok("resume --all");
    assert_eq!(home.await_run("job", "ok")["reply"], "Done.");
}

#[test]
fn its_address_and_its_key_are_the_proxys_and_a_turn_that_goes_around_is_told() {
    let (home, provider) = (Home::new(), Provider::start([Step::Say("Hello.")]));
    home.write("secrets.env", "ITS_KEY=dummy-key-for-the-mock");
    let profile =
        format!("base_url = '{0}'\napi_key_env = 'ITS_KEY'\nenv = {{ A = '{{base_url}}', B = '{0}' }}", provider.url);
    let script = format!("open; echo $A $B $OPENAI_BASE_URL $LOOPD_BASE_URL $ITS_KEY > seen; say Done.; {ENDS}");
    let run = home.run("job", &acp(&script, &profile, "env_file = 'secrets.env'"));
    let seen = home.read("seen");
    let [addresses @ .., token] = &seen.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{run}") };
    assert!(
        token.starts_with("loopd-") && addresses.len() == 4 && addresses.iter().all(|it| it.ends_with(token)),
        "{seen}"
    );
    assert_has(text(&run["reason"]), "went around the proxy");
}
