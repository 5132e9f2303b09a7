//! How late jobs start: one each second, and 200 at once.

use std::path::Path;

use crate::daemon::{Daemon, home_with};
use crate::gauges::{job, now, percentile, sleep_until, stamps};
use crate::harness::until;
use crate::others::{PEERS, Peer, Plan};
use crate::target;

pub const SECONDS: f64 = 100.0;
const AT_ONCE: usize = 200;
const ROUNDS: usize = 5;

/// Prints p50 and p99 in milliseconds, and returns the first. The first starts, on cold caches, are left out.
pub fn report(name: &str, file: &Path, phase: f64) -> f64 {
    let late: Vec<_> = stamps(file).iter().skip(3).map(|stamp| (stamp - phase).fract() * 1000.0).collect();
    let [median, tail] = [50, 99].map(|percent| percentile(&late, percent));
    println!("  {name:<28} p50 {median:>6.2} ms   p99 {tail:>6.2} ms   {} starts", late.len());
    median
}

/// All together, each in its own part of the second.
pub fn lateness() {
    let phase_of = |peer| match peer {
        Peer::Floor => 0.6,
        Peer::Apscheduler => 0.85,
        Peer::TokioCron | Peer::Systemd => 0.0,
    };
    let start = |&peer: &Peer| {
        let dir = tempfile::tempdir().unwrap();
        (peer, peer.start(Plan { jobs: 1, first: now().ceil() + 1.0 + phase_of(peer), repeats: true }, dir.path()), dir)
    };
    let peers: Vec<_> = PEERS.iter().map(start).collect();
    let daemon = Daemon::start(home_with(0));
    let phase = daemon.tick(0.4);
    sleep_until(now() + SECONDS + 3.0);
    let own = report("loopd", &daemon.home.path("stamps"), phase);
    let mut medians = Vec::new();
    for (peer, running, dir) in peers {
        medians.push((peer, report(peer.name(), &dir.path().join("stamps"), phase_of(peer))));
        peer.stop(running);
    }
    for (peer, median) in medians {
        match peer {
            Peer::Floor => target("within 1.3 times the bare loop", own, 1.3 * median),
            Peer::Apscheduler => target("no later than APScheduler", own, median),
            Peer::TokioCron | Peer::Systemd => {}
        }
    }
}

fn last_start(file: &Path, due: f64) -> f64 {
    sleep_until(due + 1.5);
    until("every job", || stamps(file).len() == AT_ONCE);
    (percentile(&stamps(file), 100) - due) * 1000.0
}

fn own_burst(max_concurrent: usize) -> f64 {
    let (home, due) = (home_with(0), now().ceil() + 2.0);
    let at = jiff::Timestamp::from_second(due as i64).unwrap();
    let routine = format!("at = '{at}'\nshell = '{}'", job(&home.path("stamps")));
    (0..AT_ONCE).for_each(|index| home.write(&format!("../home/routines/r{index}.toml"), &routine));
    home.write("../home/config.toml", format!("max_concurrent = {max_concurrent}"));
    let daemon = Daemon::start(home);
    last_start(&daemon.home.path("stamps"), due)
}

fn peer_burst(peer: Peer) -> f64 {
    let (dir, due) = (tempfile::tempdir().unwrap(), now().ceil() + 3.0);
    let running = peer.start(Plan { jobs: AT_ONCE, first: due, repeats: false }, dir.path());
    let last = last_start(&dir.path().join("stamps"), due);
    peer.stop(running);
    last
}

/// One after the other, as each takes the whole machine.
pub fn burst() {
    let median = |name: &str, round: &dyn Fn() -> f64| {
        let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
        let [least, median, most] = [0, 50, 100].map(|percent| percentile(&rounds, percent));
        println!("  {name:<28} last start after {median:>5.0} ms   ({least:.0} to {most:.0})");
        median
    };
    let own = median("loopd, max_concurrent = 200", &|| own_burst(AT_ONCE));
    median("loopd, max_concurrent = 4", &|| own_burst(4));
    for (peer, last) in PEERS.iter().map(|&peer| (peer, median(peer.name(), &|| peer_burst(peer)))).collect::<Vec<_>>()
    {
        match peer {
            Peer::Floor => target("within 1.3 times the bare loop", own, 1.3 * last),
            _ => target(&format!("ahead of {}", peer.name()), own, last),
        }
    }
}
