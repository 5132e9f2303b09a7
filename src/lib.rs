//! loopd runs coding agents on a schedule, within a budget, until a check holds.
//!
//! This library is only the body of the two binaries. `docs/architecture.md` is the map.

#![cfg_attr(
    not(feature = "temporal"),
    allow(dead_code, reason = "only workers use some of it; lint with all features")
)]

mod daemon;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod model;
mod rules;
mod system;
mod ui;
mod work;

use std::process::ExitCode;

/// The whole of the `loopd` binary.
pub fn loopd() -> ExitCode {
    run_as_helper().unwrap_or_else(|| exit(ui::loopd::main()))
}

/// The whole of the `loopctl` binary.
pub fn loopctl() -> ExitCode {
    run_as_helper().unwrap_or_else(|| exit(ui::cli::main()))
}

/// Either binary starts copies of itself, under other names, for the work that needs a process of its own.
fn run_as_helper() -> Option<ExitCode> {
    system::os::keeper::run_if_called()
        .or_else(system::os::jail::porter::run_if_called)
        .or_else(work::builtin::run_if_called)
        .or_else(work::meter::prices::run_if_called)
}

fn exit(result: model::fault::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|fault| {
        ui::cli::complain(&fault);
        fault.exit_code().into()
    })
}
