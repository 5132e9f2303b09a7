//! Checklists as people write them: each way of saying a thing, and each way of only seeming to.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::parse;
use super::tests::{brief, outline, warned_lines};
use crate::model::task::{Cadence, Timing};
use crate::rules::routine::line;
use crate::rules::routine::tests::{routine, seeded};

/// Each text has these tasks, and no warning.
fn assert_tasks(cases: &[(&str, &[&str])]) {
    let tasks = |text| {
        let tasks = outline(text).into_iter().filter(|it| !it.ends_with("= context") && !it.ends_with("= beat"));
        (tasks.collect::<Vec<_>>().join("; "), parse(text, None).warnings)
    };
    let pairs = cases.iter().flat_map(|(expected, texts)| texts.iter().map(|text| (*text, *expected, tasks(text))));
    let wrong: Vec<_> =
        pairs.filter(|(_, expected, (found, warned))| found != expected || !warned.is_empty()).collect();
    assert!(wrong.is_empty(), "{}", wrong.iter().map(|it| format!("{it:?}\n")).collect::<String>());
}

#[test]
fn rules_go_with_every_task_and_never_alone() {
    for text in [
        "## Sweep (hourly)\n- sweep\n## Rules\n- Never touch KEEP.",
        "## ⚠️ Ground rules\nKEEP is mine.\n### More\nSo is the rest.\n## Sweep (hourly)\n- sweep",
        "## Sweep (hourly)\n- sweep\n## Guardrails\n- KEEP is off limits",
        "## Sweep (hourly)\n- sweep\n## Important notes\nKEEP matters.",
        "## Sweep (hourly)\n- sweep\n## When to reach out\n- KEEP is gone",
        "## Sweep (hourly)\n- sweep\n## Rules (always apply)\n- KEEP stays",
        "## Sweep (hourly)\n- sweep\n## 注意事项\n- KEEP",
        "## Sweep (hourly)\n- sweep\n## House style\n- KEEP it short",
        "## Sweep (hourly)\n- sweep\n## Odds and ends\n- Do not touch KEEP\n- Always ask first",
        "- hourly: Sweep\n- Never touch KEEP",
        "- hourly: Sweep\n- On Fridays, never touch KEEP",
        "## Sweep (hourly)\n- sweep\n## Rules\n- Every morning, KEEP comes first",
        "## Sweep (hourly)\n- sweep\n## Things to avoid\n- Deleting KEEP",
        "- hourly: Sweep\n\n**Rules:**\n- KEEP is mine",
        "- hourly: Sweep\n\nIf nothing is wrong, KEEP quiet.",
        "## Jobs\n- hourly: Sweep\n- Don't touch KEEP\n### Rules\n- It is mine",
    ] {
        let with_task = brief(text, &["Sweep"], false).unwrap_or_default();
        assert_eq!((with_task.contains("KEEP"), brief(text, &[], true)), (true, None), "{text}");
    }
    for work in [
        "## Review firewall rules\nx",
        "## Release notes\nx",
        "## Mail\n- Always check it",
        "## Bills\n- Don't forget to pay",
    ] {
        assert!(brief(&format!("## Sweep (hourly)\nsweep\n{work}"), &[], true).is_some(), "{work}");
    }
    let with_no_task = "## Mail\n- look\n## Rules\n- Never reply";
    assert_eq!(brief(with_no_task, &[], true).as_deref(), Some(with_no_task));
    assert_eq!(warned_lines("## Sweep (hourly)\nsweep\n## Rules\n- Be brief\n- Check the mail"), [5]);
}

