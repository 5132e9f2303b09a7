//! How a project runs its tests, and what a new checkout of it needs first, as its own files tell.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::model::text::quoted;
use crate::system::git::Git;
use crate::system::load::prose;
use crate::system::os::helper::Helper;
use crate::system::os::keeper::Launch;

/// What `loopctl init` writes where it finds no test command, and `check` refuses.
pub const TO_FILL_IN: &str = "YOUR_TEST_COMMAND";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Tests {
    /// Such as "pytest with uv (uv.lock)".
    pub found: String,
    /// For the checkout as it is.
    pub command: String,
    /// For a worktree, which has only what is committed, after `setup`.
    pub in_worktree: String,
    pub setup: Option<String>,
    /// The checkout itself has not been set up yet.
    pub needs_setup: bool,
}

impl Tests {
    pub fn new(found: impl Into<String>, command: impl Into<String>, setup: Option<&str>) -> Self {
        let command = command.into();
        Self {
            found: found.into(),
            in_worktree: command.clone(),
            command,
            setup: setup.map(str::to_owned),
            needs_setup: false,
        }
    }
}

/// Every way that is found, the likeliest first.
pub fn tests_in(dir: &Path) -> Vec<Tests> {
    [cargo, python, node, go, maven, gradle, just, make].into_iter().filter_map(|find| find(Folder(dir))).collect()
}

/// Programs that can only fail without one of these files.
const MANIFESTS: [(&str, &[&str]); 4] =
    [("cargo", &["Cargo.toml"]), ("npm", &["package.json"]), ("go", &["go.mod", "go.work"]), ("mvn", &["pom.xml"])];

/// Where `command` is for another kind of project than the one in `dir`, or names a script that it lacks. Only a doubt,
/// as the work may be to write that.
pub fn doubt_on(command: &str, dir: &Path) -> Option<String> {
    let lacks_file = |(program, files): &&(&str, &[&'static str])| {
        command.starts_with(&format!("{program} test")) && dir.ancestors().all(|it| Folder(it).first(files).is_none())
    };
    let lacks_script =
        |script: &str| Folder(dir).has("package.json") && Folder(dir).package()["scripts"][script].is_null();
    let lacking = match command.split_whitespace().collect::<Vec<_>>()[..] {
        _ if let Some((_, files)) = MANIFESTS.iter().find(lacks_file) => format!("a {}", files[0]),
        ["npm", "run", script] if lacks_script(script) => format!("a script named {script} in package.json"),
        _ => return None,
    };
    let own = tests_in(dir).into_iter().next()?;
    Some(format!(
        "{} needs {lacking}, and there is none; this project's tests run with `{}`",
        quoted(command),
        own.command
    ))
}

#[derive(Clone, Copy)]
struct Folder<'a>(&'a Path);

impl Folder<'_> {
    fn has(self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn first(self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| self.has(name))
    }

    fn text(self, name: &str) -> String {
        prose(&self.0.join(name)).unwrap_or_default()
    }

    fn toml(self, name: &str) -> Value {
        toml::from_str(&self.text(name)).unwrap_or_default()
    }

    fn package(self) -> Value {
        self.text("package.json").parse().unwrap_or_default()
    }

    /// Whether a worktree will have it. Before there is a repository with any file in it, everything counts.
    fn is_tracked(self, name: &str) -> bool {
        let tracked = Git::reading(self.0, None).tracked();
        tracked.is_empty() || tracked.iter().any(|file| file == Path::new(name))
    }

    /// Whether a file at most `depth` folders down has such a name.
    fn holds(self, depth: usize, is_it: impl Fn(&str) -> bool) -> bool {
        let mut walk = ignore::WalkBuilder::new(self.0);
        walk.max_depth(Some(depth + 1))
            .filter_entry(|it| !matches!(it.file_name().to_str(), Some("node_modules" | "venv")));
        walk.build().flatten().any(|entry| is_it(&entry.file_name().to_string_lossy()))
    }
}

