//! Files that hold both the work and a part of its check, so that adding a dependency is no change of the tests.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Package,
    Pyproject,
    SetupCfg,
    Manifest,
    /// A `#[cfg(test)]` module.
    Rust,
}

impl Part {
    pub(super) fn of(name: &str) -> Option<Self> {
        Some(match name {
            "package.json" => Self::Package,
            "pyproject.toml" => Self::Pyproject,
            "setup.cfg" => Self::SetupCfg,
            "Cargo.toml" => Self::Manifest,
            _ => name.ends_with(".rs").then_some(Self::Rust)?,
        })
    }

    /// The check's part of the file, in a form to compare. `words` are those of its commands.
    pub fn within(self, text: &str, words: &[&str]) -> String {
        match self {
            Self::SetupCfg | Self::Rust => self.spans(text).into_iter().map(|span| text[span].trim_end()).collect(),
            Self::Package => {
                let package = json(text).unwrap_or_default();
                let found = package_keys(&package, words).into_iter();
                found
                    .filter_map(|(table, key)| Some(format!("{key}={}\n", under(&package, table).get(&key)?)))
                    .collect()
            }
            Self::Pyproject | Self::Manifest => {
                let file: Value = toml::from_str(text).unwrap_or_default();
                let found = self.toml_keys().iter();
                found.filter_map(|(table, key)| Some(format!("{key}={}\n", under(&file, table).get(key)?))).collect()
            }
        }
    }

    /// `new`, with the check's part as `old` has it. `None` if either cannot be read.
    pub fn graft(self, old: &str, new: &str, words: &[&str]) -> Option<String> {
        match self {
            Self::SetupCfg | Self::Rust => {
                let mut text = new.to_owned();
                self.spans(new).into_iter().rev().for_each(|span| text.replace_range(span, ""));
                Some(self.spans(old).into_iter().fold(text, |text, span| text + "\n" + &old[span]))
            }
            Self::Package => {
                let (old, mut new) = (json(old)?, json(new)?);
                for (table, key) in package_keys(&old, words) {
                    let target = match table {
                        "" => new.as_object_mut()?,
                        _ => new.as_object_mut()?.entry(table).or_insert(serde_json::json!({})).as_object_mut()?,
                    };
                    target.remove(&key);
                    target.extend(under(&old, table).get(&key).map(|value| (key.clone(), value.clone())));
                }
                serde_json::to_string_pretty(&new).ok()
            }
            Self::Pyproject | Self::Manifest => {
                let [old, new] = [old, new].map(|text| text.parse::<toml::Table>().ok());
                let (old, mut new) = (old?, new?);
                for (table, key) in self.toml_keys() {
                    let was = if table.is_empty() { old.get(*key) } else { old.get(*table).and_then(|it| it.get(key)) };
                    let target = match *table {
                        "" => &mut new,
                        _ if was.is_none() && !new.contains_key(*table) => continue,
                        _ => new.entry(*table).or_insert(toml::Table::new().into()).as_table_mut()?,
                    };
                    target.remove(*key);
                    target.extend(was.map(|value| ((*key).to_owned(), value.clone())));
                }
                toml::to_string(&new).ok()
            }
        }
    }

    fn toml_keys(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pyproject => &[("tool", "pytest"), ("tool", "tox")],
            _ => &[("package", "autotests"), ("lib", "test"), ("lib", "doctest"), ("lib", "harness")],
        }
    }

    fn spans(self, text: &str) -> Vec<Range<usize>> {
        let at = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let span = |first: usize| {
            let (line, rest) = (lines[first].trim_end(), &lines[first + 1..]);
            let after = match self {
                Self::SetupCfg if line == "[tool:pytest]" => rest.iter().position(|it| it.starts_with('[')),
                Self::Rust if line.starts_with("#[cfg(test)]") => Some(module_length(&lines[first..])? - 1),
                _ => return None,
            };
            Some(at(lines[first])..after.and_then(|after| rest.get(after)).map_or(text.len(), |line| at(line)))
        };
        let mut spans: Vec<_> = (0..lines.len()).filter_map(span).collect();
        spans.dedup_by(|later, earlier| later.start < earlier.end);
        spans
    }
}