#[test]
fn a_time_counts_wherever_it_stands() {
    assert_tasks(&[
        (
            "Daily wrap = cron 45 17 * * *",
            &[
                "## Daily wrap\nAt 17:45, list what shipped.",
                "## Daily wrap\n**Time:** 5:45 PM\n\nList what shipped.",
                "## Daily wrap\n- schedule: \"45 17 * * *\"\n- list what shipped",
                "## Daily wrap\nList what shipped every day at 5:45pm.",
            ],
        ),
        (
            "Mail = every 4h",
            &[
                "## Mail\nFrequency: 4 hours\n\nLook.",
                "## Mail\nEvery 4 hours:\n- look\n- sort",
                "## Mail\n_Every 4h_\n\nLook.",
            ],
        ),
        (
            "Plan = cron 0 9 * * mon, Europe/Oslo",
            &[
                "## Plan\n- When: 9am\n- Days: Monday\n- Timezone: Europe/Oslo\n- plan",
                "Timezone: Europe/Oslo\n## Plan (Mon 9am)\nx",
            ],
        ),
        (
            "Daily digest = cron 30 7 * * *; Link check = every 3h",
            &[
                "## Timetable\n- Daily digest: 7:30 AM\n- Link check: every 3 hours",
                "- **Daily digest** — 07:30\n- Link check (every 3h): all of them",
                "1. Daily digest (7:30am)\n2. Link check every 3 hours",
            ],
        ),
        ("Weekly report = cron 0 20 * * sun, America/Chicago", &["## Targets (CT)\n- Weekly report: Sunday 8:00 PM"]),
        (
            "stand-up = cron 0 9 * * mon,tue,wed,thu,fri",
            &["## Weekdays\n- 09:00: stand-up", "- Weekdays at 9am, stand-up"],
        ),
        ("Report = cron 0 17 * * fri", &["## Weekly (Fridays)\n### Report (17:00)\nx"]),
        ("Brief = cron 0 9 * * *", &["## Brief (9am)\n- Weather (daily)\n### Morning mail\nx"]),
        (
            "prune the caches = cron 15 4 * * *",
            &[
                "- `15 4 * * *` prune the caches",
                "- 15 4 * * * prune the caches",
                "- prune the caches (`15 4 * * *`)",
                "- prune the caches: \"15 4 * * *\"",
            ],
        ),
        (
            "ferns = every 12h",
            &[
                "## tasks:\n- name: ferns\n  interval: 12h\n  prompt: Mist them.",
                "## Tasks\n\n- name: ferns\n  every: 12 hours\n  prompt: Mist them.",
                "**Tasks:**\n- name: ferns\n  interval: 12h\n  prompt: Mist them.",
                "- name: ferns\n  prompt: Mist them.\n  schedule: twice a day",
            ],
        ),
        (
            "查看打印队列 = every 20m",
            &["- 每 20 分钟查看打印队列", "- 每隔二十分钟，查看打印队列", "- 查看打印队列（每20分鐘一次）"],
        ),
        ("Monthly review = every 30d", &["- **Monthly review:** Check the skills"]),
        ("prune = every 1d", &["- `@daily` prune"]),
        ("发周报 = cron 0 9 * * mon", &["- 每周一上午9点发周报"]),
        ("にニュースを確認 = cron 0 7 * * *", &["- 毎朝7時にニュースを確認"]),
        ("发送天气 = cron 0 8 * * *", &["- 每天早上8点发送天气"]),
        ("revisar el correo = every 2h", &["- Cada 2 horas revisar el correo"]),
    ]);
    assert!(
        brief("## Tasks\n- name: a\n  interval: 1h\n## Mail\n- look", &[], true).is_some_and(|it| it.contains("look"))
    );
}

#[test]
fn a_mere_mention_is_no_schedule_and_no_warning() {
    assert_tasks(&[(
        "",
        &[
            "- Sum up mail from the last 24 hours",
            "## Calendar\nAny events in the next 2 hours? Tell me 30 min before.",
            "- Flag jobs stuck for >2 hours, or older than 3 days",
            "- Log findings to the daily memory file, memory/daily-2026.md",
            "- Look at http://localhost:8080/hourly and 10.0.0.1:22",
            "- Run `git log --since=9am`",
            "- Last run: 2026-12-01 10:32",
            "- Review every PR, and what came since Friday",
            "- Say good morning to the 3rd party",
            "- Alert if the disk is at 90%",
        ],
    )]);
}

