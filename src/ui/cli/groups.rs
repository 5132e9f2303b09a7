//! The list of commands in `loopctl --help`: by what a person is doing, and each as an example.

use super::style::{BOLD, paint};

type Group = (&'static str, &'static [(&'static str, &'static str)]);

pub const GROUPS: [Group; 7] = [
    (
        "Every day",
        &[
            ("add fix.toml", "Add or update a routine"),
            ("status", "Each routine's state, next time and spend"),
            ("digest --since 8h", "The night on one screen"),
            ("logs -f fix", "Follow a run, or see its prompt"),
            ("tell 12 use Postgres", "Give a loop your word"),
            ("diff 12 --pass 3", "What a run or a pass changed"),
            ("merge 12", "Merge a run's branch"),
        ],
    ),
    (
        "Start work",
        &[
            ("init ralph", "Write a routine to start from"),
            ("check fix.toml", "Explain a routine, and add nothing"),
            ("loop 10m check the deploy", "Add a routine from a /loop line"),
            ("start fix --wait", "Start a run now"),
            ("run fix.toml", "Run once in this terminal"),
        ],
    ),
    (
        "Answer a run",
        &[
            ("inbox", "Questions, findings and failures"),
            ("reply 12 the second", "Answer its question"),
            ("approve 12", "Accept its spec or its work"),
            ("reject 12 add a test", "Send that back"),
        ],
    ),
    (
        "Steer and stop",
        &[
            ("pause 12", "Hold a run, a routine or --all"),
            ("resume 12", "Let that go on"),
            ("undo 12 --to 2", "Put its branch back to the end of a pass"),
            ("attach 12", "Step into its agent's conversation"),
            ("restart fix", "Go on in a new conversation"),
            ("continue 12 --passes 5", "Reopen a loop that has stopped"),
            ("retry 7", "Queue an event again"),
            ("stop 12", "Cancel a run"),
            ("rm fix", "Remove a routine"),
        ],
    ),
    (
        "Look closer",
        &[
            ("show 12", "One run, with its passes"),
            ("runs --outcome failed", "List and search runs"),
            ("events", "Events, and what became of each"),
            ("usage --by day", "Tokens and dollars"),
            ("next fix", "When a routine next starts"),
            ("ui", "Open the dashboard"),
        ],
    ),
    (
        "Set up and look after",
        &[
            ("doctor", "Look over agents, keys and channels"),
            ("install-service", "Write a systemd user unit"),
            ("install-skill", "Teach your agents to write routines"),
            ("import openclaw", "Turn another tool's jobs into routines"),
            ("reload", "Read the config and the routines again"),
            ("notify-test phone", "Send a test message"),
            ("pr 12", "Open a pull request for a run's branch"),
            ("gc", "Clear away worktrees and merged branches"),
            ("token", "Make a token for the API"),
        ],
    ),
    (
        "For shells and editors",
        &[
            ("completions bash", "Print completions"),
            ("man ./man1", "Write the man pages"),
            ("schema routine", "Print a JSON Schema"),
            ("help tell", "All about one command"),
        ],
    ),
];

/// A template for clap.
pub fn template() -> String {
    let group = |(title, rows): &Group| {
        let rows: String = rows.iter().map(|(example, what)| format!("  {example:<27}{what}\n")).collect();
        format!("{}\n{rows}\n", paint(BOLD, format!("{title}:")))
    };
    let groups: String = GROUPS.iter().map(group).collect();
    format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{}\n{{options}}{{after-help}}",
        paint(BOLD, "Options:")
    )
}
