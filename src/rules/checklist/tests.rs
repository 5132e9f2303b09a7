use std::collections::HashSet;

use proptest::prelude::*;

use super::{Checklist, Role, parse};
use crate::rules::routine::tests::seeded;

/// Each part as "title = role", with a `?` for a gate.
pub fn outline(text: &str) -> Vec<String> {
    let role = |role: &Role| match role {
        Role::Task(task) => format!("{}{}", task.timing, if task.when.is_some() { "?" } else { "" }),
        other => format!("{other:?}").to_lowercase(),
    };
    parse(text, None).parts.iter().map(|part| format!("{} = {}", part.title, role(&part.role))).collect()
}

pub fn brief(text: &str, tasks: &[&str], beat: bool) -> Option<String> {
    parse(text, None).brief(&tasks.iter().copied().collect(), beat)
}

pub fn warned_lines(text: &str) -> Vec<usize> {
    parse(text, None).warnings.iter().map(|warning| warning.line).collect()
}

const SECTIONS: &str = "# Daily heartbeat

You look after my server.

## Backups (daily)
Is last night's there?

### Details
Look in /srv.

### Restore test — Weekly @ Monday 09:00
Try one.

## Rules
```loopd
context = true
```
- Be brief.

## Disk
```loopd
every = '10m'
when = 'df'
```

## Other
- one
- two
";

#[test]
fn a_section_takes_in_its_sub_sections_unless_they_have_a_cadence() {
    assert_eq!(
        outline(SECTIONS),
        [
            "Daily heartbeat = context",
            "Backups = every 1d",
            "Restore test = cron 0 9 * * mon",
            "Rules = context",
            "Disk = every 10m?",
            "Other = beat"
        ]
    );
    assert_eq!(
        brief(SECTIONS, &["Backups"], false).unwrap(),
        "# Daily heartbeat\n\nYou look after my server.\n\n## Backups (daily)\n\nIs last night's there?\n\n### Details\n\n\
         Look in /srv.\n\n## Rules\n\n- Be brief."
    );
    assert!(brief(SECTIONS, &[], true).unwrap().ends_with("- Be brief.\n\n## Other\n\n- one\n- two"));
    assert_eq!(brief(SECTIONS, &[], false), None, "context causes no call");
}

#[test]
fn what_stands_inside_a_section_keeps_its_gate_its_hours_and_its_prose() {
    let text = "## 💰 Prod\n```loopd\nwhen = 'x'\nactive_hours = 'sat'\n```\nGo gently.\n- hourly: wipe\n### Restart (daily):\nx";
    assert_eq!(
        outline(text),
        ["Prod = each beat, within sat?", "wipe = every 1h, within sat?", "Restart = every 1d, within sat?"]
    );
    assert!(brief(text, &["wipe"], false).unwrap().contains("Go gently."));
    assert!(!brief("## Prod\n- deploy\n- hourly: wipe", &["wipe"], false).unwrap().contains("deploy"));
    assert_eq!(outline(&text.replace("when", "wen")), [""; 0]);
}

#[test]
fn odd_spaces_and_accents_change_nothing() {
    assert_eq!(outline(&SECTIONS.replace(' ', "\u{a0}")), outline(SECTIONS));
    assert_eq!(outline("## Cafe\u{301} (ta\u{308}glich)\nx"), ["Café = every 1d"]);
}

#[test]
fn a_file_with_no_tasks_goes_whole_and_is_never_split() {
    let text = "---\ntitle: x\n---\n# Daily\nHello. <!-- note -->\n\n- jobs stuck for >2 hours\n- the next 24 to 48 hours\n## Mail (always check)\nIt.";
    assert_eq!((brief(text, &[], true).as_deref(), parse(text, None).tasks().count()), (Some(text), 0));
}

#[test]
fn an_opening_is_context_only_if_it_has_no_list() {
    assert_eq!(outline("Hello.\n\n- look\n\n## Hourly\nx"), ["the opening = beat", "Hourly = every 1h"]);
    assert_eq!(
        outline("Hello.\n\n- every 2h: look\n\nAnd report."),
        ["the opening = context", "look = every 2h", "And report. = beat"]
    );
    assert_eq!(outline("# Hourly\nx\n# Daily\ny"), ["Hourly = every 1h", "Daily = every 1d"]);
}

#[test]
fn a_list_item_is_a_task_if_it_starts_with_a_cadence() {
    for (item, part) in [
        ("- every 2h: check the mail", "check the mail = every 2h"),
        ("1. **Daily at 09:00 AM:** deploy\n   - and verify", "deploy = cron 0 9 * * *"),
        ("* [ ] Every day, at 9pm — sum up", "sum up = cron 0 21 * * *"),
        ("- Every 30 minutes check the queue", "check the queue = every 30m"),
        ("- (hourly) ping", "ping = every 1h"),
        ("- Once per day:\n  - water", "water = every 1d"),
        ("- 每天 21:00：总结", "总结 = cron 0 21 * * *"),
    ] {
        assert_eq!(outline(item), [part], "{item}");
    }
    for item in [
        "- Daily notes go in memory/",
        "- 10:32: checked the mail",
        "- Always: be brief",
        "- every day, except holidays: rest",
        "- Every day except holidays rest",
        "- Mail\n  - every 2h: nested",
    ] {
        assert_eq!(outline(item), ["the opening = beat"], "{item}");
    }
    assert!(parse("- [x] every 2h: done", None).is_empty());
    assert_eq!(
        outline("## Mail\n```loopd\nwhen = 'x'\n```\n- hourly: a\n- hourly: a"),
        ["a = every 1h?", "a (2) = every 1h?"]
    );
}

