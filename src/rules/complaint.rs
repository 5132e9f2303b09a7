//! Which line of a failed command's output says why.
//!
//! The order in which two streams arrive shows nothing, as standard output is buffered and standard error is not. So each
//! is read by itself, from its end.

use std::collections::HashMap;

use crate::model::text::{listed, one_line, printable};

/// Of each stream, in bytes.
const LOOKED_AT: usize = 32 * 1024;
/// An error with more lines than this after it, noise aside, is one that the command got over.
const REACH: usize = 20;

/// These tell of an error wherever they stand.
const VERDICTS: &str = "failed fail fatal panicked cannot can't couldn't unable denied refused aborted";
const PHRASES: [&str; 7] =
    ["error:", "exception:", "no such ", "not found", "could not ", "timed out", "no space left"];
/// These may also name what is being worked on, as in "checking error pages".
const HINTS: &str = "error errors err failure failures exception invalid missing expected unexpected";
const ASIDES: &str = "note hint help";
const LOG_LEVELS: &str = "warn notice info debug";
/// What a wrapper adds after the error of the program that it ran.
const EPILOGUES: [&str; 4] =
    ["a complete log of this run", "command failed with exit code", "for more information", "bytes left out …]"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sense {
    /// A count of failed tests.
    Tally,
    Error,
    Plain,
    /// Progress, a warning, a trace.
    Noise,
}

/// A stream's lines, the last first.
struct Stream(Vec<(Sense, String)>);

pub fn complaint(stdout: &str, stderr: &str) -> Option<String> {
    let (out, err) = (Stream::read(stdout), Stream::read(stderr));
    let line = out
        .last(Sense::Tally, REACH)
        .or(err.last(Sense::Tally, REACH))
        .or(err.last(Sense::Error, REACH))
        .or(out.last(Sense::Error, 1))
        .or(err.last(Sense::Plain, REACH))
        .or(out.last(Sense::Error, REACH))
        .or(out.last(Sense::Plain, REACH))
        .or(err.0.iter().chain(&out.0).map(|(_, line)| &**line).next());
    line.map(|line| one_line(line, 200))
}

impl Stream {
    fn read(text: &str) -> Self {
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(LOOKED_AT))..];
        // A carriage return alone lets what follows take the line's place.
        let pieces = tail.lines().flat_map(|line| line.trim_end_matches('\r').split_inclusive('\r'));
        let mut lines = Vec::<(String, bool)>::new();
        for piece in pieces {
            let line = printable(piece.trim_end());
            match (line.trim_start().strip_prefix("fix: "), lines.last_mut()) {
                // As `loopctl` prints it, what to do about an error is part of that error.
                (Some(fix), Some((error, _))) => *error += &format!("; {fix}"),
                _ if line.trim().is_empty() => {}
                _ => lines.push((line, piece.ends_with('\r'))),
            }
        }
        let shape = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
        let mut shapes = HashMap::<_, usize>::new();
        lines.iter().for_each(|(line, _)| *shapes.entry(shape(line)).or_default() += 1);
        let judged = lines.into_iter().rev().map(|(line, is_overwritten)| {
            let is_counting = line.contains(|c: char| c.is_ascii_digit()) && shapes[&shape(&line)] > 1;
            (sense(&line, is_overwritten || is_counting), line)
        });
        Self(judged.collect())
    }

    /// Among the last `reach` lines that are not noise.
    fn last(&self, wanted: Sense, reach: usize) -> Option<&str> {
        let mut telling = self.0.iter().filter(|(sense, _)| *sense != Sense::Noise).take(reach);
        telling.find(|(sense, _)| *sense == wanted).map(|(_, line)| &**line)
    }
}

