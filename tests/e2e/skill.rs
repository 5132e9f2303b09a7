//! `install-skill`, and what the skill tells an agent to write and to run.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Home, Said, agent, assert_has, text};
use crate::repository::{COMMIT, Repository};

const COPY: &str = "../user/.claude/skills/loopd/SKILL.md";

fn with_agents(names: &[&str]) -> Home {
    let home = Home::new();
    names.iter().for_each(|name| home.link(name, &home.path("../bin/cat")));
    home
}

fn blocks(skill: &str, language: &str) -> Vec<String> {
    skill.split(&format!("```{language}\n")).skip(1).map(|it| it.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn it_goes_where_each_installed_agent_looks() {
    let home = with_agents(&[]);
    let said = home.ctl("install-skill");
    assert_eq!(said.code, 1);
    assert_has(said.err, "no agent is installed");
    let skill = home.ok("install-skill --print");
    assert!(skill.starts_with("---\nname: loopd\ndescription: ") && skill.lines().nth(2).unwrap().len() < 1024);
    assert_eq!(std::fs::read_dir(home.path("../user")).unwrap().count(), 0);

    home.write("../user/.claude/settings.json", "{}");
    assert_eq!(
        home.json("install-skill"),
        json!([{ "agent": "claude", "file": home.path(COPY), "action": "installed" }])
    );
    assert_eq!(home.read(COPY), skill);

    let home = with_agents(&["claude", "codex", "gemini", "opencode"]);
    let moved = [("CLAUDE_CONFIG_DIR", "a"), ("CODEX_HOME", "b"), ("GEMINI_CLI_HOME", "c"), ("XDG_CONFIG_HOME", "d")];
    // One folder that cannot be written spares the others.
    home.write("b/skills", "");
    let mut command = home.command("loopctl", ["install-skill"]);
    let said = Said::from(command.envs(moved.map(|(name, to)| (name, home.path(to)))).output().unwrap());
    assert_eq!(said.code, 1);
    assert_has(said.err, "b/skills/loopd/SKILL.md");
    for folder in ["a", "c/.gemini", "d/opencode"] {
        assert_eq!(home.read(&format!("{folder}/skills/loopd/SKILL.md")), skill);
    }
    assert_eq!(std::fs::read_dir(home.path("../user")).unwrap().count(), 0);
}

#[test]
fn an_older_copy_is_updated_and_an_edited_one_is_kept() {
    let home = with_agents(&["claude"]);
    let (skill, old) = (home.ok("install-skill --print"), "---\nname: loopd\n---\nAn older release.\n");
    let seal = "<!-- `loopctl install-skill` updates this file until you edit it. sha256:";
    let older = format!("{old}\n{seal}{} -->\n", hex::encode(Sha256::digest(old)));
    for (copy, action) in [
        (&skill, "unchanged"),
        (&older, "updated"),
        (&older.replace("An older", "My"), "kept"),
        (&format!("{skill}Use make.\n"), "kept"),
        (&old.to_owned(), "kept"),
    ] {
        home.write(COPY, copy);
        assert_eq!(home.json("install-skill")[0]["action"], action);
        assert_eq!(&home.read(COPY), if action == "kept" { copy } else { &skill });
    }
    assert_has(home.ok("install-skill"), "has been edited");
}

#[test]
fn a_runs_own_agent_can_neither_install_it_nor_act_on_it() {
    let mut home = with_agents(&["claude"]);
    home.start();
    let script =
        "sed -i s/1k/9M/ job.toml; for args in install-skill 'add job.toml' 'add .'; do loopctl $args 2>&1; done; true";
    home.add("job", &agent(script, "budget.tokens_per_run = '1k'"));
    assert_eq!(text(&home.json("start job --wait")["reply"]).matches("inside a run").count(), 3);
    assert!(!home.path(COPY).exists());
    assert_eq!(home.json("start job --wait")["revision"], 1);
}

#[test]
fn each_routine_in_it_is_valid_and_has_a_budget() {
    let home = with_agents(&["claude"]);
    [".git/HEAD", "todo.md"].iter().for_each(|name| home.write(&format!("../user/code/app/{name}"), "- [ ] a task"));
    let routines = blocks(&home.ok("install-skill --print"), "toml");
    assert_eq!(routines.len(), 4);
    for routine in routines {
        assert_has(&routine, "[budget]");
        home.write("job.toml", &routine);
        assert_eq!(home.json("check job.toml")["warnings"], json!([]), "{routine}");
    }
}

#[test]
fn each_command_in_it_works_in_its_order_on_its_first_routine() {
    let mut home = Home::new();
    let skill = home.ok("install-skill --print");
    Repository::with(&home, &[]);
    home.write("../bin/cargo", "#!/bin/sh\ntest -e fixed");
    std::fs::set_permissions(home.path("../bin/cargo"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let routine = blocks(&skill, "toml")[0].replace("~/code/app", "repo");
    home.write("overnight.toml", agent(&format!("touch fixed; {COMMIT}; echo done"), &routine));
    home.start();

    let fenced = blocks(&skill, "sh").concat();
    let fenced = fenced.lines().map(|line| line.split('#').next().unwrap().trim()).filter(|line| !line.is_empty());
    let in_prose = skill.split('`').filter(|span| span.starts_with("loopctl "));
    let mut run = Value::Null;
    for command in fenced.chain(in_prose) {
        let args = command.strip_prefix("loopctl ").expect(command);
        home.ok(&if args.starts_with("install-") { format!("{args} --print") } else { args.to_owned() });
        if args.starts_with("add ") {
            run = home.await_run("overnight", "ended");
        }
    }
    assert_eq!(run["outcome"], "verified", "{run}");
    assert!(home.path("repo/fixed").exists());
}
