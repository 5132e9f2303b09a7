//! The process table, from `/proc`.

use std::collections::{HashMap, HashSet};
use std::fs;

use rustix::process::{Pid, Signal, getpid, getppid, kill_process};

use super::keeper;

/// Set for everything that a run starts, so that its processes can be found even when their keeper is gone.
pub const MARK: &str = "LOOPD_MARK";
/// This link still opens after an upgrade has replaced the file.
pub const THIS_BINARY: &str = "/proc/self/exe";

struct Stat {
    parent: i32,
    session: i32,
    dead: bool,
    stopped: bool,
}

fn stat(pid: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the last bracket can hold anything.
    let fields = str::from_utf8(&bytes[memchr::memrchr(b')', &bytes)? + 1..]).ok()?;
    let [state, parent, _group, session, ..] = fields.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some(Stat {
        parent: parent.parse().ok()?,
        session: session.parse().ok()?,
        dead: state == "Z",
        stopped: state == "T",
    })
}

fn table() -> HashMap<i32, Stat> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, stat(pid)?)))
        .collect()
}

/// `roots`, and everything below them.
fn with_descendants(table: &HashMap<i32, Stat>, mut roots: Vec<i32>) -> HashSet<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for (pid, stat) in table {
        children.entry(stat.parent).or_default().push(*pid);
    }
    let mut found = HashSet::new();
    while let Some(pid) = roots.pop() {
        found.insert(pid);
        roots.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}

fn own_pid() -> i32 {
    getpid().as_raw_nonzero().get()
}

fn ancestry(pid: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(pid), |pid| stat(*pid).map(|stat| stat.parent).filter(|parent| *parent > 0)).take(4096)
}

fn send(pids: impl IntoIterator<Item = i32>, signals: &[Signal]) {
    for pid in pids.into_iter().filter_map(Pid::from_raw) {
        for signal in signals {
            // It may have gone already, which is the aim.
            let _ = kill_process(pid, *signal);
        }
    }
}

/// Whether this process's parent is stopped, as by Ctrl-Z.
pub fn is_parent_stopped() -> bool {
    getppid().and_then(|parent| stat(parent.as_raw_nonzero().get())).is_some_and(|stat| stat.stopped)
}

pub fn signal_descendants(signals: &[Signal]) {
    let own = own_pid();
    send(with_descendants(&table(), vec![own]).into_iter().filter(|pid| *pid != own), signals);
}

/// Kills the children of the children of `pid`.
pub fn kill_grandchildren(pid: Pid) {
    let table = table();
    let is_one = |stat: &Stat| table.get(&stat.parent).is_some_and(|it| it.parent == pid.as_raw_nonzero().get());
    send(table.iter().filter(|(_, stat)| is_one(stat)).map(|(pid, _)| *pid), &[Signal::KILL]);
}

/// Kills what a keeper that was itself killed has left: whatever carries `mark` or is in the keeper's session, with
/// its descendants.
pub fn kill_strays(mark: &str, keeper: Option<i32>) {
    let entry = format!("{MARK}={mark}");
    let marked = |pid: i32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|env| env.split(|byte| *byte == 0).any(|it| it == entry.as_bytes()))
    };
    // A daemon that a run restarted carries that run's mark.
    let spared: HashSet<i32> = ancestry(own_pid()).collect();
    // Strays may fork while the list is made, so it is made again until it is empty.
    for _ in 0..20 {
        let mut table = table();
        table.retain(|pid, stat| !stat.dead && !spared.contains(pid));
        let roots =
            table.iter().filter(|(pid, stat)| Some(stat.session) == keeper || marked(**pid)).map(|(pid, _)| *pid);
        let strays = with_descendants(&table, roots.collect());
        if strays.is_empty() {
            return;
        }
        send(strays, &[Signal::KILL]);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// Whether `pid` descends from a keeper of the home with this tag.
pub fn is_inside_run(pid: i32, tag: &str) -> bool {
    let command = format!("{}\0{tag}\0", keeper::NAME);
    ancestry(pid)
        .any(|pid| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.starts_with(command.as_bytes())))
}
