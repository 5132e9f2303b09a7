//! The real agents, as people have them set up, and the ways in which each goes wrong.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::agents::Agent;
use super::mock::{Mock, counts, install_agents};
use crate::harness::{Home, assert_has, now, text};

const KEY: &str = "dummy-key-for-the-mock";

fn with_agents(script: &Value) -> (Home, Mock) {
    let home = Home::new();
    install_agents(&home);
    let mock = Mock::start(&home, script);
    (home, mock)
}

#[test]
#[ignore = "needs the real agents"]
fn a_key_in_the_agents_own_settings_goes_through_the_proxy_and_the_limit_holds() {
    for case in ["settings", "helper", "auth.json", ".env"] {
        let steps: Vec<_> = (0..99).map(|step| json!({ "shell": format!("env > seen; echo {step}") })).collect();
        let (home, mock) = with_agents(&json!({ "bill_by_size": true, "main": steps }));
        let (url, claude) = (&mock.url, "../user/.claude/settings.json");
        let kind = match case {
            "settings" => {
                (
                    home.write(
                        claude,
                        json!({ "env": { "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url } }).to_string(),
                    ),
                    "claude",
                )
                    .1
            }
            "helper" => {
                (
                    home.write(
                        claude,
                        json!({ "apiKeyHelper": format!("echo {KEY}"), "env": { "ANTHROPIC_BASE_URL": url } })
                            .to_string(),
                    ),
                    "claude",
                )
                    .1
            }
            ".env" => {
                (
                    home.write("../user/.gemini/.env", format!("GEMINI_API_KEY={KEY}\nGOOGLE_GEMINI_BASE_URL={url}")),
                    "gemini",
                )
                    .1
            }
            _ => {
                home.write(
                    "../user/.codex/auth.json",
                    json!({ "auth_mode": "apikey", "OPENAI_API_KEY": KEY }).to_string(),
                );
                let provider = format!(
                    "model_provider = 'g'\nmodel_providers.g = {{ name = 'g', base_url = '{url}/v1', requires_openai_auth = true }}"
                );
                home.write(
                    "../user/.codex/config.toml",
                    format!("{provider}\n{}", home.read("../user/.codex/config.toml")),
                );
                "codex"
            }
        };
        let run = home.run("job", &format!("prompt = 'MAIN_TASK'\nagent = '{kind}'\nbudget.tokens_per_run = '100k'"));
        assert_eq!(
            (text(&run["outcome"]), counts(&run["usage"])),
            ("over_budget", mock.served()),
            "{case}: {}",
            home.ok("logs 1")
        );
        assert!((60_000..=100_000).contains(&run["usage"]["tokens"].as_u64().unwrap()), "{case}: {run}");
        assert!(home.read("seen").contains("LOOPD_RUN") && !home.read("seen").contains(KEY), "{case}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn claudes_own_models_and_headers_hold_under_the_proxy() {
    let (home, mock) = with_agents(&json!({ "main": [{ "text": "Done." }] }));
    let env = json!({
        "ANTHROPIC_MODEL": "claude-haiku-4-5", "ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-sonnet-4-5",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue\nAuthorization: Bearer the-gateways-own",
    });
    home.write("../user/.claude/settings.json", json!({ "env": env }).to_string());
    home.write("../home/config.toml", mock.config());
    home.write("../home/secrets.env", super::mock::SECRETS);
    for (line, model) in [("", "claude-haiku-4-5"), ("model = 'sonnet'", "claude-sonnet-4-5")] {
        assert_eq!(home.run("job", &format!("prompt = 'p'\n{line}"))["outcome"], "ok");
        let call = mock.calls().pop().unwrap();
        assert_eq!(
            [&call["model"], &call["headers"]["x-team"], &call["headers"]["authorization"]],
            [model, "blue", "<set>"]
        );
    }
}

#[test]
#[ignore = "needs Codex"]
fn a_chatgpt_login_goes_to_a_base_url_only_if_the_profile_asks() {
    let (home, mock) = with_agents(&json!({ "main": [{ "text": "Done." }] }));
    log_in_to_chatgpt(&home);
    let config = format!("chatgpt_base_url = '{}/backend-api'\n{}", mock.url, home.read("../user/.codex/config.toml"));
    home.write("../user/.codex/config.toml", config);
    for sends in [false, true] {
        let asks = if sends { ", send_login = true" } else { "" };
        let run =
            home.run("job", &format!("prompt = 'p'\nagent = {{ kind = 'codex', base_url = '{}'{asks} }}", mock.url));
        assert_eq!(run["outcome"], "ok", "{run}");
        let to_base_url: Vec<_> =
            mock.requests().into_iter().filter(|it| text(&it["path"]).starts_with("/v1/")).collect();
        assert_eq!(to_base_url.iter().any(|request| request["headers"]["authorization"].is_string()), sends);
    }
}

#[test]
#[ignore = "needs the real agents"]
fn a_screenshot_or_a_pdf_does_not_end_a_run() {
    let draw = "import os, struct, sys, zlib
part = lambda kind, data: struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
rows = b''.join(b'\\0' + os.urandom(2400) for _ in range(790))
head = part(b'IHDR', struct.pack('>IIBBBBB', 800, 790, 8, 2, 0, 0, 0))
sys.stdout.buffer.write(b'\\x89PNG\\r\\n\\x1a\\n' + head + part(b'IDAT', zlib.compress(rows)) + part(b'IEND', b''))";
    let png = std::process::Command::new("python3").args(["-c", draw]).output().unwrap().stdout;
    let pdf = [&include_bytes!("../../fixtures/three-pages.pdf")[..], &vec![b' '; 500_000]].concat();
    for (kind, model, tool) in [
        ("claude", "sonnet", json!({ "name": "Read", "args": { "file_path": "a.pdf" } })),
        (
            "codex",
            "gpt-6.3-astra",
            json!({ "name": "exec", "input": "image((await tools.view_image({path:'a.png'})).image_url)" }),
        ),
        ("gemini", "flash", json!({ "name": "read_file", "args": { "file_path": "a.png" } })),
    ] {
        let script = json!({ "bill_by_size": true, "main": [{ "tool": tool }, { "text": "Seen." }] });
        let (home, mock) = Agent { kind, model }.at_home("auto", &script);
        [("a.png", &png), ("a.pdf", &pdf)].iter().for_each(|(name, bytes)| home.write(name, bytes));
        let run = home.run("job", "prompt = 'MAIN_TASK'\nbudget.tokens_per_run = '120k'");
        assert_eq!((text(&run["reply"]), counts(&run["usage"])), ("Seen.", mock.served()), "{kind}: {run}");
        assert!(mock.calls().pop().unwrap()["bytes"].as_u64() > Some(600_000), "{kind}: {}", home.ok("logs 1"));
    }
}

#[test]
#[ignore = "needs Gemini CLI"]
fn a_loop_that_gemini_breaks_off_is_a_failure() {
    let (home, _mock) =
        Agent { kind: "gemini", model: "flash" }.at_home("auto", &json!({ "main": [{ "shell": "true" }] }));
    let run = home.run("job", "prompt = 'MAIN_TASK'");
    assert_eq!(run["outcome"], "failed");
    assert_has(text(&run["reason"]), "Loop detected");
}

#[test]
#[ignore = "needs the real agents"]
fn on_the_stream_meter_a_limit_that_no_wait_lifts_ends_the_run() {
    let error = |status, code: &str, message: &str| json!({ "status": status, "code": code, "message": message });
    let spent = "You have reached your specified API usage limits. You will regain access on the first.";
    for (kind, model, error, ends, state) in [
        ("codex", "gpt-6.3-astra", error(200, "rate_limit_exceeded", "Request too large for m"), "failed", "active"),
        ("codex", "gpt-6.3-astra", error(200, "rate_limit_exceeded", "Slow down."), "waiting", "active"),
        ("codex", "gpt-6.3-astra", error(429, "project_spend_limit_exceeded", "Spent."), "failed", "paused"),
        ("codex", "gpt-6.3-astra", error(429, "organization_usage_limit_exceeded", "Spent."), "failed", "paused"),
        (
            "claude",
            "sonnet",
            error(429, "", "Usage credits are required for long context requests."),
            "failed",
            "active",
        ),
        ("claude", "sonnet", error(400, "", spent), "failed", "paused"),
        ("gemini", "flash", error(429, "", "Quota exceeded for metric: m, limit: 0, model: m"), "failed", "paused"),
    ] {
        let (mut home, _mock) = Agent { kind, model }.at_home("stream", &json!({ "main": [{ "error": error }] }));
        home.start();
        home.add("job", "prompt = 'MAIN_TASK'\nevery = '1d'");
        let is_over = |run: &Value| matches!(text(&run["state"]), "ended" | "waiting");
        let run = crate::harness::eventually("its end", || home.runs("job").into_iter().find(is_over));
        let how = run["outcome"].as_str().unwrap_or("waiting");
        assert_eq!((how, text(&home.status("job")["state"])), (ends, state), "{kind} {error}: {run}");
    }
}

pub fn log_in_to_chatgpt(home: &Home) {
    let claims =
        json!({ "exp": now().as_second() + 864_000, "https://api.openai.com/auth": { "chatgpt_account_id": "dummy" } });
    let token = format!("e30.{}.ZHVtbXk", URL_SAFE_NO_PAD.encode(claims.to_string()));
    let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "dummy" });
    home.write(
        "../user/.codex/auth.json",
        json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now() }).to_string(),
    );
}
