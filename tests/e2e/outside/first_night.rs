//! The README, and the price list, with the real agents on their default models.

use serde_json::{Value, json};

use super::mock::{Mock, counts, install_agents, installed};
use crate::harness::{Home, Said, text};
use crate::readme::{APP, THE_TASK, follow};

const PYTHON: [(&str, &str); 4] = [
    ("pyproject.toml", "[project]\nname = 'adder'\nversion = '1'"),
    ("src/adder.py", "def add(a, b):\n    return a - b\n"),
    ("tests/test_adder.py", "from adder import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"),
    (".gitignore", "__pycache__"),
];
const NODE: [(&str, &str); 3] = [
    ("package.json", r#"{"scripts":{"test":"node --test"}}"#),
    ("src/adder.js", "exports.add = (a, b) => a - b;"),
    (
        "adder.test.js",
        "require('node:test')('add', () => require('node:assert').equal(require('./src/adder').add(1, 2), 3));",
    ),
];

/// As a new user has it: the vendor's usual key, and no model.
fn as_it_comes(kind: &str, script: &Value) -> (Home, Mock) {
    let home = Home::new();
    let mock = Mock::start(&home, script);
    install_agents(&home);
    home.write(
        "../home/config.toml",
        format!("default_agent = '{kind}'\nenv_file = 'keys'\nagents.{kind}.base_url = '{}'", mock.url),
    );
    home.write(
        "../home/keys",
        ["ANTHROPIC", "OPENAI", "GEMINI"].map(|it| format!("{it}_API_KEY=dummy-key-for-the-mock\n")).concat(),
    );
    (home, mock)
}

#[test]
#[ignore = "needs the real agents, pytest and npm"]
fn the_readme_ends_verified_in_a_python_and_a_node_project() {
    for (kind, (input, output)) in [("claude", (4, 20)), ("codex", (8, 40))] {
        for files in [&PYTHON[..], &NODE] {
            let steps = json!([{ "shell": "sed -i 's/a - b/(a + b)/' src/adder.??" }, { "text": "Fixed." }, { "shell": THE_TASK }, { "text": "Done." }]);
            let (mut home, mock) = as_it_comes(kind, &json!({ "bill_by_size": true, "main": steps }));
            ["python3", "npm"].iter().for_each(|name| home.link(name, &installed(name)));
            files.iter().for_each(|(name, content)| home.write(&format!("{APP}/{name}"), content));
            let mut has_compared = false;
            follow(&mut home, |home, line, _| {
                if line.starts_with("loopctl merge") {
                    let (booked, billed) = (home.json("usage --by model")[0].clone(), mock.served());
                    assert_eq!(counts(&booked), billed);
                    let millionths =
                        billed["input"].as_u64().unwrap() * input + billed["output"].as_u64().unwrap() * output;
                    assert_eq!(booked["usd"], millionths as f64 / 1e6);
                    has_compared = true;
                }
            });
            assert!(has_compared);
        }
    }
}

/// This fails when a new release of an agent has a new default, or a new model behind one of its short names.
#[test]
#[ignore = "needs the real agents"]
fn each_default_model_is_the_one_that_check_names_and_has_a_price() {
    let agents = [
        ("claude", &["", "opus", "sonnet", "haiku", "fable"][..]),
        ("codex", &["", "gpt-6-luna"]),
        ("gemini", &["", "pro", "flash", "flash-lite"]),
    ];
    for (kind, models) in agents {
        let (home, mock) = as_it_comes(kind, &json!({ "main": [{ "text": "Done." }] }));
        for model in models {
            let line = if model.is_empty() { String::new() } else { format!("model = '{model}'") };
            let run = home.run("job", &format!("prompt = 'p'\n{line}\nbudget.usd_total = 10"));
            let called = mock.calls().pop().unwrap()["model"].clone();
            assert_eq!(
                json!([run["outcome"], run["usage"]["estimated"]]),
                json!(["ok", false]),
                "{called} has no price: {run}"
            );
            // Gemini CLI's router picks one for each prompt.
            let named = home.json("check job.toml")["agent"]["resolved_model"].clone();
            assert!(
                text(&called).starts_with(text(&named)) || (kind, *model) == ("gemini", ""),
                "{called} is not {named}"
            );
        }
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn claudes_models_cost_what_claude_code_says() {
    let usage = json!({ "fresh": 300_000, "output": 7000, "cache_read": 50_000, "cache_write": 11_000 });
    let (home, mock) = as_it_comes("claude", &json!({ "main": [{ "text": "Done.", "usage": usage }] }));
    for model in ["opus", "sonnet", "haiku", "fable"] {
        let mut claude = home.command("claude", ["-p", "p", "--output-format", "json", "--model", model]);
        claude.envs([
            ("ANTHROPIC_BASE_URL", &*mock.url),
            ("ANTHROPIC_API_KEY", "dummy"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ]);
        let its_own =
            Said::from(claude.output().unwrap()).out.parse::<Value>().unwrap()["total_cost_usd"].as_f64().unwrap();
        let booked = home.run("job", &format!("prompt = 'p'\nmodel = '{model}'"))["usage"]["usd"].as_f64().unwrap();
        assert!((booked - its_own).abs() < 2e-6, "{model}: {booked} is not {its_own}");
    }
}
