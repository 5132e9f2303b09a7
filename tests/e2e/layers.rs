//! The shape of the source: six groups whose imports point down, and no circle between modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// From the top, each with what its code may not name.
const GROUPS: [(&str, &[&str]); 6] = [
    ("ui", &["system::store", "rusqlite", "daemon::engine", "daemon::ops"]),
    ("daemon", &["rusqlite", "process::Command"]),
    ("work", &["system::store", "rusqlite"]),
    ("system", &[]),
    (
        "rules",
        &["async ", "tokio", "std::fs", "std::net", "std::env", "std::process", "::now()", ".exists()", ".is_dir()"],
    ),
    ("model", &["tokio", "std::fs", "::now()"]),
];

/// Each file's path under `src/`, and its code without comments and tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path()).filter(|it| it.is_file());
    let read = |file: std::path::PathBuf| {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs")?.to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        (path.contains('/') && !path.starts_with("bin/") && !path.ends_with("tests") && !path.contains("/simulator/"))
            .then_some((path, code))
    };
    files.filter_map(read).collect()
}

/// A group, and a module in it.
type Module = (String, String);

/// The modules that a file names, from the crate's root or by climbing to its group.
fn imports(path: &str, code: &str) -> Vec<Module> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let names = |rest: &str| -> Vec<String> {
        let list =
            rest.strip_prefix('{').map_or(vec![rest], |list| list.split('}').next().unwrap().split(',').collect());
        list.iter().map(|name| name.trim_start().chars().take_while(|c| is_word(*c)).collect()).collect()
    };
    let after = |start: &str| {
        let is_whole = |at: &usize| !code[..*at].ends_with("::");
        code.match_indices(start)
            .map(|(at, _)| at)
            .filter(is_whole)
            .map(|at| &code[at + start.len()..])
            .collect::<Vec<_>>()
    };
    let from_root = after("crate::").into_iter().map(|rest| rest.split_once("::").unwrap());
    let climb = "super::".repeat(path.trim_end_matches("/mod").matches('/').count().max(1));
    let from_group = after(&climb).into_iter().map(|rest| (path.split('/').next().unwrap(), rest));
    from_root
        .chain(from_group)
        .flat_map(|(group, rest)| names(rest).into_iter().map(move |name| (group.to_owned(), name)))
        .collect()
}

fn graph() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in sources() {
        let mut parts = path.split('/').map(str::to_owned);
        let module = (parts.next().unwrap(), parts.next().unwrap());
        graph.entry(module.clone()).or_default().extend(imports(&path, &code).into_iter().filter(|it| *it != module));
    }
    graph
}

#[test]
fn imports_point_down() {
    let floor = |(group, _): &Module| GROUPS.iter().position(|(name, _)| name == group).expect(group);
    let graph = graph();
    assert!(
        graph[&("daemon".into(), "service".into())].contains(&("daemon".into(), "engine".into())),
        "imports are not found"
    );
    for (module, imports) in graph {
        imports.iter().for_each(|import| assert!(floor(import) >= floor(&module), "{module:?} imports {import:?}"));
    }
}

#[test]
fn no_modules_import_each_other() {
    // The shared words are one module, in many files.
    let mut left = graph();
    left.retain(|(group, _), _| group != "model");
    while let Some(leaf) =
        left.iter().find(|(_, imports)| imports.iter().all(|it| !left.contains_key(it))).map(|it| it.0.clone())
    {
        left.remove(&leaf);
    }
    let circle: BTreeMap<_, Vec<_>> = left
        .iter()
        .map(|(it, all)| (&it.1, all.iter().filter(|it| left.contains_key(it)).map(|it| &it.1).collect()))
        .collect();
    assert!(circle.is_empty(), "there is a circle among {circle:?}");
}

#[test]
fn each_group_keeps_to_its_job() {
    let sources = sources();
    let banned = |path: &str| GROUPS.iter().find(|(group, _)| path.starts_with(group)).expect(path).1;
    let found = sources
        .iter()
        .flat_map(|(path, code)| banned(path).iter().filter(|it| code.contains(**it)).map(move |it| (path, it)));
    assert_eq!(found.collect::<Vec<_>>(), []);
}

#[test]
fn one_file_writes_a_runs_state() {
    let sources = sources();
    let writers = sources.iter().filter(|(_, code)| code.contains("runs SET state")).map(|(path, _)| path);
    assert_eq!(writers.collect::<Vec<_>>(), ["system/store/state"]);
}
