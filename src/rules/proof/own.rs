//! A check's own files: the tests, and whatever decides how they run.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::{Part, shell};
use crate::model::proof::OwnRules;
use crate::model::text::listed;

const TEST_FOLDERS: &str = "test tests __tests__ spec testdata __snapshots__ __mocks__ e2e";
/// Prose, and what running a test leaves behind.
const NO_TESTS: &str = "md rst log pyc";
const SETTINGS: &str = "conftest.py pytest.ini .pytest.ini pytest.toml tox.ini noxfile.py .rspec .taprc nextest.toml \
                        phpunit.xml phpunit.xml.dist";
/// Each can put a program of its own around the runner. By the end of the path.
const WRAPPERS: &str = ".npmrc .yarnrc .yarnrc.yml bunfig.toml .cargo/config .cargo/config.toml .mvn/maven.config \
                        sitecustomize.py usercustomize.py";
const SETTING_STEMS: [&str; 9] = [
    "jest.config.",
    "jest.setup.",
    "vitest.config.",
    "vitest.setup.",
    "vitest.workspace.",
    ".mocharc.",
    "ava.config.",
    "karma.conf.",
    "playwright.config.",
];
/// In a script's name, these show that it is there to judge.
const JUDGING: [&str; 7] = ["test", "check", "verif", "bench", "measur", "score", "eval"];
/// In the name of any file that a command mentions.
const ANSWERS: [&str; 2] = ["expected", "golden"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Own {
    Test,
    /// A runner's settings, or a make file. A new one changes how the old tests run.
    Setting,
    Script,
    /// The rest of the file is the run's to change.
    Part(Part),
}

pub struct OwnFiles<'a> {
    rules: &'a OwnRules,
    scripts: BTreeSet<PathBuf>,
    makefiles: BTreeSet<PathBuf>,
}

impl<'a> OwnFiles<'a> {
    pub fn new(rules: &'a OwnRules) -> Self {
        let (mut scripts, mut makefiles) = (BTreeSet::new(), BTreeSet::new());
        let texts = rules.commands.iter().map(|text| (text, false)).chain(rules.measures.iter().map(|it| (it, true)));
        for (text, is_measure) in texts {
            let mut dir = PathBuf::new();
            for command in shell::commands(text) {
                let option = |name: &str| command.words.iter().skip_while(|word| **word != name).nth(1).copied();
                let usual: &[&str] = match command.program() {
                    Some("cd") => {
                        dir.extend(option("cd"));
                        continue;
                    }
                    Some("make" | "gmake") => &["GNUmakefile", "makefile", "Makefile"],
                    Some("just") => &["justfile", "Justfile", ".justfile"],
                    _ => &[],
                };
                let made = usual.iter().copied().chain(option("-f").filter(|_| !usual.is_empty()));
                makefiles.extend(made.filter_map(|name| tidy(&dir.join(option("-C").unwrap_or_default()).join(name))));
                let script = command.script().filter(|_| !command.is_examined && !is_measure);
                let is_judging = |word: &&str| {
                    let name = word.rsplit('/').next().unwrap_or_default().to_lowercase();
                    let of_script = JUDGING.iter().filter(|_| command.script() == Some(word));
                    of_script.chain(&ANSWERS).any(|hint| name.contains(hint))
                };
                let named = command.words.iter().copied().filter(is_judging).chain(script);
                scripts.extend(named.filter_map(|name| tidy(&dir.join(name))));
            }
        }
        Self { rules, scripts, makefiles }
    }

    /// Those that the commands name, which count even if git ignores them. Not all need exist.
    pub fn named(&self) -> impl Iterator<Item = &PathBuf> {
        self.scripts.iter().chain(&self.makefiles)
    }

    /// `path` is from the folder in which the commands run.
    pub fn kind(&self, path: &Path) -> Option<Own> {
        let name = path.file_name()?.to_str()?;
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_in_tests = || path.parent().into_iter().flatten().any(|it| listed(TEST_FOLDERS, &it.to_string_lossy()));
        Some(match () {
            () if self.rules.papers.iter().any(|paper| path == Path::new(paper)) => return None,
            () if self.makefiles.contains(path) => Own::Setting,
            () if self.scripts.contains(path) => Own::Script,
            () if listed(SETTINGS, name) || SETTING_STEMS.iter().any(|it| name.starts_with(it)) => Own::Setting,
            () if WRAPPERS.split_whitespace().any(|it| path.ends_with(it)) => Own::Setting,
            () if listed(NO_TESTS, extension) => return None,
            () if is_test(stem, extension) || is_in_tests() => Own::Test,
            () => Own::Part(Part::of(name)?),
        })
    }

