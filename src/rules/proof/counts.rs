//! How many tests ran, from what the usual runners print. Where none says, there is no count.

use crate::model::proof::TestCount;
use crate::model::text::printable;

/// No summary is longer.
const MAX_LINE: usize = 400;

#[derive(Default)]
pub struct Counter {
    /// What has come of the present line of each stream.
    lines: [Vec<u8>; 2],
    summed: Option<u64>,
    /// The rest are counted test by test, and stand only where no summary does.
    go: Go,
    tap: Listing,
    xml: Listing,
}

#[derive(Default)]
struct Listing {
    /// Something shows that the lines are of this format, and that it lists every test.
    is_sure: bool,
    tests: u64,
    skipped: u64,
}

impl Listing {
    fn count(&self) -> Option<u64> {
        self.is_sure.then(|| self.tests.saturating_sub(self.skipped))
    }
}

/// Without `-v` it lists only failures, but it does say when a package has run nothing.
#[derive(Default)]
struct Go {
    listing: Listing,
    has_empty_package: bool,
    has_other_package: bool,
}

impl Counter {
    pub fn stdout(&mut self, bytes: &[u8]) {
        self.feed(0, bytes);
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        self.feed(1, bytes);
    }

    fn feed(&mut self, stream: usize, bytes: &[u8]) {
        // An XML report may be one line, so each tag is taken as one.
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r' | b'>')) {
            let line = &mut self.lines[stream];
            line.extend(&piece[..piece.len().min(MAX_LINE.saturating_sub(line.len()))]);
            if piece.ends_with(b"\n") || piece.ends_with(b"\r") || (piece.ends_with(b">") && is_tag(line)) {
                self.end_line(stream);
            }
        }
    }

    pub fn finish(mut self) -> Option<TestCount> {
        (0..2).for_each(|stream| self.end_line(stream));
        let is_go_empty = self.go.has_empty_package && !self.go.has_other_package;
        let of_go = self.go.listing.count().or(is_go_empty.then_some(0));
        let summed = TestCount::total([self.summed, of_go].into_iter().flatten().map(TestCount));
        summed.or(self.tap.count().or(self.xml.count()).map(TestCount))
    }

    /// For a report, whose tests' own output may look like anything.
    pub fn listed_in_xml(mut self) -> Option<TestCount> {
        self.end_line(0);
        self.xml.count().map(TestCount)
    }

    fn end_line(&mut self, stream: usize) {
        // Most lines of a long output are passed over at once.
        let bytes = self.lines[stream].trim_ascii();
        let may_tell =
            bytes.iter().any(u8::is_ascii_digit) || bytes.first().is_some_and(|it| b"=-<?{noNT".contains(it));
        let line = may_tell.then(|| printable(String::from_utf8_lossy(&self.lines[stream]).trim_end()));
        self.lines[stream].clear();
        let Some(line) = line else { return };
        let words: Vec<_> = line.split([' ', '\t', ',', ';', '|']).filter(|word| !word.is_empty()).collect();
        if let Some(count) = summary(&words) {
            self.summed = Some(self.summed.unwrap_or(0).saturating_add(count));
        } else if let (Some(sum), ["OK" | "FAILED", details @ ..]) = (&mut self.summed, &words[..]) {
            // unittest's "Ran" includes these.
            let is_expected = |at: usize| at > 0 && details[at - 1].ends_with("expected");
            let idle = details.iter().enumerate().filter_map(|(at, word)| {
                match word.trim_matches(['(', ')']).split_once('=')? {
                    ("skipped", count) => count.parse().ok(),
                    ("failures", count) if is_expected(at) => count.parse().ok(),
                    _ => None,
                }
            });
            *sum = idle.fold(*sum, u64::saturating_sub);
        } else {
            self.list(&line, &words);
        }
    }

    fn list(&mut self, line: &str, words: &[&str]) {
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        match words {
            ["===", "RUN", ..] => self.go.listing.is_sure = true,
            ["---", "PASS:" | "FAIL:", ..] => self.go.listing.tests += 1,
            _ if line.starts_with("{\"Time\"") && line.contains("\"Test\":") => {
                self.go.listing.is_sure = true;
                self.go.listing.tests +=
                    u64::from(["\"Action\":\"pass\"", "\"Action\":\"fail\""].iter().any(|it| line.contains(it)));
            }
            [.., "[no", "test", "files]"] | [.., "[no", "tests", "to", "run]"] => self.go.has_empty_package = true,
            ["ok" | "FAIL", ..] if line.contains('\t') => self.go.has_other_package = true,
            ["ok", ..] | ["not", "ok", ..] if !line.starts_with(' ') => {
                let directive = line.rsplit_once('#').map(|(_, it)| it.trim().to_lowercase()).unwrap_or_default();
                self.tap.tests += u64::from(!directive.starts_with("skip") && !directive.starts_with("todo"));
            }
            ["TAP", "version", _] => self.tap.is_sure = true,
            [plan, ..] if plan.strip_prefix("1..").is_some_and(is_number) => self.tap.is_sure = true,
            [tag, ..] if tag.starts_with("<testsuite") => self.xml.is_sure = true,
            [tag, ..] if tag.starts_with("<testcase") => self.xml.tests += 1,
            [tag, ..] if tag.starts_with("<skipped") => self.xml.skipped += 1,
            _ => {}
        }
    }
}