fn cargo(dir: Folder<'_>) -> Option<Tests> {
    let all =
        if dir.toml(dir.first(&["Cargo.toml"])?)["workspace"]["members"].is_array() { " --workspace" } else { "" };
    Some(Tests::new("Cargo (Cargo.toml)", format!("cargo test -q{all}"), None))
}

fn python(dir: Folder<'_>) -> Option<Tests> {
    let project = dir.toml("pyproject.toml");
    let is_test = |name: &str| {
        name.strip_suffix(".py")
            .is_some_and(|it| it.starts_with("test_") || it.ends_with("_test") || matches!(it, "tests" | "conftest"))
    };
    let names_pytest = ["pyproject.toml", "setup.cfg", "tox.ini"].iter().any(|file| dir.text(file).contains("pytest"));
    (names_pytest || dir.has("pytest.ini") || dir.holds(3, is_test)).then_some(())?;
    let with_pytest = |table: &Value| {
        let mut lists = table.as_object()?.iter().filter(|(_, list)| list.to_string().contains("pytest"));
        lists
            .next()
            .map(|(name, _)| name.clone())
            .filter(|name| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)))
    };
    let (extra, group) =
        (with_pytest(&project["project"]["optional-dependencies"]), with_pytest(&project["dependency-groups"]));
    if dir.has("uv.lock") || (project["tool"]["uv"].is_object() && !dir.has("poetry.lock")) {
        let option = match (group, extra) {
            (Some(group), _) if group == "dev" => String::new(),
            (Some(group), _) => format!(" --group {group}"),
            (None, Some(extra)) => format!(" --extra {extra}"),
            (None, None) => " --with pytest".to_owned(),
        };
        // It makes the environment itself, in whichever checkout it runs.
        return Some(Tests::new("pytest with uv", format!("uv run{option} python -m pytest -q"), Some("uv sync -q")));
    }
    if dir.has("poetry.lock") || project["tool"]["poetry"].is_object() {
        let extra = extra.map(|extra| format!(" --extras {extra}")).unwrap_or_default();
        return Some(Tests::new(
            "pytest with Poetry",
            "poetry run python -m pytest -q",
            Some(&format!("poetry install -q{extra}")),
        ));
    }
    Some(pip(dir, &project, extra, group))
}

const REQUIREMENTS: [&str; 9] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];

fn pip(dir: Folder<'_>, project: &Value, extra: Option<String>, group: Option<String>) -> Tests {
    let environment = dir.first(&[".venv/bin/python", "venv/bin/python"]);
    let is_package = project["project"].is_object() || project["build-system"].is_object() || dir.has("setup.py");
    let source = if dir.has("src") && environment.is_none() { "PYTHONPATH=src " } else { "" };
    let command = format!("{source}{} -m pytest -q", environment.unwrap_or("python3"));
    let files: Vec<_> = REQUIREMENTS.into_iter().filter(|file| dir.has(file)).collect();
    let needs_nothing = files.is_empty() && !dir.has("setup.py") && project["project"]["dependencies"][0].is_null();
    let needs_setup = environment.is_none() && !has_pytest();
    if needs_nothing && environment.is_none() && !needs_setup {
        return Tests::new("pytest", command, None);
    }
    // An environment of its own, as the checkout's would import the checkout's code, and not the agent's.
    let package = is_package.then(|| extra.map_or("-e .".to_owned(), |extra| format!("-e '.[{extra}]'")));
    let in_group = group.iter().filter_map(|group| project["dependency-groups"][group].as_array()).flatten();
    let in_group = in_group.filter_map(Value::as_str).filter(|it| !it.contains('\'') && !it.starts_with('-'));
    let wanted = package.into_iter().chain(files.iter().map(|file| format!("-r {file}")));
    let wanted: Vec<_> = wanted.chain(in_group.map(|it| format!("'{it}'"))).chain(["pytest".to_owned()]).collect();
    let setup = format!(
        "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install -q {}",
        wanted.join(" ")
    );
    let in_worktree = ".venv/bin/python -m pytest -q".to_owned();
    let command = if needs_setup { in_worktree.clone() } else { command };
    Tests { in_worktree, needs_setup, ..Tests::new("pytest with pip", command, Some(&setup)) }
}