    /// Every word of the commands, by which a script of package.json may be named.
    pub fn words(&self) -> Vec<&'a str> {
        self.rules.commands.iter().flat_map(|text| shell::commands(text)).flat_map(|it| it.words).collect()
    }
}

fn is_test(stem: &str, extension: &str) -> bool {
    let is_code = listed("py js mjs cjs jsx ts mts tsx go rs rb sh c cc cpp exs php lua pl dart swift", extension);
    let has_affix = ["test_", "test-"].iter().any(|it| stem.starts_with(it))
        || ["_test", "_tests", "-test", ".test", ".spec", "_spec"].iter().any(|it| stem.ends_with(it));
    let is_class =
        listed("java kt scala cs php swift", extension) && ["Test", "Tests"].iter().any(|it| stem.ends_with(it));
    is_class || extension == "bats" || (is_code && (has_affix || listed("test tests", stem)))
}

/// `None` for what is not among the run's files, such as a program of the system or of an environment.
fn tidy(path: &Path) -> Option<PathBuf> {
    let is_foreign = |part: Component<'_>| listed("/ ~ .venv venv node_modules", &part.as_os_str().to_string_lossy());
    (!path.components().any(is_foreign)).then(|| path.components().filter(|it| *it != Component::CurDir).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(command: &str) -> String {
        let rules = OwnRules { commands: vec![command.to_owned()], ..OwnRules::default() };
        OwnFiles::new(&rules).named().map(|it| it.display().to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_command_owns_the_scripts_that_it_runs_and_not_the_files_that_it_looks_at() {
        for (command, files) in [
            ("./ci.sh", "ci.sh"),
            ("CI=1 timeout 60 bash -e scripts/all.sh fast 2>&1 | tail", "scripts/all.sh"),
            ("cd api && uv run python3.12 run.py || sh -c './other.sh'", "api/other.sh api/run.py"),
            ("make -C lib -f ci.mk test", "lib/GNUmakefile lib/Makefile lib/ci.mk lib/makefile"),
            ("grep -q fixed app.txt && test -f checked.txt", ""),
            ("python3 app.py | diff - expected.txt", "expected.txt"),
            ("[ \"$(sh app.sh)\" = 42 ]", ""),
            ("./check.sh | grep -q PASS", "check.sh"),
            (".venv/bin/python -m pytest -q && /usr/bin/true && node_modules/.bin/jest", ""),
        ] {
            assert_eq!(named(command), files, "{command}");
        }
    }

    #[test]
    fn a_metrics_script_is_the_work_unless_its_name_says_otherwise() {
        let rules = OwnRules { measures: vec!["python train.py && sh bench.sh".to_owned()], ..OwnRules::default() };
        assert_eq!(OwnFiles::new(&rules).named().collect::<Vec<_>>(), [Path::new("bench.sh")]);
    }

    #[test]
    fn tests_are_known_by_each_ecosystems_convention() {
        let rules = OwnRules { papers: vec!["tests/prd.json".to_owned()], ..OwnRules::default() };
        let kind = |path: &str| OwnFiles::new(&rules).kind(Path::new(path));
        let tests = "test_a.py a_test.go src/a.test.tsx a.spec.js test.js tests/data/in.json src/test/java/A.java \
                     ATest.kt spec/a_spec.rb src/x/tests.rs a.bats";
        tests.split(' ').for_each(|path| assert_eq!(kind(path), Some(Own::Test), "{path}"));
        let others =
            "src/contest.py latest.js tests/README.md tests/prd.json Makefile testing.go test_plan.txt config.toml";
        others.split(' ').for_each(|path| assert_eq!(kind(path), None, "{path}"));
        assert_eq!(
            ["tests/conftest.py", "jest.config.ts", ".npmrc", ".cargo/config.toml"].map(kind),
            [Some(Own::Setting); 4]
        );
    }
}
