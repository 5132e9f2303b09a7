//! The `loopctl` binary: a file for each verb, or for a few that belong together.

mod add;
mod args;
mod branches;
mod check;
mod client;
mod complete;
mod control;
mod digest;
mod doctor;
mod events;
mod experiments;
mod files;
mod groups;
mod help;
mod import;
mod inbox;
mod init;
mod line;
mod logs;
mod next;
mod outline;
mod people;
mod run;
mod runs;
mod service;
mod skill;
mod status;
mod steering;
mod story;
mod style;
mod ui;
mod usage;
mod watch;

use std::process::ExitCode;
use std::sync::Arc;

use clap::FromArgMatches;

use self::args::{Args, InboxVerb, Verb};
use self::client::Client;
pub use self::style::complain;
use crate::daemon::command::{Command, Receipt};
use crate::daemon::service::Service;
use crate::model::fault::{FaultKind, Result};
use crate::model::id::Target;
use crate::model::story::{Extension, Word};
use crate::rules::routine;
use crate::system::os::places::Places;
use crate::system::os::processes::is_inside_run;
use crate::system::os::runtime::block_on;

struct Cli {
    places: Arc<Places>,
    client: Client,
    json: bool,
}

pub fn main() -> Result<ExitCode> {
    let Args { mut home, mut json, verb } =
        Args::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    // A line's flags may stand anywhere in it, even inside one argument, so it is not clap that reads them.
    if let Verb::Loop { words } = &verb {
        let flags = routine::line::parse(words)?.flags;
        if flags.has("--help") {
            let mut command = help::command();
            command
                .find_subcommand_mut("loop")
                .into_iter()
                .for_each(|verb| style::say(&verb.render_long_help().to_string()));
            return Ok(ExitCode::SUCCESS);
        }
        home = flags.get("--home").map(Into::into).or(home);
        json |= flags.has("--json");
    }
    let done = |()| ExitCode::SUCCESS;
    // These need no home, as where a package is built.
    match &verb {
        Verb::Schema { which } => return help::schema(*which).map(done),
        Verb::Completions { shell } => return complete::script(*shell).map(done),
        Verb::Complete { words } => return complete::offer(words, home).map(done),
        Verb::Man { dir } => return help::man(dir).map(done),
        _ => {}
    }
    let places = Arc::new(Places::find(home)?);
    crate::system::os::helper::serve_home(places.tag());
    block_on(async {
        let cli = Cli { client: Client::new(Arc::clone(&places), json)?, places, json };
        match verb {
            Verb::Schema { .. } | Verb::Completions { .. } | Verb::Complete { .. } | Verb::Man { .. } => {
                Ok(ExitCode::SUCCESS)
            }
            Verb::Loop { words } => cli.line(&routine::line::parse(&words)?).await.map(done),
            Verb::Add { files, name, replace, into } => cli.add(&files, name, replace, into).await.map(done),
            Verb::Check { files } => cli.check(&files).map(done),
            Verb::Import(import) => cli.import(&import),
            Verb::InstallSkill { print } => cli.install_skill(print),
            Verb::Next { routine, from, count } => cli.next(&routine, from, count).await.map(done),
            Verb::Run { file } => cli.run(&file).await,
            Verb::Status { name, watch: false } => cli.status(name).await.map(done),
            Verb::Status { name, watch: true } => cli.watch(name).await.map(done),
            Verb::Ui { no_open } => cli.ui(!no_open).await.map(done),
            Verb::Token { revoke } => cli.token(revoke).await.map(done),
            Verb::Restart { name } => cli.restart(&name).await.map(done),
            Verb::Start { name, wait, all_tasks } => cli.start(&name, wait, all_tasks).await,
            Verb::Inbox { verb: Some(InboxVerb::Read { ids, .. }), .. } => cli.mark_read(ids).await.map(done),
            Verb::Inbox { verb: None, all, count } => cli.inbox(all, count).await.map(done),
            Verb::NotifyTest { channels } => cli.notify_test(channels).await,
            Verb::Stop { target, .. } => cli.stop(target).await.map(done),
            Verb::Continue { run, passes, budget } => {
                cli.reopen(cli.client.run_id(run).await?, Extension { passes, budget }).await
            }
            Verb::Reply { run, text } => {
                cli.say(cli.client.run_id(run).await?, Word::Reply(text.join(" "))).await.map(done)
            }
            Verb::Approve { run } => cli.say(cli.client.run_id(run).await?, Word::Approve).await.map(done),
            Verb::Reject { run, text } => cli
                .say(cli.client.run_id(run).await?, Word::Reject((!text.is_empty()).then(|| text.join(" "))))
                .await
                .map(done),
            Verb::Tell { run, text, now } => cli.tell_run(cli.client.run_id(run).await?, text.join(" "), now).await,
            Verb::Undo { run, to } => cli.undo(cli.client.run_id(run).await?, to).await.map(done),
            Verb::Attach { run, print } => cli.attach(cli.client.run_id(run).await?, print).await,
            Verb::Digest { since } => cli.digest(since).await.map(done),
            Verb::Diff { run, stat, pass } => cli.diff(cli.client.run_id(run).await?, stat, pass).await.map(done),
            Verb::Merge { run } => cli.merge(cli.client.run_id(run).await?).await.map(done),
            Verb::Pr { run } => cli.propose(cli.client.run_id(run).await?).await.map(done),
            Verb::Gc => cli.gc().await,
            Verb::Init { template, file, given } => cli.init(template.as_deref(), file, given).map(done),
            Verb::Pause(which) => match which.target {
                Some(Target::Run(id)) => cli.hold(id).await.map(done),
                Some(Target::Routine(name)) => cli.switch("pause", Some(name), Command::Brake).await.map(done),
                None => cli.switch("pause", None, Command::Brake).await.map(done),
            },
            Verb::Resume(which) => match which.target {
                Some(Target::Run(id)) => cli.let_go(id).await.map(done),
                Some(Target::Routine(name)) => cli.switch("resume", Some(name), Command::ResumeAll).await.map(done),
                None => cli.switch("resume", None, Command::ResumeAll).await.map(done),
            },
            Verb::Rm { name } => cli.remove(&name).await.map(done),
            Verb::Reload => cli.reload().await,
            Verb::Runs { name, count, since, outcome, grep } => {
                cli.runs(name, since, outcome, grep, count).await.map(done)
            }
            Verb::Events { name, count } => cli.events(name, count).await.map(done),
            Verb::Retry { target } => cli.retry(target).await.map(done),
            Verb::Show { run } => cli.show(cli.client.run_id(run).await?).await.map(done),
            Verb::Logs { target, prompt: true, pass, .. } => {
                cli.prompt(cli.client.run_id(target).await?, pass).await.map(done)
            }
            Verb::Logs { target, follow, .. } => cli.logs(target, follow).await.map(done),
            Verb::Usage { name, since, by, csv } => cli.usage(name, since, by, csv).await.map(done),
            Verb::Doctor => cli.doctor().await,
            Verb::InstallService { print } => cli.install_service(print).map(done),
        }
    })
}

