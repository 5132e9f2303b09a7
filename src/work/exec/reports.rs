//! A count of tests from JUnit reports, for runners that print none.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::model::proof::TestCount;
use crate::rules::proof::{Counter, shell};
use crate::system::load::glob;
use crate::system::os::files;

const OF_MAVEN: [&str; 2] = ["target/surefire-reports/TEST-*.xml", "*/target/surefire-reports/TEST-*.xml"];
const OF_GRADLE: [&str; 2] = ["build/test-results/*/TEST-*.xml", "*/build/test-results/*/TEST-*.xml"];
const MAX_REPORTS: usize = 10_000;
/// A file's time is coarser than the clock.
const SLACK: Duration = Duration::from_millis(20);

pub fn may_exist(command: &str) -> bool {
    [".xml", "mvn", "gradle"].iter().any(|sign| command.contains(sign))
}

/// From the reports that `command` names, or that its program writes, if they are from `since` or later.
pub fn count(dir: &Path, command: &str, since: SystemTime) -> Option<TestCount> {
    let mut patterns = Vec::new();
    for command in shell::commands(command) {
        patterns
            .extend(command.words.iter().filter(|word| word.ends_with(".xml")).filter_map(|it| it.rsplit('=').next()));
        match command.program() {
            Some("mvn" | "mvnw") => patterns.extend(OF_MAVEN),
            Some("gradle" | "gradlew") => patterns.extend(OF_GRADLE),
            _ => {}
        }
    }
    let found = patterns.into_iter().filter_map(|it| glob::search(dir, it, MAX_REPORTS, |_| false).ok());
    let names: std::collections::BTreeSet<_> = found.flat_map(|found| found.files).collect();
    let of_report = |name: &String| {
        let is_new =
            |file: &std::fs::File| file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at + SLACK >= since);
        let (mut report, mut counter) =
            (BufReader::new(files::open(&dir.join(name)).ok().filter(is_new)?), Counter::default());
        while let piece @ [_, ..] = report.fill_buf().ok()? {
            let length = piece.len();
            counter.stdout(piece);
            report.consume(length);
        }
        counter.listed_in_xml()
    };
    TestCount::total(names.iter().filter_map(of_report))
}
