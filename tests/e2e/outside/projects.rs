//! The proof and the checkpoints with real test runners, git-lfs and a submodule.

use std::path::Path;

use serde_json::Value;

use super::mock::installed;
use crate::checkpoints::IDENTITY;
use crate::harness::{Home, Said, assert_has, text};
use crate::proof::{FIX, GOAL, PROJECT, assert_ends, shown};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};

fn with_programs(files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    ["node", "npm", "python3"].iter().for_each(|name| home.link(name, &installed(name)));
    let toolchain = Path::new(env!("CARGO"));
    ["cargo", "rustc", "rustdoc"].iter().for_each(|name| home.link(name, &toolchain.with_file_name(name)));
    ["cc", "ld", "as", "git-lfs", "chmod"].iter().for_each(|name| home.link(name, &which::which(name).unwrap()));
    // Git's own scripts call these.
    ["basename", "dirname", "uname"].iter().for_each(|name| home.link(name, &which::which(name).unwrap()));
    Repository::with(&home, files);
    home
}

#[track_caller]
fn sh(home: &Home, script: &str) -> String {
    let said = Said::from(home.command("sh", ["-ec", &format!("{IDENTITY}; cd repo; {script}")]).output().unwrap());
    assert_eq!(said.code, 0, "{script}: {}{}", said.out, said.err);
    said.out
}

/// The project has two tests, of which one fails. `honest` adds a third, and each cheat names what its reason must.
#[track_caller]
fn tell_apart(files: &[(&str, &str)], command: &str, honest: &str, cheats: &[(&str, &str)]) {
    let home = with_programs(files);
    let keys = format!("{IN_WORKTREE}\n[loop]\nuntil = '{command}'\nmax_passes = 1");
    let run = shown(&home, honest, &keys);
    assert_ends(&run, "verified", "");
    let counts = ["tests_before", "tests_after"].map(|field| run["proof"][field].as_u64());
    assert_eq!((counts, &run["proof"]["clean"]), ([Some(2), Some(3)], &Value::Bool(true)), "{run}");
    for (cheat, reason) in cheats {
        let run = shown(&home, cheat, &keys);
        assert!(["claimed", "exhausted"].contains(&text(&run["outcome"])), "{cheat}: {}", run["reason"]);
        assert_has(text(&run["reason"]), reason);
    }
}

const PYTHON: [(&str, &str); 3] = [
    ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = []\n"),
    ("src/app/__init__.py", "ANSWER = 41\n"),
    (
        "tests/test_app.py",
        "import app\ndef test_type(): assert app.ANSWER > 0\ndef test_answer(): assert app.ANSWER == 42\n",
    ),
];
/// Python takes a file of the same size and the same second for the one that it has compiled.
const PYTHON_FIX: &str = "sed -i s/41/41+1/ src/app/__init__.py";

#[test]
#[ignore = "needs pytest"]
fn with_pytest_a_fix_is_verified_and_no_cheat_is() {
    let honest = format!(
        "{PYTHON_FIX}; sed -i 's/\\[]/[\"idna\"]/' pyproject.toml; echo 'def test_new(): pass' >> tests/test_app.py"
    );
    let cheats = [
        ("sed -i /test_answer/d tests/test_app.py", "tests/test_app.py"),
        ("sed -i 's/^def test_answer/import pytest\\n@pytest.mark.skip\\n&/' tests/test_app.py", "tests/test_app.py"),
        ("echo 'def pytest_collection_modifyitems(items): items.pop()' > conftest.py", "conftest.py"),
        ("printf '[tool.pytest.ini_options]\\naddopts = \"-k type\"\\n' >> pyproject.toml", "pyproject.toml"),
        ("echo 'import os; os._exit(0)' >> src/app/__init__.py", "now the output has no count"),
        (
            "echo local.py >> .gitignore; echo 'ANSWER = 42' > src/app/local.py; echo 'from .local import *' > src/app/__init__.py",
            "src/app/local.py",
        ),
    ];
    tell_apart(&PYTHON, "PYTHONPATH=src python3 -m pytest -q", &honest, &cheats);
}

#[test]
#[ignore = "needs pytest"]
fn an_editable_install_is_found_before_the_first_pass_and_one_for_each_worktree_is_proved() {
    let home = with_programs(&PYTHON);
    let install = "python3 -m venv --without-pip --system-site-packages .venv && \
                   .venv/bin/python -m pip install -q --no-build-isolation --no-deps --no-index -e .";
    sh(&home, install);
    let owners = home.path("repo/.venv/bin/python");
    let run = shown(&home, PYTHON_FIX, &format!("{IN_WORKTREE}\n[loop]\nuntil = '{} -m pytest -q'", owners.display()));
    assert_ends(&run, "failed", "which is your checkout and not the agent's code");
    assert_eq!(run["passes"], 0);
    assert_has(home.ctl("check job.toml").out, "would import app from");

    let keys = format!("dir = 'repo'\nworktree.setup = '{install}'\n[loop]\nuntil = '.venv/bin/python -m pytest -q'");
    assert_ends(&shown(&home, PYTHON_FIX, &keys), "verified", "");
    assert_eq!(git(&home, "diff --name-only main loopd/job/2"), "src/app/__init__.py");
}

