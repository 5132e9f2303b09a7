//! `on`: the events that wake a routine.

use super::agent::variable_name;
use super::check::glob;
use super::paths::Paths;
use super::schedule::interval;
use super::table::{Keys, Table, Value};
use crate::model::event::{Chain, FileWatch, Hook, MAX_TOLD, Pacing, Source, Subscription};
use crate::model::fault::Diagnostic;
use crate::model::issue::IssueWatch;
use crate::model::period::Period;
use crate::model::proposal::Hosted;
use crate::model::pull::{GITHUB, Permissions, PullWatch, Which};
use crate::model::text::quoted;
use crate::rules::address::is_plain;

const MAX_TRIGGERS: usize = 100;
const PACING: [&str; 4] = ["min_gap", "max_per_hour", "batch", "retries"];
const OPTIONS: [(&str, &[&str]); 5] = [
    ("file", &["settle", "ignore", "existing", "ignore_own"]),
    ("webhook", &["secret_env"]),
    ("after", &["outcomes", "on_change"]),
    ("github_pr", &["poll", "bots", "remote", "push", "reply", "rerun"]),
    ("github_issue", &["label", "poll"]),
];
#[rustfmt::skip]
const KEYS: Keys = Keys {
    known: &[
        "file", "webhook", "after", "github_pr", "settle", "ignore", "existing", "ignore_own", "secret_env", "outcomes",
        "on_change", "poll", "bots", "remote", "push", "reply", "rerun", "min_gap", "max_per_hour", "batch", "retries",
        "github_issue", "label",
    ],
    misplaced: &[
        (&["secret"], "put the secret in an `env_file`, and name its variable with `secret_env`"),
        (super::definition::TOP_LEVEL, "move it out of `on`, above the first [table] line"),
    ],
};

/// A routine that `uses_agent` is paced more slowly, as its runs cost money.
pub fn on(value: Value<'_>, paths: Paths<'_>, uses_agent: bool) -> Result<Vec<Subscription>, Diagnostic> {
    let mut all: Vec<Subscription> = Vec::new();
    for item in value.items() {
        let subscription = subscription(item, paths, uses_agent)?;
        if all.iter().any(|other| other.source.id() == subscription.source.id()) {
            return Err(item.diagnostic(format!("{} is listed twice", quoted(&subscription.source.id().0)), "keep one"));
        }
        if all.len() == MAX_TRIGGERS {
            return Err(
                item.diagnostic(format!("`on` is over the limit of {MAX_TRIGGERS} triggers"), "split the routine")
            );
        }
        all.push(subscription);
    }
    Ok(all)
}

fn subscription(value: Value<'_>, paths: Paths<'_>, uses_agent: bool) -> Result<Subscription, Diagnostic> {
    let kinds = OPTIONS.map(|(kind, _)| kind);
    let shapeless = || {
        let fix = format!("write a table with one of {}, such as {{ file = \"inbox/*.md\" }}", kinds.join(", "));
        value.diagnostic("this names no event", fix)
    };
    let table = if value.is_table() { value.table(&KEYS)? } else { return Err(shapeless()) };
    let kind = table.one_of(&kinds, "events in one table", "write on = [{…}, {…}]")?.ok_or_else(shapeless)?;
    for option in table.values().filter(|it| it.key != kind.key && !PACING.contains(&it.key)) {
        let owners = || OPTIONS.iter().filter(|(_, its)| its.contains(&option.key)).map(|(owner, _)| *owner);
        if let Some(owner) = owners().next().filter(|_| owners().all(|owner| owner != kind.key)) {
            let cause = format!("`{}` does not go with `{}`", option.key, kind.key);
            return Err(option.diagnostic(cause, format!("it goes with `{owner}`; remove it")));
        }
    }
    let flag = |key, usual| table.read(key, Value::flag).map(|flag| flag.unwrap_or(usual));
    let source = match kind.key {
        "file" => Source::File(FileWatch {
            pattern: glob(kind, paths)?,
            ignore: list(table, "ignore", |item| glob(item, paths))?.unwrap_or_default(),
            settle: table.read("settle", Value::parse)?.unwrap_or(Period::seconds(2)),
            existing: flag("existing", true)?,
            ignore_own: flag("ignore_own", true)?,
        }),
        "webhook" => Source::Webhook(hook(kind, table)?),
        "after" => Source::After(Chain {
            routine: kind.parse()?,
            outcomes: match list(table, "outcomes", Value::choice)? {
                Some(none) if none.is_empty() => {
                    return Err(value.diagnostic("`outcomes` is empty", "list one, or remove it"));
                }
                outcomes => outcomes,
            },
            on_change: flag("on_change", false)?,
        }),
        "github_issue" => return issues(kind, table, uses_agent),
        _ => {
            let (host, repository, number) = pull_request(&kind.trimmed()?).ok_or_else(|| {
                let fix = "write \"owner/repo#123\", the pull request's address, or \"owner/repo\" for all of yours";
                kind.diagnostic("`github_pr` names no pull request", fix)
            })?;
            Source::GithubPr(PullWatch {
                poll: table.read("poll", interval)?.unwrap_or(Period::minutes(1)),
                bots: list(table, "bots", Value::trimmed)?.unwrap_or_default(),
                remote: table.read("remote", Value::trimmed)?,
                may: Permissions {
                    push: flag("push", false)?,
                    reply: flag("reply", false)?,
                    rerun: flag("rerun", false)?,
                },
                host,
                repository,
                which: number.map_or(Which::Mine, Which::One),
            })
        }
    };
    Ok(Subscription { source, pacing: pacing(table, uses_agent)? })
}

