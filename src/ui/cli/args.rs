//! `loopctl`'s command line.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
use strum::VariantNames;

use crate::daemon::report::Grouping;
use crate::model::fault::Diagnostic;
use crate::model::id::{RoutineName, Target};
use crate::model::limit::{Amount, Unit};
use crate::model::period::Moment;
use crate::model::run::Outcome;
use crate::model::since::Since;

/// Adds routines to loopd, and shows what they do and spend.
#[derive(Parser)]
#[command(name = "loopctl", version)]
#[command(
    after_help = "Where a command takes a RUN, a routine's NAME stands for its latest.\n\nExit codes: 0 success, 1 failure, 2 bad usage or input, 3 a change needs loopd and it is down."
)]
pub struct Args {
    /// The daemon's home [default: $LOOPD_HOME, else the XDG folders]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Add or update routines: TOML files, Markdown checklists as they are, or every routine in a folder
    Add {
        #[arg(required = true, value_name = "FILE|DIR")]
        files: Vec<PathBuf>,
        /// Add the file under this name
        #[arg(long)]
        name: Option<RoutineName>,
        /// Take over a name that another file holds
        #[arg(long)]
        replace: bool,
        /// Have this run take the new revision from its next step, with its branch, spend and history
        #[arg(long, value_name = "RUN|NAME")]
        into: Option<Target>,
    },
    /// Add a routine from a /loop, /goal or /ralph-loop line
    #[command(after_help = LOOP_HELP)]
    Loop {
        /// The line, as one argument or many
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Validate and explain routines, with no daemon
    Check {
        #[arg(required = true, value_name = "FILE|DIR")]
        files: Vec<PathBuf>,
    },
    /// Write a routine file for each job of another tool, and list what did not carry over; it adds none
    Import(super::import::Import),
    /// Teach your agents to write routines, so that you can say "keep at this overnight" to them
    InstallSkill {
        /// Print the skill, and write nothing
        #[arg(long)]
        print: bool,
    },
    /// List when a routine next starts
    Next {
        #[arg(value_name = "FILE|NAME")]
        routine: PathBuf,
        /// List the times strictly after this one [default: now]
        #[arg(long, value_name = "INSTANT")]
        from: Option<Moment>,
        /// How many
        #[arg(short = 'n', long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000))]
        count: u32,
    },
    /// Run a routine once in the foreground, with or without a daemon
    Run { file: PathBuf },
    /// Show each routine's state, next time, last outcome and spend
    Status {
        name: Option<RoutineName>,
        /// Keep it up to date until Ctrl-C
        #[arg(short, long)]
        watch: bool,
    },
    /// Sign in to the dashboard, and open it in a browser
    Ui {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Start a run now, whatever the schedule; `when` and budgets still apply
    Start {
        name: RoutineName,
        /// Wait for the run, and exit by its outcome
        #[arg(long)]
        wait: bool,
        /// Take every task of a checklist, due or not
        #[arg(long)]
        all_tasks: bool,
    },
    /// Have a routine's agent go on in a new conversation, when it has drifted or stalled
    Restart { name: RoutineName },
    /// Cancel runs; their routines stay active
    Stop {
        #[arg(value_name = "NAME|RUN", required_unless_present = "all")]
        target: Option<Target>,
        /// Every run
        #[arg(long, conflicts_with = "target")]
        all: bool,
    },
    /// Give a loop your word, for its next pass and each one after it; one that has ended is reopened
    Tell {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        #[arg(required = true)]
        text: Vec<String>,
        /// Cut the pass at work short; it does not count toward `max_passes`
        #[arg(long)]
        now: bool,
    },
    /// Put a run's branch back to the end of a pass; what is undone stays reachable, and spend is never undone
    Undo {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        /// 0 is the start [default: the last pass but one]
        #[arg(long, value_name = "PASS")]
        to: Option<u32>,
    },
    /// Hold a run, and open its agent's own interface on its conversation, in its folder; that is not metered
    Attach {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        /// Only print the command; the run stays held until `resume RUN`
        #[arg(long)]
        print: bool,
    },
    /// Show the night on one screen: what needs you, what was delivered, what failed, and what it cost
    Digest {
        /// Such as 8h, 22:00, yesterday or 2027-01-04 [default: 24h]
        #[arg(long, value_name = "WHEN", value_parser = since)]
        since: Option<String>,
    },
    /// Reopen a loop that a limit stopped, or that was cancelled
    Continue {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        /// How many more passes it gets [default: `max_passes` again, if it reached that]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        passes: Option<u32>,
        /// How much more it may spend, such as 500k or '$5'
        #[arg(long, value_name = "AMOUNT", value_parser = Unit::read_amount)]
        budget: Option<Amount>,
    },
    /// Answer a run's question
    Reply {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Accept the spec or the work that a run waits with; this merges nothing
    Approve {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
    },
    /// Send the spec or the work back with TEXT; with none, cancel the run
    Reject {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        text: Vec<String>,
    },
    /// Show what a run changed in its worktree
    Diff {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
        /// Only which files, and how much
        #[arg(long)]
        stat: bool,
        /// Only what this pass changed; it needs git, and no worktree
        #[arg(long, value_name = "N")]
        pass: Option<u32>,
    },
    /// Merge a run's branch into what you have checked out; on a conflict nothing changes
    Merge {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
    },
    /// Push a run's branch and open a pull request for it, or bring its pull request up to date
    Pr {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
    },
    /// Remove the worktrees of runs that have ended, and the branches that are merged
    Gc,
    /// Write a routine to start from; with no TEMPLATE, list them
    Init {
        template: Option<String>,
        /// [default: TEMPLATE.toml]
        file: Option<PathBuf>,
        #[command(flatten)]
        given: super::init::Given,
    },
    /// Start no more runs of NAME, or hold one RUN; with --all, the brake, which also stops the passes at work
    Pause(Which),
    /// Undo a pause, end an `attach`, end a wait for a provider, or start a finished routine over
    Resume(Which),
    /// Remove a routine and cancel its runs; its history and spend stay
    Rm { name: RoutineName },
    /// Read config.toml and the routines folders again
    Reload,
    /// List runs, newest first
    Runs {
        name: Option<RoutineName>,
        /// Only those that are open, or have ended since: 8h, 22:00, yesterday or 2027-01-04
        #[arg(long, value_name = "WHEN", value_parser = since)]
        since: Option<String>,
        /// Only those that ended so
        #[arg(long, value_parser = PossibleValuesParser::new(Outcome::VARIANTS).try_map(|it| it.parse::<Outcome>()))]
        outcome: Option<Outcome>,
        /// Only those with this text in a reply or a reason, in either case
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        grep: Option<String>,
        /// How many
        #[arg(short = 'n', long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// List events and what became of each, newest first
    Events {
        /// Only this routine's
        name: Option<RoutineName>,
        /// How many
        #[arg(short = 'n', long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Queue an event again, or all of a routine's that failed or were cancelled
    Retry {
        #[arg(value_name = "EVENT|NAME")]
        target: Target,
    },
    /// Show one run, with its passes
    Show {
        #[arg(value_name = "RUN|NAME")]
        run: Target,
    },
    /// Print the transcript of a run, or of a routine's latest
    Logs {
        #[arg(value_name = "RUN|NAME")]
        target: Target,
        /// Keep printing until the run ends
        #[arg(short, long)]
        follow: bool,
        /// Print what the agent was sent instead
        #[arg(long, conflicts_with = "follow")]
        prompt: bool,
        /// Of this pass [default: the last]
        #[arg(long, value_name = "N", requires = "prompt")]
        pass: Option<u32>,
    },
    /// Sum up the ledger
    Usage {
        /// Only this routine
        name: Option<RoutineName>,
        /// Only from this day on, such as 2027-01-04
        #[arg(long, value_name = "DATE")]
        since: Option<jiff::civil::Date>,
        /// What to sum by
        #[arg(long, default_value_t)]
        by: Grouping,
        /// Print CSV, with exact numbers
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
    /// List the questions, approvals, findings and failures that are unread
    Inbox {
        #[command(subcommand)]
        verb: Option<InboxVerb>,
        /// Those that are read too
        #[arg(long)]
        all: bool,
        /// How many
        #[arg(short = 'n', long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Send a test message to these channels, or to all
    NotifyTest {
        #[arg(value_name = "CHANNEL")]
        channels: Vec<String>,
    },
    /// Look over the agents, their keys and meters, the channels, the service and the database
    Doctor,
    /// Write a systemd user unit for the loopd beside this loopctl
    InstallService {
        /// Print the unit, and write nothing
        #[arg(long)]
        print: bool,
    },
    /// Print a new token for the API and the metrics on the TCP port
    Token {
        /// End every token, link and sign-in instead
        #[arg(long)]
        revoke: bool,
    },
    /// Print a JSON Schema for an editor, or the OpenAPI file
    Schema { which: Document },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the names and ids that may follow these words, for the shells' completions
    #[command(hide = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Document {
    Routine,
    Config,
    Openapi,
}

/// It stays a text, as the daemon reads it in its own zone.
fn since(text: &str) -> Result<String, Diagnostic> {
    text.parse::<Since>().map(|_| text.to_owned())
}

#[derive(Subcommand)]
pub enum InboxVerb {
    /// Mark items as read
    Read {
        #[arg(value_name = "ID", required_unless_present = "all")]
        ids: Vec<i64>,
        /// Every item
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
}

pub const LOOP_HELP: &str = "\
Flags of the line:
      --dry-run                  Show what it means, and add nothing
      --toml                     Print it as a routine file, and add nothing
      --until-shell CMD          The goal is that CMD succeeds
      --completion-promise TEXT  The goal is that the agent promises TEXT
      --max-iterations N         At most N passes, or N runs if it has a cadence; 0 is no limit
      --budget AMOUNT            The most that it may spend in all, such as 500k or '$5'
      --expires TIME             When it ends by itself, or `never` [default: 7d]
      --dir DIR                  Where it works [default: here]
      --worktree                 Each run works on a branch of its own
      --name NAME, --replace, --agent AGENT, --model MODEL";

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    #[arg(value_name = "NAME|RUN")]
    pub target: Option<Target>,
    /// Every routine
    #[arg(long)]
    all: bool,
}
