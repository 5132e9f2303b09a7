//! Templates that fit the project.

use crate::doctor::install;
use crate::harness::{Home, assert_has};
use crate::repository::Repository;

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts":{"test":"jest"},"devDependencies":{"jest":"30"}}"#);
const A_TEST: (&str, &str) = ("tests/test_a.py", "");
const VENV: &str = "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install -q";

type Files<'a> = &'a [(&'a str, &'a str)];

fn project(files: Files<'_>) -> Home {
    let home = Home::new();
    install(&home, "claude");
    [(".git/HEAD", ""), ("todo.md", "- [ ] one")].iter().chain(files).for_each(|(name, text)| home.write(name, text));
    home
}

#[test]
fn each_kind_of_project_gets_its_own_command_and_set_up() {
    let with_extra = "[project]\nname = 'a'\noptional-dependencies.test = ['pytest>=8']";
    let (as_package, from_list) = (format!("{VENV} -e '.[test]' pytest"), format!("{VENV} -r requirements.txt pytest"));
    let cases: [(Files<'_>, &str, &str); 17] = [
        (&[("Cargo.toml", "workspace.members = ['a']"), ("Makefile", "test:")], "cargo test -q --workspace", ""),
        (
            &[("pyproject.toml", "dependency-groups.dev = ['pytest']"), ("uv.lock", "")],
            "uv run python -m pytest -q",
            "uv sync -q",
        ),
        (&[("pyproject.toml", with_extra), ("uv.lock", "")], "uv run --extra test python -m pytest -q", "uv sync -q"),
        (&[("pyproject.toml", "[tool.poetry]"), A_TEST], "poetry run python -m pytest -q", "poetry install -q"),
        (&[("pyproject.toml", with_extra)], ".venv/bin/python -m pytest -q", &as_package),
        (&[("requirements.txt", "six"), A_TEST], ".venv/bin/python -m pytest -q", &from_list),
        (&[PACKAGE, ("package-lock.json", "")], "npm test", "npm ci"),
        (&[PACKAGE], "npm test", "npm install --no-package-lock"),
        (&[PACKAGE, ("pnpm-lock.yaml", "")], "pnpm test", "pnpm install --frozen-lockfile"),
        (&[PACKAGE, ("yarn.lock", ""), (".yarnrc.yml", "")], "yarn test", "yarn install --immutable"),
        (&[PACKAGE, ("bun.lock", "")], "bun run test", "bun install --frozen-lockfile"),
        (&[("package.json", "\u{feff}{\"scripts\":{\"test\":\"node --test\"}}\r\n")], "npm test", ""),
        (&[("go.mod", "")], "go test ./...", ""),
        (&[("pom.xml", ""), ("mvnw", "")], "./mvnw -q -B test", ""),
        (&[("build.gradle.kts", "")], "gradle test", ""),
        (&[("Makefile", "test := 1\r\n.PHONY: check\r\nlint check: all\r\n\ttest: x")], "make check", ""),
        (&[("justfile", "build test:\n@test *args='':\n  true")], "just test", ""),
    ];
    for (files, command, setup) in cases {
        let home = project(files);
        assert_has(home.ok("init ralph"), &format!("The tests run with `{command}`"));
        let explained = home.json("check ralph.toml");
        assert_eq!(explained["loop_until"]["all"][1]["shell"], command);
        assert_eq!(explained["worktree"]["setup"].as_str().unwrap_or_default(), setup);
        assert_eq!(explained["warnings"], serde_json::json!([]));
    }
}

#[test]
fn in_the_checkout_itself_the_tests_use_the_environment_that_is_there() {
    let home = project(&[A_TEST, (".venv/bin/python", ""), PACKAGE]);
    assert_has(home.ok("init nightly-fix"), "Also found npm (package.json); for that, write `npm test`");
    assert_eq!(home.read("nightly-fix.toml").matches("\".venv/bin/python -m pytest -q\"").count(), 2);
}

#[test]
fn where_nothing_is_found_it_asks_and_does_not_guess() {
    let no_tests = r#"{"scripts":{"test":"echo \"Error: no test specified\" && exit 1"}}"#;
    let home = project(&[("package.json", no_tests), ("Makefile", "all:"), ("main.py", "")]);
    assert_has(home.ok("init fix-tests"), "Which one runs the tests?");
    let refused = home.ctl("check fix-tests.toml");
    assert_eq!(refused.code, 2);
    assert_has(refused.err, "`until` has no test command yet");

    let odd = "./t \"a\\b\" 'c'";
    assert!(
        home.command("loopctl", ["init", "spec", "--test", odd, "--setup", "make"]).output().unwrap().status.success()
    );
    let explained = home.json("check spec.toml");
    assert_eq!([&explained["loop_until"]["all"][1]["shell"], &explained["worktree"]["setup"]], [odd, "make"]);
}

#[test]
fn check_doubts_a_command_that_the_project_does_not_have() {
    for command in ["cargo test -q", "npm run tset"] {
        let home = project(&[PACKAGE, ("job.toml", &format!("prompt = 'p'\nuntil = '{command}'"))]);
        assert_has(home.ok("check job.toml"), "this project's tests run with `npm test`");
    }
}

#[test]
fn it_says_what_the_checkout_lacks_and_counts_on_no_lock_file_that_a_worktree_would_lack() {
    let home = Home::new();
    Repository::with(&home, &[PACKAGE]);
    home.write("repo/package-lock.json", "");
    assert_has(home.ok("init ralph repo/a.toml"), "set up with `npm install --no-package-lock`");
    assert_has(home.ok("init fix-tests repo/b.toml"), "First run `npm install");
    home.write("repo/node_modules/jest", "");
    assert!(!home.ok("init fix-tests repo/c.toml").contains("First run"));
}
