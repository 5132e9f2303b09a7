//! Ways in which a check in a worktree would test its owner's checkout, and not the agent's code.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::agent::Env;
use crate::model::fault::Diagnostic;
use crate::model::proof::OwnRules;
use crate::model::text::listed;
use crate::model::worktree::{Worktree, WorktreeRules};
use crate::rules::proof::{OwnFiles, shell};
use crate::system::load::prose;
use crate::system::os::helper::Helper;
use crate::system::os::keeper::Launch;

/// Those of a run's environment that matter here.
pub const VARIABLES: [&str; 3] = ["PATH", "PYTHONPATH", "CARGO_TARGET_DIR"];
/// Prints the file from which each name would be imported. It imports none.
const PROBE: &str = "import importlib.util, sys
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    if spec and spec.origin: print(name, spec.origin)";
/// These keep an environment for each checkout.
const MANAGERS: &str = "uv poetry pipenv pdm hatch tox nox";
const NO_PACKAGES: &str = "setup conftest test tests noxfile docs examples";

pub enum Leak {
    /// No work in a worktree could be tested.
    Sure(Diagnostic),
    Likely(Diagnostic),
}

struct Scene<'a> {
    /// The top of the owner's checkout.
    checkout: PathBuf,
    /// Where the commands run, or for `check` the same place in the checkout.
    dir: PathBuf,
    /// The commands, then the scripts that they name.
    texts: Vec<String>,
    env: &'a Env,
}

/// Once `setup` has run.
pub fn in_worktree(tree: &Worktree, rules: &OwnRules, env: &Env) -> Vec<Leak> {
    let scene = Scene::new(&tree.repository, &tree.dir(), rules, env);
    let is_owners = |path: &Path| path.starts_with(&scene.checkout) && !path.starts_with(real(&tree.folder));
    let linked = scene.linked_package(&is_owners).or_else(|| scene.linked_folder(&is_owners));
    scene.python(&|_| true, &is_owners).into_iter().chain(linked).chain(scene.shared_build()).collect()
}

