//! Whether each agent is there, can make a call, how it pays, and which meter that gives.

use std::path::{Path, PathBuf};

use super::{Finding, Level, first_line, output_of};
use crate::daemon::report::AgentSetup;
use crate::model::agent::{AgentKind, Profile};
use crate::model::config::Config;
use crate::system::load::Surroundings;
use crate::ui::cli::style::METERS;
use crate::work::agent::kinds::Answer;
use crate::work::agent::{self, choice};

pub(super) async fn agent(setup: AgentSetup, config: &Config, around: &Surroundings) -> Finding {
    let is_default = setup.name.eq_ignore_ascii_case(&around.default_agent(config));
    let finding = |level, detail: String| Finding::new("agents", &setup.name, level, detail);
    let Some(profile) = config.agents.get(&setup.name) else {
        return finding(Level::Warning, "config.toml no longer has it; run `loopctl reload`".to_owned());
    };
    let is_asked_for = *profile != Profile::of(profile.kind) || (is_default && config.default_agent.is_some());
    let lacking = if is_asked_for { Level::Problem } else { Level::Absent };
    let program = around.find(&profile.program, &profile.env);
    let found = match program.clone() {
        _ if profile.kind.is_built_in() => Ok("built in".to_owned()),
        Some(program) => version(profile, program).await,
        None => return finding(lacking, choice::missing_program(profile, true).to_string()),
    };
    let mut finding = match found {
        Ok(found) => finding(Level::Absent, found + if is_default { " (the default)" } else { "" }),
        Err(why) => finding(Level::Problem, why),
    };
    let here = choice::route(around, profile);
    let only_here = here.key.filter(|_| setup.key.is_none()).map(|key| key.place());
    let metering = format!("{} meter, as {} ({METERS})", setup.metering.meter, setup.metering.why);
    match (setup.problem, program) {
        (Some(problem), _) => finding.add(lacking, [problem]),
        _ if setup.can_call && setup.pays.is_none() && agent::of(profile.kind).facts().login.is_chatgpt => {
            let doubt =
                format!("it can make a call only if its server asks for no key, as it pays {}", setup.pays_note);
            finding.add(Level::Warning, [doubt, metering]);
        }
        _ if setup.can_call && setup.pays.is_none() && profile.kind == AgentKind::Acp => finding.add(
            Level::Ok,
            ["it is installed; only a run shows whether it speaks ACP and is logged in".to_owned(), metering],
        ),
        _ if setup.can_call => {
            finding.add(Level::Ok, [format!("it can make a call, and pays {}", setup.pays_note), metering])
        }
        (None, Some(program)) if here.payment.is_none() && says_it_is_logged_in(profile, &program).await => {
            finding.add(Level::Ok, ["it can make a call, with a login that only it can read".to_owned(), metering]);
        }
        _ => finding
            .add(if is_default || is_asked_for { Level::Problem } else { Level::Warning }, [setup.pays_note, metering]),
    }
    let hint = |name| format!("{name} is set here, and not for the daemon; put it in the `env_file` of config.toml");
    finding.add(Level::Warning, only_here.map(hint).into_iter().chain(setup.hold));
    finding
}

/// For a login in a place that loopd does not read, such as a keyring.
async fn says_it_is_logged_in(profile: &Profile, program: &Path) -> bool {
    let Some(question) = agent::of(profile.kind).facts().login.question else { return false };
    let args: Vec<_> = profile.leading_args.iter().map(String::as_str).chain(question.args.iter().copied()).collect();
    output_of(program, &args, &profile.env).await.is_some_and(|said| {
        (question.is_yes)(&Answer { has_succeeded: said.has_succeeded(), stdout: &said.stdout, stderr: &said.stderr })
    })
}

/// Any other program may take `--version` for a prompt, and is not asked.
async fn version(profile: &Profile, program: PathBuf) -> Result<String, String> {
    if profile.kind.is_any_program() {
        return Ok(program.display().to_string());
    }
    let args: Vec<_> = profile.leading_args.iter().map(String::as_str).chain(["--version"]).collect();
    let version = first_line(&program, &args).await.filter(|line| line.contains(|c: char| c.is_ascii_digit()));
    let silent = || format!("{} does not tell its version; run it with --version to see why", program.display());
    version.map(|version| format!("{version}, at {}", program.display())).ok_or_else(silent)
}