fn sense(line: &str, is_redrawn: bool) -> Sense {
    let lower = line.to_lowercase();
    let words = lower.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() || is_aside(&lower, &words) {
        return Sense::Noise;
    }
    let is_progress = is_redrawn || is_progress(&lower, &words);
    // "0 failed" and "fail 0" are good news.
    let is_denied = |at: usize| {
        at.checked_sub(1).is_some_and(|before| listed("0 no without", words[before])) || words[at + 1..] == ["0"]
    };
    let has = |list: &str| words.iter().enumerate().any(|(at, word)| listed(list, word) && !is_denied(at));
    if is_tally(&words) {
        return if is_progress { Sense::Noise } else { Sense::Tally };
    }
    match has(VERDICTS) || PHRASES.iter().any(|phrase| lower.contains(phrase)) {
        true => Sense::Error,
        false if is_progress || line.starts_with([' ', '\t']) => Sense::Noise,
        false if has(HINTS) || words[0].starts_with("error[") => Sense::Error,
        false => Sense::Plain,
    }
}

/// "2 failed", "2 tests failed", "1 failing", and the forms of Node's runner and of unittest.
fn is_tally(words: &[&str]) -> bool {
    let is_count = |word: &str| word.parse::<u64>().is_ok_and(|count| count > 0);
    let counts_failures = |at: usize| match words[at..] {
        [count, "failed" | "failing", ..] | [count, "test" | "tests", "failed", ..] => {
            // "attempt 2 failed" counts nothing.
            is_count(count) && (at == 0 || listed("passed tests", words[at - 1]) || words.contains(&"passed"))
        }
        _ => false,
    };
    match words {
        ["fail", count] | ["ℹ", "fail", count] => is_count(count),
        ["failed", detail, ..] if detail.starts_with("failures=") || detail.starts_with("errors=") => true,
        _ => (0..words.len()).any(counts_failures),
    }
}

fn is_aside(line: &str, words: &[&str]) -> bool {
    let is_label = |word: &str| {
        word == words[0]
            || listed(LOG_LEVELS, word)
            || [':', ']'].iter().any(|end| line.contains(&format!("{word}{end}")))
    };
    // A time or a program's name may come before the label.
    let mut opening = words.iter().take(4).take_while(|word| !listed("error fatal", word));
    opening
        .any(|word| (listed(ASIDES, word) || listed(LOG_LEVELS, word) || word.ends_with("warning")) && is_label(word))
        || line.starts_with("+ ")
        || (line.starts_with([' ', '\t']) && words[0] == "at")
        || (line.starts_with("make") && line.contains("] error "))
        || EPILOGUES.iter().any(|epilogue| line.contains(epilogue))
}