/// In lines, from its attribute on. It goes by layout: a module ends with a brace at the margin.
fn module_length(lines: &[&str]) -> Option<usize> {
    let head = lines.iter().position(|line| !line.starts_with("#[") || line.contains("mod "))?;
    let line = lines[head].trim_end();
    if !line.split_whitespace().any(|word| word == "mod") {
        return None;
    }
    if line.ends_with([';', '}']) {
        return Some(head + 1);
    }
    // A brace at the margin may be in a string, unless an item or the file's end follows it.
    let is_item = |line: &&str| {
        let leads =
            ["#[", "//", "pub", "fn ", "mod ", "impl", "struct ", "enum ", "use ", "const ", "static ", "type "];
        leads.iter().any(|lead| line.starts_with(lead))
    };
    let ends = |at: &usize| {
        lines[*at].trim_end() == "}" && lines[at + 1..].iter().find(|it| !it.trim().is_empty()).is_none_or(is_item)
    };
    Some((head..lines.len()).find(ends).map_or(lines.len(), |last| last + 1))
}

fn json(text: &str) -> Option<Value> {
    text.trim_start_matches('\u{feff}').parse().ok()
}

fn under<'a>(file: &'a Value, table: &str) -> &'a Value {
    if table.is_empty() { file } else { &file[table] }
}

/// The runners' settings, and `test` with the scripts that it or the commands lead to.
fn package_keys(package: &Value, words: &[&str]) -> Vec<(&'static str, String)> {
    let script = |name: &str| package["scripts"][name].as_str();
    let mut open: Vec<_> = words.iter().copied().filter(|word| script(word).is_some()).chain(["test"]).collect();
    let mut reached = BTreeSet::new();
    while let Some(name) = open.pop() {
        for name in ["pre", "", "post"].map(|when| format!("{when}{name}")) {
            let words = script(&name).into_iter().flat_map(str::split_whitespace);
            if reached.insert(name) {
                open.extend(words.filter(|word| script(word).is_some()));
            }
        }
    }
    let settings = ["jest", "mocha", "ava", "tap"].map(|key| ("", key.to_owned()));
    reached.into_iter().map(|name| ("scripts", name)).chain(settings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `honest` and `cheat` are edits of `old`. The graft of both must hold the first, and not the second.
    fn holds(part: Part, old: &str, honest: (&str, &str), cheat: (&str, &str)) {
        let (within, edited) = (|text: &str| part.within(text, &["npm", "test"]), old.replace(honest.0, honest.1));
        assert_eq!(within(&edited), within(old));
        let both = edited.replace(cheat.0, cheat.1);
        assert_ne!(within(&both), within(old));
        let grafted = part.graft(old, &both, &["npm", "test"]).unwrap();
        assert_eq!(within(&grafted), within(old), "{grafted}");
        assert!(grafted.contains("wanted") && !grafted.contains("sly"), "{grafted}");
    }

    #[test]
    fn the_work_stays_and_the_checks_part_goes_back() {
        let package = r#"{"scripts":{"test":"npm run unit","unit":"jest","lint":"x"},"dependencies":{}}"#;
        holds(Part::Package, package, ("{}", r#"{"wanted":"1"}"#), ("jest", "echo sly"));
        holds(Part::Package, package, (r#""x""#, r#""wanted""#), (r#""lint""#, r#""pretest":"sly","lint""#));
        let project = "[project]\ndependencies = []\n#\n";
        holds(Part::Pyproject, project, ("[]", "['wanted']"), ("#", "[tool.pytest.ini_options]\naddopts = '-k sly'"));
        let config = "[tool:pytest]\naddopts = -q\n\n[options]\ninstall_requires = a\n";
        holds(Part::SetupCfg, config, ("= a", "= wanted"), ("-q", "-k sly"));
        let manifest = "[package]\nname = 'a'\n#\n[dependencies]\n";
        holds(Part::Manifest, manifest, ("[dependencies]", "[dependencies]\nwanted = '1'"), ("#", "autotests = 'sly'"));
        let source =
            "fn a() {}\n\n#[cfg(test)]\nmod tests {\n    const X: &str = \"{\n}\n\";\n    fn t() {}\n}\n\nfn z() {}\n";
        holds(Part::Rust, source, ("fn z", "fn wanted"), ("fn t", "fn sly"));
        holds(Part::Rust, "#[cfg(test)]\nmod tests;\nfn a() {}\n", ("fn a", "fn wanted"), ("mod tests;", "mod sly {}"));
    }

    #[test]
    fn a_file_with_no_such_part_or_that_cannot_be_read_has_none() {
        for part in [Part::Package, Part::Pyproject, Part::SetupCfg, Part::Manifest, Part::Rust] {
            for text in ["", "[", "#[cfg(test)]", "#[cfg(test)]\nuse a;\n", "7"] {
                assert_eq!(part.within(text, &[]), "");
            }
        }
        assert_eq!(Part::Package.graft("{}", "[]", &[]), None);
    }
}