#[test]
fn what_was_not_used_is_told_with_its_line() {
    let mut wrong = Vec::new();
    for line in [
        "- Check that the backup runs every night",
        "- The sync fires every 5 minutes",
        "- Never post more than once a day",
        "- Rate limit: 3 times a day",
        "- Dentist: 3pm",
        "- Flag anyone who posts every day",
        "At 1745 list it",
        "After lunch, list it",
        "- 10:32: checked the mail",
        "- Quiet from 23:00-08:00",
        "- Skip this on Sundays",
        "- Daily at 9am CST: rates",
        "- Try it, max 3 attempts",
        "- Stop after 5 runs",
        "- Spend at most $5",
        "- Renew it by March 3",
        "- In 20 minutes, look again",
        "- Only during business hours",
        "- Look every few hours",
        "- `61 4 * * *` prune",
        "- 30分ごとに確認",
        "| 08:00 | trends |",
        "Timezone: Asia/Tokyo",
        "Look.\nThen, at 17:45, sum up.",
    ] {
        for heading in ["## Things", "## Things (every 7 minutes)"] {
            let text = format!("{heading}\n- first\n\n{line}");
            let (tasks, warned) = (parse(&text, None).tasks().count(), warned_lines(&text));
            let is_right = tasks == heading.matches('(').count() && warned == [text.lines().count()];
            wrong.extend((!is_right).then(|| format!("{text:?}: {:?} {warned:?}\n", outline(&text))));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
    assert_eq!(warned_lines("---\ninterval: 2h\n---\n## Reminders\n- Friday 3pm: dentist"), [2, 5]);
    assert_eq!(warned_lines("## Weekly\n- 17:00: report"), [2]);
    assert_eq!(warned_lines("## Daily at 9am\nAt 17:45, sum up."), [2]);
}

/// A schedule in words, and as it is meant.
fn any_schedule() -> impl Strategy<Value = (String, Timing)> {
    let pick = |words: &'static [&'static str]| prop::sample::select(words);
    let unit = prop::sample::select(
        &[("m", "m"), (" min", "m"), (" minutes", "m"), ("h", "h"), (" hrs", "h"), (" Hours", "h"), (" days", "d")][..],
    );
    let interval = (pick(&["every", "Every", "once every"]), 2..50, unit).prop_map(|(every, count, (unit, short))| {
        (format!("{every} {count}{unit}"), Cadence::Every(format!("{count}{short}").parse().unwrap()).into())
    });
    #[rustfmt::skip]
    let days = prop::sample::select(&[
        ("daily", "*"), ("every day", "*"), ("weekdays", "mon,tue,wed,thu,fri"), ("every work day", "mon,tue,wed,thu,fri"),
        ("Mon-Fri", "mon,tue,wed,thu,fri"), ("every Tuesday", "tue"), ("Sundays", "sun"), ("every Monday and Thursday", "mon,thu"),
        ("weekends", "sat,sun"), ("daily except Sunday", "mon,tue,wed,thu,fri,sat"),
    ][..]);
    let zones = prop::sample::select(
        &[("", ""), (" UTC", "UTC"), (" PT", "America/Los_Angeles"), (" Europe/Oslo", "Europe/Oslo")][..],
    );
    let calendar =
        (days, 0..24, 0..60, 0..4, zones, any::<bool>()).prop_map(|(days, hour, minute, style, zone, time_first)| {
            let (twelve, half) = ((hour + 11) % 12 + 1, usize::from(hour >= 12));
            let time = match style {
                0 => format!("{hour:02}:{minute:02}"),
                1 => format!("{twelve}:{minute:02}{}", ["am", "pm"][half]),
                2 => format!("{twelve}:{minute:02} {}", ["AM", "PM"][half]),
                _ => format!("{twelve}.{minute:02} {}", ["am", "pm"][half]),
            };
            let words = if time_first {
                format!("at {time}{} {}", zone.0, days.0)
            } else {
                format!("{} at {time}{}", days.0, zone.0)
            };
            let timing = Timing::from(Cadence::Cron(format!("{minute} {hour} * * {}", days.1).parse().unwrap()));
            (words, Timing { zone: TimeZone::get(zone.1).ok(), ..timing })
        });
    prop_oneof![1 => interval, 3 => calendar]
}

#[rustfmt::skip]
const LAYOUTS: &[&str] = &[
    "## Mail (§)\nSort it.", "## § — Mail\nSort it.", "### 📬 Mail: §\n- sort it", "## Mail\n§, sort it.", "## Mail\n**Schedule:** §\n\nSort it.",
    "## Mail\n- When: §\n- sort it", "## Mail\nSort it §.", "- §: sort it", "1. **§** — sort it", "- [ ] Mail: §", "* Mail (§): sort it",
    "## Jobs\n- Sort the mail §", "- Sort the mail § and tell me", "tasks:\n- name: mail\n  interval: §\n  prompt: Sort it.",
    "## Tasks\n- name: mail\n  schedule: \"§\"\n  prompt: Sort it.", "/loop § sort it", "/loop §: sort it", "/loop sort it §", "/loop § /sort --all",
    "/loop remind me § to sort it",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_schedule_reads_back_from_any_layout((words, timing) in any_schedule(), layout in prop::sample::select(LAYOUTS)) {
        let text = layout.replace('§', &words);
        if text.starts_with("/loop") {
            let (line, now) = (line::parse(std::slice::from_ref(&text)).unwrap(), Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC));
            let schedule = routine(&line.toml(&line.name().unwrap(), "/".as_ref(), None, &now).unwrap()).schedule;
            prop_assert_eq!((schedule.trigger.to_string(), schedule.timezone), (Timing::from(timing.cadence).to_string(), timing.zone), "{}", text);
        } else {
            let it = parse(&format!("# Heartbeat\nRead the last 24 hours.\n\n{text}\n\n## Rules\n- Be brief."), None);
            let found: Vec<_> = it.tasks().map(|(_, task)| task.timing.clone()).collect();
            prop_assert_eq!((found, it.has_beat_text(), it.warnings), (vec![timing], false, Vec::new()), "{}", text);
        }
    }
}