fn is_tag(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"<") || memchr::memmem::find(line, b"</").is_some()
}

/// The tests that a runner's closing line reports as run.
fn summary(words: &[&str]) -> Option<u64> {
    let ran = |words: &[&str]| {
        let has_run = |pair: &&[&str]| matches!(pair[1], "passed" | "failed" | "xpassed");
        words.windows(2).filter(has_run).filter_map(|pair| pair[0].parse().ok()).fold(0, u64::saturating_add)
    };
    let is_number = |word: &str| word.parse::<u64>().is_ok();
    let is_time = |word: &str| word.strip_suffix('s').is_some_and(|it| it.parse::<f64>().is_ok());
    let bare: Vec<_> =
        words.iter().copied().filter(|word| !word.starts_with('=') && !word.starts_with("(0:")).collect();
    match bare[..] {
        // Cargo, and nextest.
        ["test", "result:", ..] => Some(ran(words)),
        ["Summary", ..] if words.contains(&"run:") => Some(ran(words)),
        // unittest.
        ["Ran", count, "test" | "tests", "in", _] => count.parse().ok(),
        // pytest.
        ["no", "tests", "ran", "in", _] => Some(0),
        [count, what, .., "in", time] if is_number(count) && is_time(time) => {
            let outcomes = "passed failed skipped deselected xfailed xpassed error errors warning warnings";
            crate::model::text::listed(outcomes, what).then(|| ran(words))
        }
        // Jest, and Vitest.
        ["Tests:", count, .., "total"] if is_number(count) => Some(ran(words)),
        ["Tests", count, _, .., all] if is_number(count) && all.starts_with('(') => Some(ran(words)),
        ["Tests", "no", "tests"] | ["No", "tests", "found", ..] | ["No", "test", "files", "found", ..] => Some(0),
        // Node's own runner, tape, and Mocha.
        ["ℹ" | "#", "pass" | "fail", count] | [count, "failing"] => count.parse().ok(),
        [count, "passing", time] if time.starts_with('(') => count.parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(output: &str) -> Option<u64> {
        let counts = [1, 7, usize::MAX].map(|size| {
            let mut counter = Counter::default();
            output.as_bytes().chunks(size).for_each(|bytes| counter.stdout(bytes));
            counter.finish()
        });
        assert_eq!(counts, [counts[0]; 3], "{output}");
        counts[0].map(|count| count.0)
    }

    #[test]
    fn each_runner_says_that_three_tests_ran() {
        for output in [
            "test result: FAILED. 1 passed; 1 failed; 4 ignored; 0 measured\n\ntest result: ok. 1 passed; 0 failed",
            "     Summary [   0.004s] 3 tests run: 2 passed, 1 failed, 5 skipped",
            "\x1b[31m==== \x1b[1m1 failed\x1b[0m, 2 passed, 4 skipped, 1 xfailed, 2 warnings in 0.12s ====\x1b[0m\r\n",
            "...\n3 passed in 61.20s (0:01:01)",
            "Ran 6 tests in 0.001s\n\nFAILED (failures=1, skipped=2, expected failures=1)",
            "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 2 passed, 4 total",
            " Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)",
            "✔ a (1ms)\nℹ tests 4\nℹ pass 2\nℹ fail 1\nℹ skipped 1",
            "TAP version 13\nok 1 a\n1..1\n# tests 3\n# pass  2\n# fail  1",
            "  2 passing (5ms)\n  1 failing",
            "1..5\nok 1 - a\nnot ok 2 - b\n    ok 1 inner\nok 3 # SKIP\nnot ok 4 # todo\nok 5 - a > b",
            "=== RUN   TestA\n--- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\n    --- PASS: TestB/x (0.00s)\n--- SKIP: C",
            &"{\"Time\":\"t\",\"Action\":\"pass\",\"Package\":\"p\",\"Test\":\"T\"}\n".repeat(3),
            "<?xml version=\"1.0\"?><testsuites><testsuite tests=\"4\"><testcase name=\"a\"/><testcase name=\"b\">\
             <failure>a &gt; b</failure></testcase><testcase name=\"c\"><skipped/></testcase><testcase name=\"d\"/>",
        ] {
            assert_eq!(count(output), Some(3), "{output}");
        }
    }

    #[test]
    fn none_is_a_count_and_silence_is_not() {
        for output in [
            "test result: ok. 0 passed; 0 failed; 3 ignored",
            "no tests ran in 0.01s",
            "=== 3 deselected in 0.01s ===",
            "Ran 0 tests in 0.000s\n\nOK",
            "No tests found, exiting with code 0",
            "Tests:       2 skipped, 2 total",
            "1..0 # nothing",
            "?   \tapp\t[no test files]\nok  \tapp/b\t0.002s [no tests to run]",
        ] {
            assert_eq!(count(output), Some(0), "{output}");
        }
        let go = "?   \tapp\t[no test files]\n--- FAIL: TestA (0.00s)\nFAIL\tapp/b\t0.002s";
        for output in ["", "ok\nok 2", "all 3 tests passed", "Built 3 files in 0.2s", "3 modules in 0.2s", go] {
            assert_eq!(count(output), None, "{output}");
        }
    }
}
