//! What a `/loop` line stands for here: its folder, its name and its routine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Explanation, explain};
use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::routine::{Format, Snapshot};
use crate::model::schedule_state::RoutineState;
use crate::rules::routine;
use crate::rules::routine::line::{FALLBACKS, Line};
use crate::system::os::clock;
use crate::system::os::places::{Places, user_home};
use crate::system::{load, store};

/// `dir` is where it works, unless it has `--dir`.
pub fn snapshot(line: &Line, dir: &str, places: &Places) -> Result<Snapshot> {
    let dir = folder(line.flags.get("--dir").unwrap_or(dir))?;
    let fallback = FALLBACKS.into_iter().find(|(_, file)| dir.join(file).is_file());
    let now = clock::now().to_zoned_datetime(load::config(places)?.timezone);
    let named = |name: &RoutineName| -> Result<Snapshot> {
        let text = line.toml(name, &dir, fallback, &now)?;
        // No such file exists. Its name tells one line from another, as a path does for files.
        let file = dir.join(format!("{}.loop", hex::encode(&Sha256::digest(&text)[..4])));
        Ok(Snapshot {
            file,
            format: Format::Line,
            text,
            name: None,
            path: std::env::var("PATH").ok(),
            user_home: user_home(),
        })
    };
    if line.flags.has("--name") { named(&line.name()?) } else { with_free_name(&line.name()?, places, named) }
}

/// What would keep it from being added is a warning.
pub fn preview(snapshot: &Snapshot, config: &Config, places: &Places) -> Result<Explanation> {
    let (mut parsed, now) = (routine::parse(snapshot)?, clock::now());
    match validate(snapshot, Source::Hand, config, now) {
        Ok(vetted) => parsed = vetted,
        Err(fault) => parsed.warnings.push(format!("it could not be added: {fault}")),
    }
    Ok(explain(&parsed, config, places, now))
}

/// The same line again is the same routine while that lives. Any other takes a name that has no past, since spend
/// and history go by name.
fn with_free_name(
    stem: &RoutineName,
    places: &Places,
    named: impl Fn(&RoutineName) -> Result<Snapshot>,
) -> Result<Snapshot> {
    store::read(&places.database(), |db| {
        let spenders: HashSet<_> =
            db.usage(store::Grouping::Routine, None, None)?.into_iter().map(|row| row.key).collect();
        let mut name = stem.clone();
        for number in 2.. {
            let snapshot = named(&name)?;
            let fits = match db.record(&name)? {
                Some(it) => {
                    it.standing.phase.state() != RoutineState::Finished
                        && db.snapshot(&name, it.revision)?.text == snapshot.text
                }
                None => !spenders.contains(name.as_str()),
            };
            if fits {
                break;
            }
            name = format!("{stem}-{number}").parse()?;
        }
        named(&name)
    })
}

fn folder(written: &str) -> Result<PathBuf> {
    let dir = Path::new(written);
    // Inside a quoted line, the shell has not expanded it.
    let dir = dir.strip_prefix("~").ok().zip(user_home()).map_or(dir.to_owned(), |(rest, home)| home.join(rest));
    let missing =
        || Fault::bad_input(format!("there is no folder {}", dir.display())).fix("create it, or correct --dir");
    dir.canonicalize().ok().filter(|dir| dir.is_dir()).ok_or_else(missing)
}
