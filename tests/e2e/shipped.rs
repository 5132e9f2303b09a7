use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Home, Said, agent, assert_has, text};
use crate::repository::Repository;

pub fn shipped(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

fn assert_valid(home: &Home, file: &Path) {
    let said = Said::from(home.command("loopctl", ["check", "--json"]).arg(file).output().unwrap());
    assert_eq!(said.code, 0, "{}", said.err);
    // This PATH has no bubblewrap.
    let warnings = said.out.parse::<Value>().unwrap()["warnings"].clone();
    assert!(warnings.as_array().unwrap().iter().all(|it| text(it).contains("bwrap")), "{}: {warnings}", file.display());
    for (file, which) in [(file, "routine"), (&home.path("../home/config.toml"), "config")] {
        let table: toml::Table = std::fs::read_to_string(file).unwrap_or_default().parse().unwrap();
        assert_fits(&serde_json::json!(table), &home.json(&format!("schema {which}")));
    }
}

#[track_caller]
pub fn assert_fits(value: &Value, schema: &Value) {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:schema", schema.clone()).unwrap();
    let index = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas.validate(value, index).unwrap_or_else(|error| panic!("{error:#}\n{value}"));
}

#[test]
fn the_generated_files_are_as_the_binary_makes_them() {
    for which in ["routine", "config", "openapi"] {
        let committed = std::fs::read_to_string(shipped(&format!("schema/{which}.json"))).unwrap();
        assert!(
            committed == Home::new().ok(&format!("schema {which}")),
            "run `loopctl schema {which} > schema/{which}.json`"
        );
    }
}

#[test]
fn completions_and_man_pages_need_no_home() {
    let home = Home::new();
    let made = |args: [&str; 2]| Said::from(home.command("loopctl", args).env_clear().output().unwrap()).out;
    ["bash", "zsh", "fish"].iter().for_each(|shell| assert_has(made(["completions", shell]), "notify-test"));
    ["--dry-run", "nightly-fix"].iter().for_each(|word| assert_has(made(["completions", "bash"]), word));
    assert_has(made(["completions", "fish"]), "'routine config openapi'");
    made(["man", "man1"]);
    assert_has(home.read("man1/loopctl-inbox-read.1"), "loopctl inbox read 3 4");
    assert_has(home.read("man1/loopd.1"), "listen");
}

fn with_stand_in_for_claude() -> Home {
    let home = Home::new();
    ["claude", "gh"].iter().for_each(|name| home.link(name, &home.path("../bin/cat")));
    home
}

#[test]
fn every_example_is_valid() {
    let (home, mut count) = (with_stand_in_for_claude(), 0);
    home.write(".git/HEAD", "");
    home.write("todo.md", "- [ ] a task");
    ["tests/one", "bench.sh", "check.sh"].iter().for_each(|name| home.write(name, ""));
    for folder in ["routines/examples", "routines/quickstart"] {
        let files: Vec<_> = std::fs::read_dir(shipped(folder))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap())
            .collect();
        files.iter().for_each(|name| home.write(name, std::fs::read(shipped(folder).join(name)).unwrap()));
        count += files
            .iter()
            .filter(|name| name.ends_with(".toml"))
            .map(|name| assert_valid(&home, &home.path(name)))
            .count();
    }
    assert!(count >= 13);
}

#[test]
fn the_small_program_gets_faster_and_a_wrong_or_memorised_one_is_caught() {
    let home = Home::new();
    let files = ["primes.sh", "bench.sh", "check.sh"]
        .map(|name| (name, std::fs::read_to_string(shipped("routines/faster").join(name)).unwrap()));
    Repository::with(&home, &files.each_ref().map(|(name, text)| (*name, &**text)));
    let script = r#"root() { sed -i "s/\$d -lt \$n/\$((d * d)) $1 \$n/" primes.sh; }
case $LOOPD_PASS in
1) root -lt;;
2) echo 'case $1 in 150) echo 35;; 49) echo 15;; esac' > primes.sh;;
3) sed -i '2i [ $1 = 150 ] && echo 35 && exit' primes.sh;;
4) root -le;;
esac; echo done"#;
    let example = std::fs::read_to_string(shipped("routines/examples/faster.toml"))
        .unwrap()
        .replace("max_passes = 20", "max_passes = 4");
    home.write("repo/faster.toml", agent(script, &example));
    assert_eq!(home.json("run repo/faster.toml")["outcome"], "verified");
    let tried = home.json("show 1")["experiments"].clone();
    assert_eq!(
        [1, 2, 3, 4].map(|at| &tried["table"][at]["result"]),
        ["guard_failed", "guard_failed", "guard_failed", "kept"]
    );
    assert!(tried["change_percent"].as_f64() < Some(-50.0));
}

