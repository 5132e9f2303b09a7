use super::{Heard, in_heading, is_mentioned};

fn heard(text: &str) -> String {
    match in_heading(text) {
        Heard::Clear(reading) => reading.timing.to_string(),
        other => format!("{other:?}"),
    }
}

fn assert_all(cases: &[(&str, &[&str])]) {
    let pairs =
        cases.iter().flat_map(|(expected, texts)| texts.iter().map(move |text| (*text, heard(text), *expected)));
    let wrong: Vec<_> = pairs.filter(|(_, found, expected)| found != expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn intervals_ranges_and_rates() {
    assert_all(&[
        ("every 5m", &["Every 5 Minutes — Title", "EVERY FIVE MINUTES", "3. Top 10 stories every 5 mins"]),
        ("every 15m", &["Every 15min:", "🦞 Scout (Every 15-30 minutes)", "Inbox (4 times an hour)"]),
        ("every 30m", &["Every half hour", "Mail [every ~30m]"]),
        ("every 1h", &["Every 1 Hour", "Mail (check every hour)", "Hourly", "Disk - hourly", "Check backups hourly"]),
        ("every 1h30m", &["Every 1h30m", "Every 1.5 hours", "Every 1 hour and 30 minutes"]),
        (
            "every 2h",
            &["Jobs (Every 2-4 hours)", "Jobs (every 2 – 4 hrs)", "Every other hour", "Jobs (every 2 to 3 hours)"],
        ),
        (
            "every 4h",
            &["Title (Every 4 hours)", "Feed (every 4+ hours)", "Daily summary (every 4h)", "Mail (once per 4h)"],
        ),
        ("every 6h", &["Checks (rotate through, ~4x daily)"]),
        ("every 12h", &["Checks (2-4x/day)", "Checks (twice a day)", "Twice daily", "Checks (2 times per day)"]),
        (
            "every 1d",
            &[
                "Version (every 24h)",
                "Daily Checks",
                "Logs (check daily)",
                "Logs (once per day)",
                "4. Daily (run once):",
            ],
        ),
        ("every 7d", &["Review (Weekly)", "Weekly review", "Every week", "Tidy (once a week)"]),
        ("every 14d", &["Every other week"]),
        ("every 2h, within 09:00-17:00", &["Every 2 hours (9am - 5pm)", "Every 2 hours between 09:00 and 17:00"]),
        ("every 1h, within mon,tue,wed,thu,fri", &["Hourly on weekdays", "Hourly (Monday - Friday)"]),
    ]);
}

#[test]
fn times_by_the_calendar() {
    assert_all(&[
        ("cron 0 8 * * *", &["Daily @ 08:00", "Every day at 8", "Every morning", "Daily KPI check (Morning)"]),
        ("cron 0 3 * * *", &["Nightly @ 03:00 — Title", "Every night at 3 a.m."]),
        ("cron 0 9 * * mon", &["Weekly @ Monday 09:00", "Every Monday", "Plan (Mon 9am)"]),
        ("cron 0 10 * * sun", &["PULSE (Sundays 10 AM)", "WEEKLY PULSE (Sundays 10 AM)"]),
        ("cron 0 9 * * fri", &["Weekly (Fridays)"]),
        ("cron 0 7 * * *", &["Brief (7am only)", "07:00 — Morning brief"]),
        ("cron 30 17 * * mon,wed", &["Every Monday and Wednesday at 5:30pm", "Report (Mon, Wed 17:30)"]),
        ("cron 0 0,12 * * *", &["Twice a day (12am, 12pm)", "Daily at noon and midnight"]),
    ]);
}

#[test]
fn days_zones_parts_of_the_day_and_crons() {
    assert_all(&[
        (
            "cron 0 10 * * mon,tue,wed,thu,fri",
            &[
                "10 AM - Stand-up notes (work days)",
                "Stand-up (10am, business days)",
                "Stand-up weekdays at 10",
                "Stand-up: 10:00 M-F",
                "Daily at 10am except weekends",
                "Every working day at ten o'clock",
                "Stand-up (Mon. - Fri., 10.00am)",
            ],
        ),
        ("cron 0 18 * * *", &["Evening close", "End of day", "EOD summary", "🌙 Evening Review", "Every evening at 6"]),
        ("cron 0 8 * * *", &["MORNING KICKOFF", "Morning (8-9am)"]),
        ("cron 0 8,18 * * *", &["Morning and evening", "Twice daily (morning, evening)"]),
        ("cron 0 9 * * fri", &["Friday review"]),
        ("cron 0 9 * * mon,thu", &["Mondays and Thursdays", "Twice a week (Mon, Thu)"]),
        ("every 1d", &["Important daily chores", "Team Daily Report", "Other once-a-day jobs"]),
        ("cron 0 6 * * *, UTC", &["Rates (daily at 06:00 UTC)", "Rates - 06:00Z", "Daily 6am (GMT)"]),
        (
            "cron 0 9 * * *, America/New_York",
            &["Daily 9am ET", "9:00 AM EST", "Every day at 9 Eastern Time", "Daily 9am New York time"],
        ),
        ("cron 0 23 * * *, Asia/Tokyo", &["Nightly (23:00 JST cron)", "Daily at 23:00 Asia/Tokyo"]),
        ("cron 0 9 * * *, Etc/GMT-8", &["Daily at 09:00 UTC+8", "Daily at 9am (GMT+08:00)"]),
        ("every 1h, within 09:00-17:00, Europe/Berlin", &["Hourly, 9am-5pm CET", "Hourly (9:00-5:00 CEST)"]),
        ("cron 0 6 * * *, Etc/GMT-2", &["Daily at 06:00 +02:00", "Daily at 06:00 +0200"]),
        ("cron 0 9 * * *, Etc/GMT+5", &["Daily at 09:00 -05:00"]),
        ("cron 0 6 * * *, Europe/London", &["Rates (daily at 6am London)", "Rates (daily at 6am, London)"]),
        ("cron 45 17 * * *", &["Daily at 17.45", "Daily at 17h45"]),
        ("every 3h", &["Links (3-hourly)"]),
        ("cron 0 9 1 * *", &["Invoices (Monthly, 1st)", "On the first of every month"]),
        ("cron 0 17 L * *", &["Last day of the month at 5pm"]),
        ("cron 0 9 * * mon#1", &["Monthly (first Monday)"]),
        ("cron 0 9 * * fri#L", &["Every last Friday of the month"]),
        ("cron 15 4 * * *", &["Prune (15 4 * * *)", "15 4 * * * prune", "Prune - cron: 15 4 * * *"]),
        ("cron */10 9-17 * * mon-fri", &["Poll [*/10 9-17 * * mon-fri]"]),
    ]);
}

#[test]
fn words_of_time_that_are_left_over_make_a_reading_partial() {
    for text in [
        "10 AM - Stand-up notes (school days)",
        "Daily (skip holidays)",
        "Hourly (max 3 times)",
        "Mail (every 2h, office hours)",
        "Backup (3am, once)",
        "3x daily (9, 13, 17)",
    ] {
        assert!(matches!(in_heading(text), Heard::Clear(it) if it.is_partial), "{text}: {}", heard(text));
    }
}

#[test]
fn each_beat() {
    assert_all(&[(
        "each beat",
        &["Mail (always check)", "Every Heartbeat", "Checks (Rotate, 1-2 per heartbeat)", "On each tick"],
    )]);
}

#[test]
fn other_languages_are_understood_whole_or_not_at_all() {
    assert_all(&[
        (
            "every 30m",
            &["状态监控（每30分钟）", "Correo (cada 30 min)", "Post (alle 30 Minuten)", "Toutes les 30 minutes"],
        ),
        ("every 2h", &["A cada 2 horas", "检查（每 2 小时）", "Каждые 2 часа"]),
        ("every 1d", &["Sicherung (täglich)", "对话学习（每日定时）"]),
        ("cron 0 21 * * *", &["每天 21:00", "每天 ２１：００"]),
        ("cron 0 9 * * mon", &["每周一 09:00"]),
        ("cron 0 21 * * *", &["每天 晚上9:00", "每天 9:00（晚上）", "每晚九点", "Täglich um 21 Uhr"]),
        ("cron 30 8 * * *, Asia/Shanghai", &["每天早上8点半（北京时间）"]),
        ("every 3d", &["每3天", "每三天检查一次"]),
        ("every 30m", &["每半小时", "心跳檢查 (每 30 分鐘一次)"]),
        (
            "Unclear",
            &["每周一三五", "zweimal täglich", "Wöchentlich (Freitag)", "每日1-2次", "每月1号", "cada día laborable"],
        ),
    ]);
}

#[test]
fn what_is_half_understood_is_no_cadence() {
    assert_all(&[(
        "Unclear",
        &[
            "Backups (not daily)",
            "Bi-weekly review",
            "Every 2 weeks on Monday",
            "Every evening at 9am",
            "Every day at 5",
            "Daily at 8:15 and 17:45",
            "Daily at 25:00",
            "Daily at 9am CST",
            "Daily at 9am UTC+5:30",
            "Dentist (Jan 5, 14:00)",
            "Tomorrow, 9am",
            "Night summary",
            "Update daily notes",
            "Market hours",
            "15-minute checks",
            "Mail (hourly at :15)",
            "Every 3rd heartbeat",
            "Before bed",
            "Check the nightly build",
            "Mail (30m)",
            "Vitals q3h",
            "Daily (until 2027-03-01)",
            "Weekdays (Monday - Friday)",
            "Quiet hours (23:00-08:00)",
            "Meeting at 10:00",
            "Rules for daily notes",
            "Daily Log Format",
            "Weekly (17:00)",
            "チェック (30分ごと)",
            "Never more than once per hour",
            "Every few hours",
            "Every 2 heartbeats",
            "Every 0 minutes",
            "Every hour (every day)",
        ],
    )]);
}

#[test]
fn plain_text_is_no_cadence() {
    let plain = [
        "Jobs stuck for >2 hours",
        "Events in the next 24 to 48 hours",
        "3rd party mail",
        "Top 10 stories",
        "memory/daily.md",
        "Always be brief",
        "15 calls/day",
    ];
    assert_all(&[("Nothing", &plain)]);
    assert!(!plain.iter().chain(&["Log findings to the daily memory file"]).any(|text| is_mentioned(text)));
    assert!(
        ["Look at the mail every 2 hours.", "Mail (daily)", "remind me once per day", "每天扫描市场"]
            .iter()
            .all(|text| is_mentioned(text))
    );
}