fn has_pytest() -> bool {
    // From elsewhere, so that nothing of the project is imported.
    let python = Launch { dir: "/".into(), ..Launch::of(Path::new("python3"), &["-c", "import pytest"]) };
    Helper::new(python, Duration::from_secs(30)).run_blocking().is_ok_and(|it| it.has_succeeded())
}

fn node(dir: Folder<'_>) -> Option<Tests> {
    let package = dir.has("package.json").then(|| dir.package())?;
    let script = package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    let locks = ["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json"];
    let lock = dir.first(&locks);
    let named = package["packageManager"].as_str().or(lock).unwrap_or_default();
    let manager = ["pnpm", "yarn", "bun"].into_iter().find(|it| named.starts_with(it)).unwrap_or("npm");
    let run = match (manager, script) {
        ("bun", None) => "bun test".to_owned(),
        ("bun", Some(_)) => "bun run test".to_owned(),
        // These would wait for changes for ever.
        (_, Some(script)) if script.contains("react-scripts") || script.contains("craco") => {
            format!("CI=true {manager} test")
        }
        (_, Some(_)) => format!("{manager} test"),
        (_, None) => return None,
    };
    let setup = match (manager, lock.filter(|lock| dir.is_tracked(lock))) {
        ("npm", Some(_)) => "npm ci".to_owned(),
        ("npm", None) => "npm install --no-package-lock".to_owned(),
        ("yarn", Some(_)) if dir.has(".yarnrc.yml") => "yarn install --immutable".to_owned(),
        (_, Some(_)) => format!("{manager} install --frozen-lockfile"),
        (_, None) => format!("{manager} install"),
    };
    let has_needs = ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !package[key].is_null());
    let setup = (has_needs || dir.has("pnpm-workspace.yaml")).then_some(&*setup);
    let needs_setup = setup.is_some() && dir.first(&["node_modules", ".pnp.cjs"]).is_none();
    Some(Tests { needs_setup, ..Tests::new(format!("{manager} ({})", lock.unwrap_or("package.json")), run, setup) })
}

fn go(dir: Folder<'_>) -> Option<Tests> {
    dir.has("go.mod").then(|| Tests::new("Go (go.mod)", "go test ./...", None))
}

fn maven(dir: Folder<'_>) -> Option<Tests> {
    let program = if dir.has("mvnw") { "./mvnw" } else { "mvn" };
    dir.has("pom.xml").then(|| Tests::new("Maven (pom.xml)", format!("{program} -q -B test"), None))
}

fn gradle(dir: Folder<'_>) -> Option<Tests> {
    let file = dir.first(&["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"])?;
    let program = if dir.has("gradlew") { "./gradlew" } else { "gradle" };
    Some(Tests::new(format!("Gradle ({file})"), format!("{program} test"), None))
}

fn just(dir: Folder<'_>) -> Option<Tests> {
    target(dir, "just", &["justfile", "Justfile", ".justfile"])
}

fn make(dir: Folder<'_>) -> Option<Tests> {
    target(dir, "make", &["GNUmakefile", "makefile", "Makefile"])
}

fn target(dir: Folder<'_>, program: &str, files: &[&'static str]) -> Option<Tests> {
    let file = dir.first(files)?;
    let text = dir.text(file);
    let rules = text.lines().filter(|line| !line.starts_with([' ', '\t', '#'])).filter_map(|line| line.split_once(':'));
    let heads = rules.filter(|(_, rest)| !rest.starts_with('=')).map(|(head, _)| head.trim_start_matches('@'));
    // What follows a recipe's name is its parameters, and what follows a target's is more targets.
    let most = if program == "just" { 1 } else { usize::MAX };
    let names: Vec<_> =
        heads.flat_map(|head| head.split_whitespace().take_while(|it| !it.contains('=')).take(most)).collect();
    let name = ["test", "tests", "check"].into_iter().find(|name| names.contains(name))?;
    Some(Tests::new(format!("the `{name}` of {file}"), format!("{program} {name}"), None))
}
