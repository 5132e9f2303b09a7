//! The commands of the README and of the page that goes on from it, in order.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Home, Said, assert_has, text, until};
use crate::shipped::shipped;

/// The README's repository.
pub const APP: &str = "../user/code/app";
/// What an agent does for the README's task list.
pub const THE_TASK: &str = "echo '# Changes' > CHANGELOG.md && sed -i 's/\\[ \\]/[x]/' todo.md";

fn pages() -> String {
    ["README.md", "docs/first-night.md"].map(|page| std::fs::read_to_string(shipped(page)).unwrap()).concat()
}

fn commands() -> Vec<String> {
    let readme = pages();
    let lines = readme.split("```").skip(1).step_by(2).flat_map(|block| {
        let (language, body) = block.split_once('\n').unwrap();
        body.lines().filter(move |_| language == "sh")
    });
    lines.map(str::to_owned).collect()
}

fn shell(home: &Home, dir: &Path, script: &str) -> Command {
    let mut shell = home.command("sh", ["-ec", script]);
    shell.current_dir(dir);
    shell
}

/// Makes the folder a repository, and runs each command, with `after` called on it and its output. Cargo and systemd
/// are left out: the binaries are built already, and the daemon is started by hand.
pub fn follow(home: &mut Home, mut after: impl FnMut(&Home, &str, &str)) {
    home.write("../user/.gitconfig", "[user]\nname = n\nemail = n@example.com");
    assert!(
        shell(home, &home.path(APP), "git init -q; git add .; git commit -qm start").output().unwrap().status.success()
    );
    std::os::unix::fs::symlink(shipped("routines"), home.path("routines")).unwrap();
    let mut dir = home.path("");
    for line in commands() {
        if let Some(args) = line.strip_prefix("cargo run --profile quick -- ") {
            let mut quickstart = home.command("loopd", args.split(' '));
            quickstart.env("LOOPD_HOME", home.path(".loopd"));
            home.start_as(quickstart);
        } else if line.starts_with("systemctl ") {
            home.end(rustix::process::Signal::TERM);
            home.start();
        } else if !line.starts_with("cargo test") && !line.starts_with("cargo install ") {
            let command = line.replace("cargo run -q --profile quick --bin loopctl --", "loopctl");
            let script = format!("{command}\ntest $? = 0; pwd > \"$HOME/pwd\"");
            let said = Said::from(shell(home, &dir, &script).output().unwrap());
            assert_eq!(said.code, 0, "{line}\n{}{}", said.out, said.err);
            dir = PathBuf::from(home.read("../user/pwd").trim());
            after(home, &line, &said.out);
        }
    }
    for name in ["fix-tests", "ralph"] {
        assert_eq!(home.json(&format!("show {name}"))["outcome"], "verified", "{}", home.ok(&format!("logs {name}")));
    }
    assert_eq!(home.read(&format!("{APP}/CHANGELOG.md")), "# Changes\n");
    let status = home.json("status");
    let states: Vec<_> = status["routines"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect();
    assert_eq!((&status["brake"], states), (&json!(false), vec!["fix-tests", "ralph"]));
}

#[test]
fn its_commands_work_from_top_to_bottom() {
    let mut home = Home::new();
    let script = format!("case $LOOPD_ROUTINE in fix-tests) echo fixed > code;; ralph) {THE_TASK};; esac; echo Done.");
    let config =
        format!("default_agent = 'it'\n[agents.it]\nkind = 'command'\ncommand = ['sh', '-c', {}]", json!(script));
    home.write("../home/config.toml", config);
    home.write(&format!("{APP}/code"), "broken");
    home.write(&format!("{APP}/package.json"), r#"{"scripts":{"test":"grep fixed code"}}"#);
    home.write("../bin/npm", "#!/bin/sh\nexec grep fixed code");
    assert!(Command::new("chmod").arg("+x").arg(home.path("../bin/npm")).status().unwrap().success());
    follow(&mut home, |home, line, said| {
        if line.starts_with("loopctl show") {
            assert_has(said, "ralph");
        } else if line.starts_with("loopctl events") {
            until("the ticket", || home.ok("events").contains("tickets/readme.md"));
        } else if line.starts_with("loopctl init fix-tests") {
            let shown: toml::Table =
                pages().split("```toml").nth(1).unwrap().split("```").next().unwrap().parse().unwrap();
            let written: toml::Table = home.read(&format!("{APP}/fix-tests.toml")).parse().unwrap();
            shown.iter().for_each(|(key, value)| assert_eq!(&written[key], value));
        }
    });
}