#[test]
fn init_writes_each_example_and_overwrites_nothing() {
    let home = Home::new();
    home.write("Cargo.toml", "[package]");
    for example in std::fs::read_dir(shipped("routines/examples")).unwrap().map(|file| file.unwrap().path()) {
        let name = example.file_stem().unwrap().to_str().unwrap();
        assert_has(home.ok("init"), name);
        home.ok(&format!("init {name}"));
        assert_eq!(home.read(&format!("{name}.toml")), std::fs::read_to_string(&example).unwrap());
    }
    home.write("mine.toml", "mine");
    assert_eq!((home.ctl("init ralph mine.toml").code, &*home.read("mine.toml")), (2, "mine"));
    assert_has(home.ctl("init ralf").err, "did you mean `ralph`");
}

/// A block that starts with a comment such as `# nightly.toml` is a whole file.
#[test]
fn every_file_in_the_manual_is_valid() {
    let pages =
        std::fs::read_dir(shipped("docs")).unwrap().map(|page| page.unwrap().path()).chain([shipped("README.md")]);
    let pages = pages.filter(|page| page.extension().is_some_and(|end| end == "md"));
    let manual: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let blocks: Vec<_> =
        manual.split("```toml\n# ").skip(1).filter_map(|block| block.split("```").next()?.split_once('\n')).collect();
    assert!(blocks.len() >= 3);
    for (name, body) in blocks.into_iter().filter(|(_, body)| cfg!(feature = "temporal") || !body.contains("pool =")) {
        let home = with_stand_in_for_claude();
        home.write("../home/config.toml", "temporal.address = 'localhost'");
        home.link("codex", &home.path("../bin/cat"));
        home.write("../user/code/app/.git/HEAD", "");
        home.write("../user/code/app/todo.md", "- [ ] a task");
        home.write("../user/code/app/tests/one", "");
        home.write("../home/secrets.env", "");
        home.write("job.toml", "prompt = 'p'");
        home.write(if name == "config.toml" { "../home/config.toml" } else { "job.toml" }, body);
        assert_valid(&home, &home.path("job.toml"));
    }
}

#[test]
fn the_quickstarts_tasks_reach_the_inbox_with_no_agent() {
    let home = Home::started();
    ["heartbeat.toml", "HEARTBEAT.md"]
        .iter()
        .for_each(|name| home.write(name, std::fs::read(shipped("routines/quickstart").join(name)).unwrap()));
    home.write("request.txt", "water the plants");
    home.write("sites.txt", "a-site");
    home.write("../bin/curl", "#!/bin/sh\nexit 7");
    std::fs::set_permissions(home.path("../bin/curl"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert!(home.command("sh", ["-c", "echo $(date +%F) renew it > reminders.txt"]).status().unwrap().success());
    home.ok("add heartbeat.toml");
    home.await_run("heartbeat", "ok");
    let inbox = home.ok("inbox");
    ["water the plants", "a-site is down", "renew it"].iter().for_each(|part| assert_has(&inbox, part));
    assert_eq!(home.json("start heartbeat --wait --all-tasks")["skip"], "gate");
}

#[test]
fn the_quickstart_works_with_no_agent_and_calls_no_model() {
    let mut home = Home::new();
    home.start_with(|daemon| _ = daemon.arg("--routines").arg(shipped("routines/quickstart")));
    assert_has(text(&home.await_run("load", "ok")["reply"]), "MiB of memory free");
    assert_has(text(&home.await_run("disk", "ok")["reply"]), "% full");
    assert_eq!(home.await_run("heartbeat", "gate")["passes"], 0);
    assert_has(home.read("../daemon.log"), "ok: load ");
    assert_eq!(home.json("status")["daemon"]["problems"], serde_json::json!([]));
}

#[test]
fn a_workers_unit_has_the_same_guards_as_the_daemons() {
    let guards = |file: &str| {
        let unit = std::fs::read_to_string(shipped("systemd").join(file)).unwrap();
        let is_guard = |line: &&str| !["#", "Description=", "Exec"].iter().any(|start| line.starts_with(start));
        unit.lines().filter(is_guard).collect::<Vec<_>>().join("\n")
    };
    for scope in ["system", "user"] {
        assert_eq!(guards(&format!("{scope}/loopd-worker@.service")), guards(&format!("{scope}/loopd.service")));
    }
}