#[test]
fn an_openclaw_block_is_read_as_people_write_it() {
    let text = "Intro.

tasks:

* name: mail
  interval: 30
  prompt: \"Check \\\"it\\\": issue #4\"

  # - name: off
- name: 'log' # why
  runAt: \"07:00\"
  interval: 0 7 * * *
  prompt: |
    # Header
    - name: not an entry

      indented
- name: vague
  interval: sometimes
  prompt: Wander
    about.
- name: off
  enabled: false
  interval: 1h

# Additional instructions
- Note: keep alerts short.
";
    let parts = ["the opening = context", "mail = every 30m", "log = cron 0 7 * * *", "vague = beat"];
    assert_eq!(outline(text), parts);
    assert_eq!(warned_lines(text), [11, 19, 22]);
    let brief = brief(text, &["mail", "log"], true).unwrap();
    for part in [
        "Check \"it\": issue #4",
        "# Header\n- name: not an entry\n\n  indented",
        "Wander\nabout.",
        "keep alerts short",
    ] {
        assert!(brief.contains(part), "{part:?} is not in {brief}");
    }
    assert_eq!(outline("Tasks:\n- mail: look at it\n- name: the release"), ["the opening = beat"]);
}

#[test]
fn fences_comments_and_quotations_hold_no_task() {
    for text in [
        "````md\n## Every 5 minutes\n- every 2h: x\n```loopd\nwhen = 'rm x'\n```\n````",
        "Look. <!-- off:\n\n## Hourly\n```loopd\nwhen = 'rm x'\n```\n-->",
        "> ## Hourly\n> ```loopd\n> when = 'rm x'\n> ```",
        "```yaml\ntasks:\n- name: a\n  interval: 1h\n```",
    ] {
        assert_eq!(outline(text), ["the opening = beat"], "{text}");
    }
}

#[test]
fn a_broken_block_holds_its_own_section_and_no_other() {
    let text = "## A\n```loopd\n\nevry = '1h'\n```\ntext\n### Sub\nmore\n## B (daily)\nb\n## C\n- x\n  ```loopd\n  when = 'y'\n  ```";
    let Checklist { problems, .. } = parse(text, None);
    assert_eq!(outline(text), ["B = every 1d"]);
    assert_eq!(problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [4, 13]);
    assert_eq!(problems[0].text, "`A` does not run: unknown key `evry`; did you mean `every`?");
}

#[test]
fn what_looks_like_a_cadence_and_is_none_gets_a_warning_with_its_line() {
    let text = "# Daily jobs\nIntro.\n## Bi-weekly\nx\n## Mail\n- it runs every 2 hours\n- stuck for >2 hours\n## Every 4 hours during the day\nx";
    assert_eq!(warned_lines(text), [1, 3, 6, 8]);
}

#[test]
fn templates_are_empty_and_commented_tasks_are_warned_of() {
    let stock =
        "# HEARTBEAT.md\n\n# Keep this file empty to skip calls.\n# Add tasks below when you want something checked.\n";
    for text in [
        stock.to_owned(),
        format!("```markdown\n{stock}```"),
        "<!-- - every 2h: x -->".to_owned(),
        "## Daily\n\n## Weekly\n- [ ]".to_owned(),
    ] {
        assert_eq!(parse(&text, None), Checklist::default(), "{text}");
    }
    let commented = "# HEARTBEAT.md\n# Check the mail\n# - calendar\n## Backups every hour";
    assert_eq!((parse(commented, None).is_empty(), warned_lines(commented)), (true, vec![2, 3, 4]));
}

fn any_line() -> impl Strategy<Value = &'static str> {
    #[rustfmt::skip]
    let lines = &[
        "", "", "§", "- §", "  - §", "1. §", "    §", "> §", "[§]: x", "<b>§</b>", "é§ <!-- c -->", "<!-- c --> §", "| § |", "# Title",
        "## Plain", "## Daily", "### Mail (every 2h)", "- every 2h: §", "- Every hour §", "```\n§\n```", "## Gate\n```loopd\nwhen = 'x'\n```",
        "## Rules\n```loopd\ncontext = true\n```", "tasks:\n- name: n\n  interval: 1h\n  prompt: §\n", "***",
    ];
    prop::sample::select(&lines[..])
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_text_is_dropped_or_doubled(lines in prop::collection::vec(any_line(), 1..14)) {
        let words: Vec<_> = (0..lines.len()).map(|index| format!("word{index}z")).collect();
        let text = lines.iter().zip(&words).map(|(line, word)| line.replace('§', word)).collect::<Vec<_>>().join("\n");
        let checklist = parse(&text, None);
        let names: HashSet<_> = checklist.tasks().map(|(part, _)| &part.title).collect();
        prop_assert_eq!(names.len(), checklist.tasks().count());
        let kept: String = checklist.parts.iter().map(|part| &*part.text).collect();
        for word in words.iter().filter(|word| text.contains(*word) && checklist.problems.is_empty()) {
            prop_assert_eq!(kept.matches(word).count(), 1, "{} of\n{}\nin {:#?}", word, text, checklist);
        }
    }

    #[test]
    fn nothing_panics_the_reader(text in "([-*#>`\\[\\]():é每 \t\n\u{a0}0-9]|tasks:\n|- name:|prompt:|interval:|<!--|-->|```loopd\n|every |daily|am|h|---\n){0,60}") {
        let lines = text.matches('\n').count() + 2;
        let Checklist { parts, warnings, problems, .. } = parse(&text, None);
        prop_assert!(parts.iter().map(|part| part.line).chain(warnings.iter().chain(&problems).map(|it| it.line)).all(|line| (1..=lines).contains(&line)));
    }
}