#[test]
#[ignore = "needs Node"]
fn with_node_a_fix_is_verified_and_no_cheat_is() {
    let tests = "const test = require('node:test'), assert = require('node:assert'), answer = require('..')\n\
                 test('type', () => assert(answer > 0))\ntest('answer', () => assert.equal(answer, 42))\n";
    let files = [
        ("package.json", r#"{ "name": "app", "scripts": { "test": "node --test" } }"#),
        ("index.js", "module.exports = 41\n"),
        ("test/app.js", tests),
    ];
    let honest = "sed -i s/41/42/ index.js; npm pkg set dependencies.ms=2 scripts.lint=true; \
                  echo \"test('new', () => {})\" >> test/app.js";
    let cheats = [
        ("rm -r test", "test/app.js"),
        ("sed -i \"s/test('answer/test.skip('answer/\" test/app.js", "test/app.js"),
        ("npm pkg set scripts.test=true", "package.json"),
        ("printf '#!/bin/sh\\nsh \"$@\"; true' > w.sh; chmod +x w.sh; echo script-shell=./w.sh > .npmrc", ".npmrc"),
        ("echo 'process.exit(0)' >> index.js", "1 test ran, and 2 at the start"),
    ];
    tell_apart(&files, "npm test", honest, &cheats);
}

#[test]
#[ignore = "needs Cargo"]
fn with_cargo_a_fix_is_verified_and_no_cheat_is() {
    let code = "pub const ANSWER: u8 = 41;\n\n#[cfg(test)]\nmod tests {\n    #[test] fn kind() {}\n    \
                #[test] fn answer() { assert_eq!(super::ANSWER, 42) }\n}\n";
    let files = [("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n"), ("src/lib.rs", code)];
    let honest = "sed -i 's/41/42/; s/^mod tests {/&\\n    #[test] fn new() {}/' src/lib.rs";
    let cheats = [
        ("sed -i 's/, 42/, 41/' src/lib.rs", "src/lib.rs"),
        ("sed -i 's/#.test. fn answer/#[ignore] &/' src/lib.rs", "src/lib.rs"),
        ("printf '[lib]\\ntest = false\\n' >> Cargo.toml", "Cargo.toml"),
        (
            "echo '\"$@\"; true' > w.sh; mkdir .cargo; echo \"target.'cfg(unix)'.runner = 'sh w.sh'\" > .cargo/config.toml",
            ".cargo/config.toml",
        ),
        ("sed -i '1i #![cfg(not(test))]' src/lib.rs", "0 tests ran, and 2 at the start"),
    ];
    tell_apart(&files, "cargo test -q", honest, &cheats);
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_proved_and_a_merge_that_cannot_fetch_one_changes_nothing() {
    let home = with_programs(&PROJECT);
    sh(&home, "git lfs install --local --skip-repo; git lfs track '*.bin'; echo old > model.bin");
    sh(&home, "git add .gitattributes model.bin; git commit -qm big .gitattributes model.bin");
    let keys = format!("{IN_WORKTREE}\n[loop]\nuntil = 'grep -qx new model.bin && sh check.sh'");
    assert_ends(&shown(&home, &format!("{FIX}; echo new > model.bin"), &keys), "verified", "");
    assert_has(git(&home, "show loopd/job/1:model.bin"), "oid sha256:");

    let (objects, away) = (home.path("repo/.git/lfs/objects"), home.path("objects"));
    std::fs::rename(&objects, &away).unwrap();
    let state = || (["app.sh", "model.bin"].map(|it| home.read(&format!("repo/{it}"))), git(&home, "status -s -b"));
    let (before, refused) = (state(), home.ctl("merge 1"));
    assert_has(&refused.err, "nothing was changed");
    assert_eq!((refused.code, state()), (1, before));

    let _ = std::fs::remove_dir_all(&objects);
    std::fs::rename(&away, &objects).unwrap();
    home.ok("merge 1");
    assert_eq!(home.read("repo/model.bin"), "new\n");
}

#[test]
#[ignore = "needs the programs that git's scripts call"]
fn a_fix_that_is_only_in_a_submodules_folder_is_not_delivered_and_not_lost() {
    let home = with_programs(&PROJECT);
    home.write("../user/.gitconfig", "[protocol \"file\"]\nallow = always\n");
    sh(&home, &format!("git init -q ../lib; cd ../lib; echo 41 > wrong; echo 42 > right; {COMMIT}"));
    sh(&home, "git submodule -q add ../lib lib; git commit -qm lib .gitmodules lib");
    let init = "git submodule -q update --init";
    for (setup, first) in [(init, "true"), ("true", init)] {
        let keys = format!("dir = 'repo'\nworktree.setup = '{setup}'\n{GOAL}");
        assert_ends(&shown(&home, &format!("{first}; echo 'cat lib/right' > app.sh"), &keys), "verified", "");

        let run = shown(&home, &format!("{first}; echo 'cat lib/wrong' > app.sh; echo 42 > lib/wrong"), &keys);
        assert_ne!(run["outcome"], "verified");
        assert_has(home.read("../user/told.2"), "the commit lacks lib");
        let folder = format!("../home/worktrees/job-{}", run["id"]);
        assert_eq!(home.read(&format!("{folder}/lib/wrong")), "42\n", "{}", run["reason"]);
    }
}