fn is_progress(line: &str, words: &[&str]) -> bool {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let is_counter = |token: &str| {
        let token = token.trim_matches(['[', ']', '(', ')', ':', ',']);
        token.strip_suffix('%').is_some_and(is_number)
            || token.split_once('/').is_some_and(|(a, b)| is_number(a) && is_number(b))
    };
    let is_doing = words[0].ends_with("ing") && !listed("missing nothing something failing string", words[0]);
    is_doing
        || line.split_whitespace().take(2).any(is_counter)
        || ["...", "…", "%]"].iter().any(|end| line.ends_with(end))
        || ["###", "=>  ", "█", "━"].iter().any(|bar| line.contains(bar))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is standard output, standard error, and the line that is wanted.
    fn check(cases: &[(&str, &str, &str)]) {
        for (stdout, stderr, wanted) in cases {
            assert_eq!(complaint(stdout, stderr).as_deref(), Some(*wanted), "{stdout:?} and {stderr:?}");
        }
    }

    #[test]
    fn standard_error_goes_before_progress() {
        check(&[
            ("step one\nstep two\n", "the disk is full\n", "the disk is full"),
            ("checking error pages\n", "out of luck", "out of luck"),
            ("read errors.log\n0 failed, no errors\n", "out of luck", "out of luck"),
            ("the first try failed\nall is well\n", "out of luck", "out of luck"),
            ("3/9 done, 2 passed, 1 failed\n", "fatal: no route", "fatal: no route"),
            ("attempt 2 failed\n", "fatal: no route", "fatal: no route"),
            ("done\n", "the disk is 100% full", "the disk is 100% full"),
            ("done\n", "missing token", "missing token"),
            ("done\n", "no help for it", "no help for it"),
        ]);
    }

    #[test]
    fn progress_beside_the_error_in_one_stream_is_passed_over() {
        for (noisy, wanted) in [
            ("10%\r20%\rthe disk is full\n", "the disk is full"),
            ("the disk is full\n\rcopied 1\rcopied 2\n", "the disk is full"),
            ("the disk is full\r\nsent 1 of 3\r\nsent 2 of 3\r\n", "the disk is full"),
            ("the disk is full\n[3/9] link\n 45% |███   |\nCleaning up\nwait...\n", "the disk is full"),
            ("\x1b[31merror\x1b[0m: no route\nbye\n", "error: no route"),
            ("Connecting to db... failed: no route\nbye\n", "Connecting to db... failed: no route"),
            ("+ sync\nno route\n+ rm -f failed\n", "no route"),
            ("no route\nwarning: cannot tidy up\n12:00:01 INFO closed\n", "no route"),
            ("fatal: no remote\n\nPlease make sure of your rights\nand that it exists.", "fatal: no remote"),
            ("a.c:1:2: error: no `;`\n  1 | x\nmake: *** [Makefile:2: all] Error 1", "a.c:1:2: error: no `;`"),
            ("Traceback:\n  File \"a\"\n    raise KeyError(x)\nKeyError: 'x'\n", "KeyError: 'x'"),
            ("TypeError: no\n    at fail (a.js:1)\n\nNode.js v22.1.0\n", "TypeError: no"),
        ] {
            check(&[("", noisy, wanted), (noisy, "", wanted), ("started\n", noisy, wanted)]);
        }
    }

    #[test]
    fn a_test_runners_summary_goes_before_its_noise() {
        let cargo = "test result: FAILED. 3 passed; 1 failed; 0 ignored";
        let pytest = "=== 1 failed, 2 passed in 0.1s ===";
        check(&[
            (cargo, "   Compiling a\nerror: test failed, to rerun pass `--lib`", cargo),
            (&format!("a.py F.. [100%]\nFAILED a.py::b\n{pytest}\n"), "ERROR no database", pytest),
            ("2 tests failed\n", "the server is up", "2 tests failed"),
            ("ℹ pass 2\nℹ fail 1\nℹ skipped 0\n", "(node:1) ExperimentalWarning: x", "ℹ fail 1"),
            ("ready", "Tests: 1 failed, 2 total\nTime: 1 s\nRan all test suites.", "Tests: 1 failed, 2 total"),
            ("ready", "FAIL: test_a\nRan 2 tests\n\nFAILED (failures=1)", "FAILED (failures=1)"),
            ("expected 3, got 4\n", "the server is up", "expected 3, got 4"),
            ("3 is not 4\n", "a.py:1: DeprecationWarning: old\n  import imp", "3 is not 4"),
            ("test result: ok. 3 passed; 0 failed", "coverage is too low", "coverage is too low"),
        ]);
    }

    #[test]
    fn an_error_long_past_is_not_the_cause_and_noise_is_better_than_nothing() {
        let later: String = ('a'..='z').map(|name| format!("made {name}\n")).collect();
        check(&[
            ("", &format!("rm: cannot remove x\n{later}out of luck"), "out of luck"),
            ("10%\r20%\r", "", "20%"),
            ("Working...", "warning: low on memory", "warning: low on memory"),
        ]);
        assert_eq!(complaint(" \n", "\r\n"), None);
    }

    proptest::proptest! {
        #[test]
        fn it_is_one_short_line_of_any_output(stdout in "(?s).{0,400}", stderr in "[a-z0-9é%/ \r\n\x1b]{0,400}") {
            let line = complaint(&stdout, &stderr).unwrap_or_default();
            assert!(line.chars().count() <= 200 && !line.contains(['\n', '\r', '\x1b']));
        }
    }
}
