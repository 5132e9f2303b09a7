//! Where each set-up of an agent leads.

use super::route::{Route, Variables};
use crate::model::agent::AgentChoice;
use crate::rules::routine::tests::routine;

/// "proxy https://… KEY", with a "!" for a problem.
fn route(keys: &str, set: &str) -> String {
    let AgentChoice::Inline(profile) = routine(&format!("prompt = 'p'\nagent = {{ {keys} }}")).agent else { panic!() };
    let value =
        |name: &str| set.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned);
    let route = Route::of(&profile, Variables(&value));
    let (url, key) = (route.url.unwrap_or_default(), route.key.map(|key| key.name).unwrap_or_default());
    format!("{}{} {url} {key}", route.metering.meter, if route.problem.is_some() { "!" } else { "" }).trim().to_owned()
}

#[test]
fn a_key_brings_the_proxy_and_a_login_the_stream() {
    for (keys, set, expected) in [
        ("kind = 'claude'", "ANTHROPIC_API_KEY=", "stream https://api.anthropic.com"),
        (
            "kind = 'claude'",
            "ANTHROPIC_AUTH_TOKEN=k ANTHROPIC_BASE_URL=http://h/",
            "proxy http://h ANTHROPIC_AUTH_TOKEN",
        ),
        ("kind = 'claude', meter = 'proxy'", "", "proxy https://api.anthropic.com"),
        ("kind = 'claude', base_url = 'http://h/v1', api_key_env = 'K'", "", "proxy! http://h"),
        (
            "kind = 'claude'",
            "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1",
            "stream https://api.anthropic.com ANTHROPIC_API_KEY",
        ),
        ("kind = 'codex', base_url = 'http://h:1'", "OPENAI_API_KEY=k", "proxy http://h:1/v1 OPENAI_API_KEY"),
        ("kind = 'codex', meter = 'proxy'", "", "proxy! https://api.openai.com/v1"),
        (
            "kind = 'gemini', base_url = 'http://h/x/v1beta/', meter = 'stream'",
            "GEMINI_API_KEY=k",
            "stream http://h/x GEMINI_API_KEY",
        ),
        ("kind = 'opencode', model = 'openai/m'", "CODEX_API_KEY=k", "stream https://api.openai.com/v1"),
        ("kind = 'opencode', model = 'other/m', api_key_env = 'K'", "K=k", "stream  K"),
        ("kind = 'openai', base_url = 'http://h/api'", "", "proxy http://h/api"),
        ("kind = 'openai'", "OPENAI_BASE_URL=http://u:p@h/v1", "proxy! http://u:p@h/v1"),
        ("kind = 'anthropic'", "", "proxy! https://api.anthropic.com"),
        ("kind = 'anthropic'", "ANTHROPIC_API_KEY=k\u{200b}", "proxy! https://api.anthropic.com ANTHROPIC_API_KEY"),
        ("kind = 'command', command = 'x', base_url = 'http://h/v1/'", "", "proxy http://h/v1"),
        ("kind = 'command', command = 'x', base_url = 'http://h', api_key_env = 'K'", "K=k", "proxy http://h K"),
    ] {
        assert_eq!(route(keys, set), expected, "{keys} with {set}");
    }
}