/// Before there is a worktree.
pub fn foreseen(dir: &Path, worktree: &WorktreeRules, rules: &OwnRules, env: &Env) -> Vec<Diagnostic> {
    let checkout = dir.ancestors().find(|it| it.join(".git").exists()).unwrap_or(dir);
    let scene = Scene::new(checkout, dir, rules, env);
    let setup = worktree.setup.as_deref().unwrap_or_default();
    let links = shell::commands(setup).into_iter().filter(|it| it.program() == Some("ln")).flat_map(|it| it.words);
    let linked: Vec<_> = links.filter_map(|word| Path::new(word).file_name()?.to_str()).collect();
    let is_shared = |python: &Path| {
        python.is_absolute()
            || worktree.copy.iter().map(String::as_str).chain(linked.iter().copied()).any(|it| python.starts_with(it))
    };
    let shared =
        linked.iter().find(|name| listed("node_modules target build dist", name)).map(|name| shared_folder(name));
    let leaks = scene.python(&is_shared, &|path| path.starts_with(&scene.checkout)).into_iter().chain(shared);
    leaks.chain(scene.shared_build()).map(|(Leak::Sure(it) | Leak::Likely(it))| it).collect()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn shared_folder(name: &str) -> Leak {
    let cause = format!("{name} is shared with your checkout, so the tests may use what was built or linked there");
    Leak::Likely(Diagnostic::new(cause, "have `setup` make one for the worktree"))
}

impl<'a> Scene<'a> {
    fn new(checkout: &Path, dir: &Path, rules: &OwnRules, env: &'a Env) -> Self {
        let own = OwnFiles::new(rules);
        let scripts = own.named().filter_map(|name| prose(&dir.join(name)).ok());
        let texts = rules.commands.iter().chain(&rules.measures).cloned().chain(scripts).collect();
        Self { checkout: real(checkout), dir: dir.to_owned(), texts, env }
    }

    fn commands(&self) -> impl Iterator<Item = shell::Command<'_>> {
        self.texts.iter().flat_map(|text| shell::commands(text))
    }

    /// As a command sets it, else as the run has it.
    fn variable(&self, name: &str) -> Option<String> {
        let set = self.commands().flat_map(|it| it.words).find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        set.map(|value| value.trim_matches(['"', '\'']).to_owned()).or_else(|| self.env.get(name).cloned())
    }

    /// A project that is installed in editable mode is imported from where it was installed.
    fn python(&self, is_used: &dyn Fn(&Path) -> bool, is_owners: &dyn Fn(&Path) -> bool) -> Option<Leak> {
        let command = self.commands().find(|it| matches!(it.program(), Some("python" | "pytest" | "py.test")))?;
        if command.words.iter().any(|word| listed(MANAGERS, word)) {
            return None;
        }
        let (program, is_pytest) = (Path::new(command.proper()[0]), command.program() != Some("python"));
        let activated = self.commands().find_map(|it| Some(PathBuf::from(it.script()?.strip_suffix("/activate")?)));
        let program = match activated {
            _ if program.components().count() > 1 => {
                program.components().skip_while(|it| it.as_os_str() == ".").collect()
            }
            Some(bin) => bin.strip_prefix(".").unwrap_or(&bin).join(program),
            None => which::which_in(program, self.env.get("PATH"), "/").ok()?,
        };
        let python = if is_pytest { program.with_file_name("python3") } else { program };
        let names = self.packages(!is_pytest && command.script().is_none_or(|script| !script.contains('/')));
        if names.is_empty() || !is_used(&python) {
            return None;
        }
        let args: Vec<_> = ["-B", "-c", PROBE].into_iter().chain(names.iter().map(String::as_str)).collect();
        let env = vec![("PYTHONPATH".to_owned(), self.variable("PYTHONPATH"))];
        let probe = Launch { dir: "/".into(), env, ..Launch::of(&self.dir.join(&python), &args) };
        let said = Helper::new(probe, Duration::from_secs(30)).run_blocking().ok()?.stdout;
        let said = String::from_utf8_lossy(&said);
        let mut origins = said.lines().filter_map(|line| line.split_once(' '));
        let (name, origin) = origins.find(|(_, origin)| is_owners(&real(Path::new(origin))))?;
        Some(Leak::Sure(Diagnostic::new(
            format!(
                "in a worktree the tests would import {name} from {origin}, which is your checkout and not the agent's code"
            ),
            "give the worktree an environment of its own, with worktree = { setup = \"python3 -m venv .venv && \
             .venv/bin/pip install -e . pytest\" } and .venv/bin/python in `until`; or put PYTHONPATH=src before the command",
        )))
    }

    /// The project's own, but for those that Python finds in the folder before it looks at what is installed.
    fn packages(&self, looks_here: bool) -> Vec<String> {
        let has = |name: &str| self.dir.join(name).exists();
        let settings = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"].map(|it| prose(&self.dir.join(it)));
        let path = self.variable("PYTHONPATH").unwrap_or_default();
        let is_on_path = |folder: &str| {
            let is_it = |entry: &str| {
                entry.trim_start_matches("$PWD/").trim_start_matches("./").trim_end_matches('/') == folder
            };
            let is_root = folder == "."
                && (looks_here || has("conftest.py") || has("tests/__init__.py") || path.contains("$PWD"));
            is_root || path.split(':').any(is_it) || settings.iter().flatten().any(|text| text.contains("pythonpath"))
        };
        let found = [".", "src", "lib", "python"].into_iter().filter(|it| !is_on_path(it));
        let found = found.flat_map(|folder| entries(&self.dir.join(folder)));
        let found = found.filter(|it| it.join("__init__.py").exists() || it.extension().is_some_and(|it| it == "py"));
        let is_name =
            |name: &String| !listed(NO_PACKAGES, name) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        found.filter_map(|it| Some(it.file_stem()?.to_str()?.to_owned())).filter(is_name).take(200).collect()
    }

    /// In a workspace, node_modules holds links to the project's own packages.
    fn linked_package(&self, is_owners: &dyn Fn(&Path) -> bool) -> Option<Leak> {
        let is_scope = |it: &PathBuf| it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
        let (scopes, packages): (Vec<_>, Vec<_>) = entries(&self.dir.join("node_modules")).partition(is_scope);
        let mut targets = packages.into_iter().chain(scopes.iter().flat_map(|it| entries(it))).map(|it| real(&it));
        let source = targets.find(|it| is_owners(it) && it.iter().all(|part| part != "node_modules"))?;
        let cause =
            format!("node_modules leads to {}, which is your checkout and not the agent's code", source.display());
        Some(Leak::Sure(Diagnostic::new(cause, "have `setup` install the packages, as \"npm ci\" does, and link none")))
    }

    fn linked_folder(&self, is_owners: &dyn Fn(&Path) -> bool) -> Option<Leak> {
        let is_shared = |name: &&str| self.dir.join(name).is_symlink() && is_owners(&real(&self.dir.join(name)));
        ["node_modules", "target", "build", "dist"].into_iter().find(is_shared).map(shared_folder)
    }

    /// Cargo tells a stale build by its time alone, so it takes one checkout's for another's.
    fn shared_build(&self) -> Option<Leak> {
        if let Some(folder) = self.variable("CARGO_TARGET_DIR").filter(|it| it.starts_with(['/', '~']))
            && self.dir.join("Cargo.toml").exists()
        {
            let cause = format!("every checkout builds in {folder}, so the tests that run may be another's");
            return Some(Leak::Likely(Diagnostic::new(
                cause,
                "set CARGO_TARGET_DIR = \"target\" in the routine's `env`",
            )));
        }
        let mut folders =
            self.commands().filter(|it| it.program() == Some("cd")).filter_map(|it| it.proper().get(1).copied());
        let folder = folders.find(|it| it.starts_with('/') && real(Path::new(it)).starts_with(&self.checkout))?;
        let cause = format!("the check goes to {folder}, which is your checkout and not the worktree");
        Some(Leak::Likely(Diagnostic::new(cause, "write a path from `dir`")))
    }
}
