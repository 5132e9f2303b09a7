//! Costs that should grow with the job alone, and not with the fleet or its history. Fails on memory past its aim.

#![expect(clippy::unwrap_used, reason = "in a benchmark, a panic is the report")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use harness::{Home, send, text, until};

const MIB: usize = 1 << 20;
const LONG_REPLY: &str = "shell = 'yes | head -c 250000'";

/// What is measured, in which unit, and its aim.
type Figure = (String, f64, &'static str, f64);

/// Over what the daemon held before, in MiB.
fn growth(home: &Home, work: impl FnOnce()) -> f64 {
    // This sets its peak back to what it holds now.
    std::fs::write(format!("/proc/{}/clear_refs", home.pid()), "5").unwrap();
    let before = home.mebibytes("VmRSS");
    work();
    home.mebibytes("VmHWM") - before
}

fn millis(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1000.0
}

fn long_replies() -> Vec<Figure> {
    let mut home = Home::new();
    (0..300).for_each(|it| home.write(&format!("../home/routines/r{it}.toml"), format!("{LONG_REPLY}\nevery = '1d'")));
    home.start();
    home.add("long", &format!("{LONG_REPLY}\nloop = {{ max_passes = 300, min_gap = '0s', stall_after = 'never' }}"));
    home.await_state("long", "finished");
    let is_done = |it: &serde_json::Value| it["last_run"].is_object();
    until("every run", || home.json("status")["routines"].as_array().unwrap().iter().all(is_done));
    let mut once = |command: &str| {
        // Anew, so that no memory is at hand that the runs have freed.
        home.end(rustix::process::Signal::TERM);
        home.launch(home.command("loopd", [""; 0]).stderr(std::process::Stdio::null()));
        // Not by `status`, which is what is to be measured.
        until("the daemon", || home.ctl("pause r0").code == 0);
        let mut size = 0;
        let grown = growth(&home, || size = home.ok(command).len());
        assert!(!command.ends_with("--json") || size > 300 * 250_000, "the replies are not whole");
        grown
    };
    // One try may be some MiB off, by the threads that happen to serve it.
    let measure = |command: &str| {
        let mut tries = [(); 5].map(|()| once(command));
        tries.sort_by(f64::total_cmp);
        (format!("`{command}`, with 300 replies of 250 KB"), tries[2], "MiB", 10.0)
    };
    ["status", "status --json", "show long", "show long --json", "logs long"].map(measure).into()
}

fn webhook() -> Vec<Figure> {
    let json = format!("{{\"text\":\"{}\"}}", "x".repeat(25 * MIB - 11));
    let measure = |(kind, body): (&str, String)| {
        let mut home = Home::new();
        home.start_with(|daemon| _ = daemon.args(["--listen", "127.0.0.1:0"]).env("KEY", "a-secret-for-the-hook"));
        home.add("job", "on = [{ webhook = 'h', secret_env = 'KEY' }]\nshell = 'wc -c < \"$LOOPD_EVENT_FILE\"'");
        let address = text(&home.json("status")["daemon"]["listen"]).to_owned();
        let deliver = || {
            let sent =
                send(&address, "POST /hooks/h", &["Authorization: Bearer a-secret-for-the-hook"], body.as_bytes());
            assert!(
                sent == Some(202) && text(&home.await_run("job", "ok")["reply"]).parse::<usize>().unwrap() > body.len()
            );
        };
        (format!("a webhook of 25 MiB of {kind}, and its run"), growth(&home, deliver), "MiB", 75.0)
    };
    [("JSON", json), ("text", "x".repeat(25 * MIB))].map(measure).into()
}

fn reload() -> Vec<Figure> {
    let mut home = Home::new();
    (0..99_998).for_each(|it| home.write(&format!("../home/routines/r{it}.toml"), "shell = 'true'"));
    home.start();
    home.add("idle", "shell = 'true'");
    home.add("tick", "cron = '* * * * * *'\nshell = 'date +%N >> stamps'");
    // So that the start's own backup and planning are over.
    until("a backup", || {
        home.path("../home/backups").read_dir().is_ok_and(|mut it| it.any(|it| it.unwrap().file_name() != "partial"))
    });
    std::thread::sleep(Duration::from_secs(10));
    home.write("stamps", "");
    let (mut reloading, mut slowest) =
        (home.command("loopctl", ["reload"]).stdout(std::process::Stdio::null()).spawn().unwrap(), 0f64);
    while reloading.try_wait().unwrap().is_none() {
        slowest = slowest.max(millis(|| drop(home.ok("pause idle"))));
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(reloading.wait().unwrap().success());
    let latest = home.read("stamps").lines().map(|nanos| nanos.parse::<f64>().unwrap() / 1e6).reduce(f64::max).unwrap();
    let during = |what| format!("the {what} in a reload of 100,000 routines");
    vec![(during("slowest command"), slowest, "ms", 100.0), (during("latest start"), latest, "ms", 100.0)]
}

/// Each command is followed by a dispatch.
fn long_queue() -> Vec<Figure> {
    let median_with = |queued: usize| {
        let mut home = Home::new();
        home.write("../home/config.toml", "max_concurrent = 1\ntemporal.address = '127.0.0.1:1'");
        (0..queued)
            .for_each(|it| home.write(&format!("../home/routines/r{it}.toml"), "shell = 'sleep 900'\nevery = '1d'"));
        home.start();
        home.add("idle", "shell = 'true'");
        until("the queue", || !home.runs(&format!("r{}", queued - 1)).is_empty());
        std::thread::sleep(Duration::from_secs(3));
        let mut times: Vec<_> = (0..101).map(|_| millis(|| drop(home.ok("pause idle")))).collect();
        times.sort_by(f64::total_cmp);
        times[50]
    };
    vec![(
        "a command with [temporal] and 20,000 runs queued, against 2".to_owned(),
        median_with(20_000) / median_with(2),
        "times",
        1.5,
    )]
}

/// What one more pass costs, with its check and its checkpoint, when it changes one file.
fn large_repository() -> Vec<Figure> {
    const PASSES: usize = 21;
    let home = Home::new();
    (0..50_000).for_each(|it| home.write(&format!("repo/d{}/f{it}", it / 100), format!("{it:04000}")));
    let git = |args: &str| {
        let args = format!("-C repo -c user.name=n -c user.email=n@example.com -c gc.auto=0 {args}");
        assert!(home.command("git", args.split(' ')).output().unwrap().status.success());
    };
    ["init -q", "add -A", "commit -qm first", "gc -q"].into_iter().for_each(git);
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let pass = |worktree: bool| {
        let script = "echo $LOOPD_PASS > d0/f0; date +%s%N >> ~/stamps; echo done";
        let keys = format!("loop = {{ until = 'false', max_passes = {PASSES}, min_gap = '0s' }}");
        home.write("../user/stamps", "");
        home.run("job", &harness::agent(script, &format!("dir = 'repo'\nworktree = {worktree}\n{keys}")));
        let stamps: Vec<_> = home.read("../user/stamps").lines().map(|it| it.parse::<f64>().unwrap() / 1e6).collect();
        assert_eq!(stamps.len(), PASSES);
        median(stamps.windows(2).map(|pair| pair[1] - pair[0]).collect())
    };
    let status = median((0..5).map(|_| millis(|| git("status -s"))).collect());
    let of = |place: &str| format!("a pass {place} of 50,000 files (git status: {status:.0} ms)");
    vec![(of("in a worktree"), pass(true), "ms", 2000.0), (of("in a checkout"), pass(false), "ms", 2000.0)]
}

fn main() {
    let wanted = std::env::args().skip(1).find(|arg| arg != "--bench").unwrap_or_default();
    let cases = [
        ("replies", long_replies as fn() -> _),
        ("webhook", webhook),
        ("reload", reload),
        ("queue", long_queue),
        ("repository", large_repository),
    ];
    let figures = cases.into_iter().filter(|(name, _)| name.contains(&wanted)).flat_map(|(_, case)| case());
    let report = |(what, figure, unit, aim): &Figure| println!("{what:<62}{figure:>8.1} {unit:<6} (aim: under {aim})");
    // A time on a shared machine is told, and fails nothing.
    let missed: Vec<_> =
        figures.inspect(report).filter(|(_, figure, unit, aim)| figure >= aim && *unit == "MiB").collect();
    assert_eq!(missed, []);
}
