//! What only a worker's workspace does: it lasts for one step, keeps clones, and sends branches back.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Workspace;
use crate::model::agent::Env;
use crate::model::fault::{Fault, Result};
use crate::model::pool::Bytes;
use crate::model::sandbox::Destination;
use crate::model::step::Stop;
use crate::model::worktree::{Remains, Worktree};
use crate::system::git::bundle::{self, Files};
use crate::system::git::{self, Git};
use crate::system::os::files::private_dir;

/// Of a branch's commits and its patch together.
const MAX_RETURNED: u64 = 64 << 20;

/// What a workspace has come to know, which the next step's is given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stance {
    pub dir: PathBuf,
    pub notes: PathBuf,
    worktree_places: Option<Vec<PathBuf>>,
    variables: Env,
    /// Where the step was not let connect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Destination>,
}

/// A retired worktree.
#[derive(Serialize, Deserialize)]
pub struct Returned {
    #[serde(flatten)]
    pub remains: Remains,
    /// Its bundle and its patch.
    pub work: Option<[Bytes; 2]>,
}

impl Workspace {
    pub fn stance(&self) -> Stance {
        let (worktree_places, variables) = (self.worktree_places.clone(), self.environment.loopd.clone());
        Stance {
            dir: self.site.dir.clone(),
            notes: self.notes.clone(),
            worktree_places,
            variables,
            refused: self.refused.clone(),
        }
    }

    pub fn adopt(&mut self, stance: Stance) {
        (self.site.dir, self.worktree_places, self.environment.loopd) =
            (stance.dir, stance.worktree_places, stance.variables);
    }

    /// Returns a checkout of the newest commit of the repository's default branch.
    pub(super) async fn update_clone(&mut self, url: &str) -> Result<Result<PathBuf, Stop>> {
        let folder = self.places.state.join("clones");
        let clone = folder.join(hex::encode(&Sha256::digest(url)[..8]));
        let (partial, lock, bounds) =
            (clone.with_extension("partial"), self.places.repository_lock(&clone, "clone"), self.git().bounds);
        let _alone = crate::system::os::runtime::blocking(move || bounds.lock(&lock, "the clone")).await?;
        let [whole, half] = [&clone, &partial].map(|it| it.display().to_string());
        let commands: &[(&str, &[&str])] = match clone.exists() {
            true => &[
                ("fetch", &["-C", &whole, "fetch", "--quiet", "--prune", "origin"]),
                ("reset", &["-C", &whole, "reset", "--quiet", "--hard", "@{upstream}"]),
            ],
            false => &[("clone", &["clone", "--quiet", "--", url, &half])],
        };
        let _ = (fs::remove_dir_all(&partial), fs::remove_file(clone.join(".git/index.lock")));
        private_dir(&folder).map_err(|error| Fault::io("create", &folder, &error))?;
        for (verb, args) in commands {
            let done = self.over_network(verb, args.iter().map(|arg| (*arg).to_owned()).collect()).await;
            if let Err(stop) = done.map_err(|fault| fault.fix("check `repo`, and that the worker's git may read it"))? {
                return Ok(Err(stop));
            }
        }
        if partial.exists() {
            fs::rename(&partial, &clone).map_err(|error| Fault::io("create", &clone, &error))?;
        }
        Ok(Ok(clone))
    }

    /// Retires the worktree. Its branch stays here too, for `continue`.
    pub(super) async fn export(&mut self, tree: Worktree) -> Result<Returned> {
        let (files, secrets) = (Files::in_folder(&self.folder), self.environment.secrets.clone());
        let export = move |git: &Git, tree: &Worktree| {
            let mut remains = git::retire(git, tree)?;
            let aside =
                git::kept_aside(tree).map(|name| format!("{name} is in {} on the worker", tree.attic.display()));
            remains.remarks.extend(aside);
            let mut returned = Returned { work: None, remains };
            if returned.remains.tip.is_some() {
                let (text, both) = (bundle::pack(git, tree, &files)?, [&files.bundle, &files.patch]);
                let read = |file: &PathBuf| fs::read(file).map(Bytes).map_err(|error| Fault::io("read", file, &error));
                if secrets.is_revealed_by(&String::from_utf8_lossy(&text)) {
                    returned
                        .remains
                        .remarks
                        .push("its commits hold a secret of the worker, so they stay there".to_owned());
                } else if both.iter().flat_map(fs::metadata).map(|it| it.len()).sum::<u64>() > MAX_RETURNED {
                    returned.remains.remarks.push("its work is over 64 MiB, so it stays on the worker".to_owned());
                } else {
                    returned.work = Some([read(both[0])?, read(both[1])?]);
                }
                both.iter().for_each(|file| drop(fs::remove_file(file)));
            }
            Ok(returned)
        };
        self.git().on(tree, export).await
    }

    pub(super) async fn peek(&mut self, tree: Worktree, pass: Option<u32>, options: Vec<String>) -> Result<Bytes> {
        let look = format!("look in {} on the worker", tree.folder.display());
        let diff = move |git: &Git, tree: &Worktree| {
            let options: Vec<_> = options.iter().map(String::as_str).collect();
            pass.map_or_else(
                || git::diff(git, tree, &options),
                |it| git::diff_of_pass(&tree.run_folder(), it, &options),
            )
        };
        match self.git().on(tree, diff).await? {
            diff if diff.len() as u64 > MAX_RETURNED => Err(Fault::conflict("its changes are over 64 MiB").fix(look)),
            diff if self.environment.secrets.is_revealed_by(&String::from_utf8_lossy(&diff)) => {
                Err(Fault::conflict("its changes hold a secret of the worker").fix(look))
            }
            diff => Ok(Bytes(diff)),
        }
    }

    /// Makes the branch of a run that was on another worker.
    pub(super) async fn import(&mut self, tree: Worktree, Bytes(bundle): Bytes) -> Result<()> {
        let file = self.folder.join("child.bundle");
        fs::write(&file, bundle).map_err(|error| Fault::io("write", &file, &error))?;
        let tree = Worktree { repository: self.checkout.clone(), ..tree };
        self.git().on(tree, move |git, tree| bundle::unpack(git, tree, &file)).await
    }
}