/// A run is for one issue, and one that fails is tried again only when somebody asks.
fn issues(kind: Value<'_>, table: Table<'_>, uses_agent: bool) -> Result<Subscription, Diagnostic> {
    let named = kind.trimmed()?;
    let Some((host, repository, None)) = pull_request(named.trim_end_matches('/').trim_end_matches("/issues")) else {
        return Err(
            kind.diagnostic("`github_issue` names no repository", "write \"owner/repo\"; a label picks the issues")
        );
    };
    let label = table.read("label", |value| match value.trimmed()? {
        label if label.contains([',', '`']) => {
            Err(value.diagnostic("this label has a comma or a backtick", "name one label, with neither"))
        }
        label => Ok(label),
    })?;
    if let Some(batch) = table.get("batch") {
        return Err(batch.diagnostic("each issue has a run of its own", "remove `batch`"));
    }
    let watch = IssueWatch {
        hosted: Hosted { host, repository },
        label: label.unwrap_or_else(|| "loopd".to_owned()),
        poll: table.read("poll", interval)?.unwrap_or(Period::minutes(1)),
    };
    let retries = table.read("retries", |value| value.number(0, ""))?.unwrap_or(0);
    Ok(Subscription {
        source: Source::GithubIssue(watch),
        pacing: Pacing { batch: 1, retries, ..pacing(table, uses_agent)? },
    })
}

fn list<'a, T>(
    table: Table<'a>,
    key: &str,
    read: impl Fn(Value<'a>) -> Result<T, Diagnostic>,
) -> Result<Option<Vec<T>>, Diagnostic> {
    table.read(key, |value| value.items().into_iter().map(read).collect())
}

fn pacing(table: Table<'_>, uses_agent: bool) -> Result<Pacing, Diagnostic> {
    let (seconds, runs, batch) = if uses_agent { (5, 30, MAX_TOLD as u32) } else { (1, 600, 1000) };
    Ok(Pacing {
        min_gap: table.read("min_gap", Value::parse)?.unwrap_or(Period::seconds(seconds)),
        max_per_hour: table.read("max_per_hour", |value| value.count_or("unlimited"))?.unwrap_or(Some(runs)),
        batch: table.read("batch", |value| value.number(1, ""))?.unwrap_or(batch),
        retries: table.read("retries", |value| value.number(0, ""))?.unwrap_or(2),
    })
}

fn hook(kind: Value<'_>, table: Table<'_>) -> Result<Hook, Diagnostic> {
    let name = kind.trimmed()?;
    if !is_plain(&name) {
        let fix = "use letters, digits, `-`, `_` and `.`; its address is then /hooks/NAME";
        return Err(kind.diagnostic(format!("{} cannot be a webhook's name", quoted(&name)), fix));
    }
    let no_secret = || {
        kind.diagnostic("a webhook needs a secret", "add secret_env = \"HOOK_SECRET\", and set that in an `env_file`")
    };
    Ok(Hook { name, secret_env: table.read("secret_env", variable_name)?.ok_or_else(no_secret)? })
}

/// The host, the repository and the number.
fn pull_request(text: &str) -> Option<(String, String, Option<u64>)> {
    let text = text.to_lowercase();
    let bare = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    // An owner's name has no dot.
    let (host, path) = match bare.split_once('/')? {
        (host, path) if bare != text || host.contains('.') => {
            (host.trim_start_matches("www."), path.split(['#', '?']).next()?)
        }
        _ => (GITHUB, bare),
    };
    let parts: Vec<_> = path.split(['/', '#']).map(str::trim).collect();
    let (owner, repo, number) = match parts[..] {
        [owner, repo] => (owner, repo, None),
        [owner, repo, "" | "pulls"] if !path.contains('#') => (owner, repo, None),
        [owner, repo, "pull", number, ..] | [owner, repo, number] => {
            (owner, repo, Some(number.parse().ok().filter(|it| *it > 0)?))
        }
        _ => return None,
    };
    let repo = repo.strip_suffix(".git").unwrap_or(repo);
    (is_plain(owner) && is_plain(repo) && !host.contains('@'))
        .then(|| (host.to_owned(), format!("{owner}/{repo}"), number))
}

#[cfg(test)]
mod tests {
    use super::pull_request;

    #[test]
    fn a_pull_request_is_read_as_people_write_it() {
        let read = |text| pull_request(text).map(|(host, repo, number)| format!("{host} {repo} {number:?}"));
        let one = [
            "Acme/App#12",
            "acme/app #12",
            "github.com/acme/app/pull/12",
            "https://www.github.com/acme/app/pull/12/files#r3",
        ];
        for text in one {
            assert_eq!(read(text).as_deref(), Some("github.com acme/app Some(12)"), "{text}");
        }
        assert_eq!(read("https://git.example/acme/app.git").as_deref(), Some("git.example acme/app None"));
        for text in ["app", "#12", "acme/app#", "acme/app#0", "acme/../x#1", "https://github.com/acme/app/issues/12"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