impl Cli {
    /// Prints `value` as JSON, or else what `text` makes of it.
    fn print<T: serde::Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) {
        style::say(&if self.json { serde_json::to_string_pretty(value).unwrap_or_default() } else { text(value) });
    }

    async fn alone(&self) -> Result<Service> {
        self.refuse_inside_run()?;
        Service::alone(Arc::clone(&self.places)).await
    }

    /// Sends a command to the daemon. With none, the service takes the few that need none.
    async fn command_anyhow(&self, path: &str, body: &impl serde::Serialize, command: Command) -> Result<Receipt> {
        let needs_history = !matches!(command, Command::Brake);
        self.post_or(path, body, needs_history, async |service| service.command(command).await).await
    }

    /// Asks the daemon, or with none, has the service do it `here`.
    async fn post_or<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        body: &impl serde::Serialize,
        needs_history: bool,
        here: impl AsyncFnOnce(Service) -> Result<T>,
    ) -> Result<T> {
        match self.client.change(reqwest::Method::POST, path, body).await {
            Err(down) if down.kind == FaultKind::DaemonDown && (!needs_history || self.places.database().exists()) => {
                here(self.alone().await?)
                    .await
                    .map_err(|fault| if fault.kind == FaultKind::DaemonDown { down } else { fault })
            }
            reply => reply,
        }
    }

    /// For the changes that do not go through the daemon, which would refuse them itself.
    fn refuse_inside_run(&self) -> Result<()> {
        let pid = rustix::process::getpid().as_raw_nonzero().get();
        if is_inside_run(pid, &self.places.tag()) { Err(crate::ui::api::inside_run()) } else { Ok(()) }
    }
}

/// Runs `each` over all the files, so that every bad one is reported. The last fault is left for the caller to print.
fn all_or_faults<T, F>(files: &[F], each: impl FnMut(&F) -> Result<T>) -> Result<Vec<T>> {
    let (mut values, mut fault) = (Vec::new(), None);
    for result in files.iter().map(each) {
        match result {
            Ok(value) => values.push(value),
            Err(new) => fault.replace(new).iter().for_each(complain),
        }
    }
    fault.map_or(Ok(values), Err)
}