#[test]
fn an_agents_own_files_give_its_key_and_keep_it_from_going_astray() {
    const STORED_KEY: (&str, &str) = ("auth.json", r#"{"auth_mode":"apikey","OPENAI_API_KEY":"k"}"#);
    const LOGIN: (&str, &str) = ("auth.json", r#"{"auth_mode":"chatgpt","OPENAI_API_KEY":"k","tokens":{}}"#);
    let gateway = |more| format!("model_provider = 'g'\n[model_providers.g]\nbase_url = 'http://gate/v1'\n{more}");
    let (takes_login, takes_variable) = (gateway("requires_openai_auth = true"), gateway("env_key = 'G'"));
    let with_query = gateway("env_key = 'G'\nquery_params = { v = '1' }");
    let opencode = ("opencode/auth.json", r#"{"anthropic":{"type":"api","key":"k"}}"#);
    let settings = |text| [("settings.json", text)];
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, Files<'_>, &str, &str); 19] = [
        ("'codex', args = ['-c', 'model_provider=g']", &[STORED_KEY], "", "stream  OPENAI_API_KEY"),
        ("'codex'", &[LOGIN], "OPENAI_API_KEY=k", "stream https://api.openai.com/v1"),
        ("'codex'", &[STORED_KEY], "", "proxy https://api.openai.com/v1 OPENAI_API_KEY"),
        ("'codex'", &[STORED_KEY, ("config.toml", &takes_login)], "", "proxy http://gate/v1 OPENAI_API_KEY"),
        (
            "'codex'",
            &[STORED_KEY, ("config.toml", "openai_base_url = 'http://h'")],
            "",
            "proxy http://h/v1 OPENAI_API_KEY",
        ),
        ("'codex'", &[LOGIN, ("config.toml", &takes_login)], "", "stream http://gate/v1"),
        ("'codex'", &[STORED_KEY, ("config.toml", &takes_variable)], "G=k", "proxy http://gate/v1 G"),
        ("'codex'", &[STORED_KEY, ("config.toml", &takes_variable)], "", "stream http://gate/v1"),
        (
            "'codex'",
            &[("config.toml", &takes_variable)],
            "CODEX_API_KEY=k",
            "proxy https://api.openai.com/v1 CODEX_API_KEY",
        ),
        ("'codex'", &[("config.toml", &with_query)], "G=k", "stream  G"),
        ("'codex', base_url = 'http://h', meter = 'proxy', send_login = true", &[LOGIN], "", "proxy! http://h/v1"),
        (
            "'claude'",
            &settings(r#"{"env":{"ANTHROPIC_BASE_URL":"http://gate"}}"#),
            "ANTHROPIC_API_KEY=k",
            "proxy http://gate ANTHROPIC_API_KEY",
        ),
        (
            "'claude'",
            &settings(r#"{"env":{"ANTHROPIC_BASE_URL":"http://gate","ANTHROPIC_AUTH_TOKEN":"g"}}"#),
            "ANTHROPIC_API_KEY=k",
            "proxy http://gate ANTHROPIC_AUTH_TOKEN",
        ),
        ("'claude'", &settings(r#"{"apiKeyHelper":"get-key"}"#), "", "proxy https://api.anthropic.com"),
        (
            "'claude'",
            &[(".claude.json", r#"{"primaryApiKey":"k"}"#)],
            "",
            "proxy https://api.anthropic.com primaryApiKey",
        ),
        (
            "'claude'",
            &settings(r#"{"env":{"CLAUDE_CODE_USE_MANTLE":1}}"#),
            "ANTHROPIC_API_KEY=k",
            "stream https://api.anthropic.com ANTHROPIC_API_KEY",
        ),
        (
            "'gemini'",
            &[(".gemini/.env", "GEMINI_API_KEY=k\nGOOGLE_GEMINI_BASE_URL=http://h")],
            "",
            "proxy http://h GEMINI_API_KEY",
        ),
        ("'opencode', model = 'anthropic/m'", &[opencode], "", "proxy https://api.anthropic.com anthropic"),
        (
            "'opencode', model = 'anthropic/m'",
            &[opencode, ("opencode/opencode.jsonc", "{baseURL}")],
            "",
            "stream https://api.anthropic.com",
        ),
    ];
    for (kind, files, set, expected) in cases {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(home.path().join(name), text).unwrap();
        }
        let folders = ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];
        let folders = folders.map(|name| format!("{name}={}", home.path().display())).join(" ");
        assert_eq!(route(&format!("kind = {kind}"), &format!("{folders} {set}")), expected, "{files:?} with {set}");
    }
}
