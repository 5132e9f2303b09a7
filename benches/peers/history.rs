//! Whether a long history slows anything down.

use crate::daemon::{Daemon, home_with};
use crate::gauges::{job, now, percentile, sleep_until, stamps};
use crate::harness::{agent, until};
use crate::target;

/// Ten routines with budgets, whose runs each have a pass and a call, and are spread over 80 days.
fn with_runs(runs: u32) -> Daemon {
    let home = home_with(0);
    home.write("../home/config.toml", "[budget]\ntokens_total = '900M'");
    let keys = format!("dir = '{}'\n[budget]\ntokens_per_month = '900M'", home.path("").display());
    let routine = agent(&job(&home.path("stamps")), &keys);
    (0..10).for_each(|index| home.write(&format!("../home/routines/r{index}.toml"), &routine));
    let Daemon { process, home, .. } = Daemon::start(home);
    drop(process);
    let (first, step) = ((now() as i64 - 80 * 86_400) * 1000, 80 * 86_400_000 / i64::from(runs));
    let fill = format!(
        "BEGIN;
        WITH RECURSIVE n (i, at) AS (SELECT 1, {first} UNION ALL SELECT i + 1, at + {step} FROM n WHERE i < {runs})
        INSERT INTO runs (routine, revision, cause, state, outcome, reason, count, due_at, last_due_at, started_at, ended_at, tokens)
        SELECT 'r' || (i % 10), 1, 'schedule', 'ended', 'ok', 'the agent replied', 1, at, at, at, at + 9, 100 FROM n;
        INSERT INTO passes (run, number, started_at, ended_at, outcome, reply) SELECT id, 1, due_at, ended_at, 'ok', 'Done.' FROM runs;
        INSERT INTO ledger SELECT id, 1, 'c', due_at, date(due_at / 1000, 'unixepoch'), 'm', 90, 10, 0, 0, 100, 0, 5 FROM runs;
        INSERT INTO spend SELECT routine, day, model, count(*), sum(input), sum(output), 0, 0, sum(ledger.tokens), 0,
            sum(ledger.usd), count(*) FROM ledger JOIN runs ON id = run GROUP BY 1, 2, 3;
        COMMIT"
    );
    rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap().execute_batch(&fill).unwrap();
    Daemon::start(home)
}

/// From the order to the start of the agent's process, through every budget.
fn admission(daemon: &Daemon) -> f64 {
    let (file, asked) = (daemon.home.path("stamps"), now());
    daemon.ask("POST /v1/routines/r0/start");
    until("the run", || daemon.home.status("r0")["open_run"].is_null());
    (stamps(&file).pop().unwrap() - asked) * 1000.0
}

pub fn history() {
    let daemons = [1000, 1_000_000].map(with_runs);
    println!("  start-up: {:.2} s with 1,000 runs, {:.2} s with 1,000,000", daemons[0].start_up, daemons[1].start_up);
    sleep_until(now() + 10.0);
    rustix::fs::sync();
    let compare = |what: &str, time: &dyn Fn(&Daemon) -> f64| {
        let (few, many): (Vec<_>, Vec<_>) = (0..100).map(|_| (time(&daemons[0]), time(&daemons[1]))).unzip();
        let [few, many] = [few, many].map(|samples| percentile(&samples, 50));
        target(&format!("{what} takes {few:.2} ms with 1,000 runs, and at most twice that"), many, 2.0 * few);
    };
    let filters = ["runs?since=1h", "runs?since=70d", "runs?outcome=ok", "runs?outcome=failed", "runs?grep=done"];
    for route in ["status", "runs", "runs?routine=r3", "usage", "usage?by=day"].into_iter().chain(filters) {
        compare(route, &|daemon| daemon.ask(&format!("GET /v1/{route}")));
    }
    compare("admission", &admission);
    for route in ["digest", "runs?grep=nowhere&since=1d", "runs?grep=nowhere"] {
        let samples: Vec<_> = (0..5).map(|_| daemons[1].ask(&format!("GET /v1/{route}"))).collect();
        println!("  {route} takes {:.0} ms with 1,000,000 runs", percentile(&samples, 50));
    }
}
