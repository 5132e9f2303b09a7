//! A pass that a released daemon and its worker have left in Temporal. `RELEASED` names the folder of those binaries.

#![cfg(feature = "temporal")]

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::harness::{Home, until};
use crate::outside::pools::failures::{assert_made_once_and_booked, in_mid_pass};
use crate::outside::pools::farm::Farm;
use crate::provider::Step;

fn install(home: &Home, folder: &Path) {
    for program in ["loopd", "loopctl"] {
        fs::remove_file(home.path(&format!("../bin/{program}"))).unwrap();
        home.link(program, &folder.join(program));
    }
}

#[test]
#[ignore = "needs Temporal, and the binaries of a release"]
fn a_pass_that_a_release_began_is_made_once_and_booked() {
    let released = PathBuf::from(std::env::var_os("RELEASED").expect("RELEASED names a folder of binaries"));
    let current = Path::new(env!("CARGO_BIN_EXE_loopd")).parent().unwrap();
    for is_worker_upgraded in [false, true] {
        let mut farm = Farm::new("1m");
        farm.daemon.end(Signal::TERM);
        fs::remove_file(farm.daemon.path("../home/loopd.db")).unwrap();
        farm.add_worker(1, "");
        farm.workers[0].end(Signal::TERM);
        [&farm.daemon, &farm.workers[0]].iter().for_each(|home| install(home, &released));
        farm.daemon.start();
        farm.start_worker(0);
        let provider = in_mid_pass(&farm, Step::Say("Done."), "loop.until = 'test -e trace'");

        farm.daemon.end(Signal::TERM);
        install(&farm.daemon, current);
        if is_worker_upgraded {
            farm.workers[0].end(Signal::TERM);
            install(&farm.workers[0], current);
            farm.start_worker(0);
        }
        farm.daemon.start();
        until("it to follow", || farm.daemon.ok("logs 1").contains("following"));
        provider.release();
        assert_made_once_and_booked(&farm, &provider, "verified");
    }
}
