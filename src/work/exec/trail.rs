//! The steps that note how a run found its folder, and how each pass left it.

use std::path::PathBuf;

use super::Workspace;
use super::originals::{Original, Originals, Unaccepted};
use crate::model::agent::Env;
use crate::model::fault::{Fault, Result};
use crate::model::proof::{Checkpoint, Outset, OwnRules, Parting};
use crate::model::steering::OwnersWork;
use crate::model::worktree::Worktree;
use crate::system::git::{Moment, Trail};
use crate::system::leaks::{self, Leak};
use crate::system::os::files;
use crate::system::os::runtime::blocking;

impl Workspace {
    /// `None` outside git.
    pub(super) fn on_trail<T: Send + 'static, F: FnOnce(&mut Trail) -> Result<T> + Send + 'static>(
        &self,
        tree: Option<&Worktree>,
        work: F,
    ) -> impl Future<Output = Result<Option<T>>> + Send + use<T, F> {
        let (git, tree, dir, run) = (self.git(), tree.cloned(), self.checkout.clone(), self.folder.clone());
        async move {
            match tree {
                Some(tree) => git.on(tree, |git, tree| work(&mut Trail::of_worktree(git, tree)?)).await.map(Some),
                None => {
                    let open = move || Trail::in_place(&git.reading(&dir), run, &git.places.state);
                    blocking(move || open()?.as_mut().map(work).transpose()).await
                }
            }
        }
    }

    /// Beside the notes, as every agent that can change anything may write there.
    pub(super) fn git_trace(&self) -> PathBuf {
        self.notes.with_file_name(format!(".git-trace-{}", self.site.run))
    }

    pub(super) fn originals_file(&self) -> PathBuf {
        self.folder.join("originals.json")
    }

    /// In a worktree there are none: each run starts from a commit.
    pub(super) fn unaccepted(&self) -> Result<Unaccepted> {
        match self.site.dir == self.checkout {
            true => Unaccepted::read(&self.places.unaccepted(&self.site.routine), &self.checkout),
            false => Ok(Unaccepted::default()),
        }
    }

    pub(super) async fn begin(
        &mut self,
        tree: Option<Worktree>,
        rules: Option<OwnRules>,
        writes: bool,
    ) -> Result<Outset> {
        let mut outset = Outset::default();
        if let Some((tree, rules)) = tree.clone().zip(rules.clone()) {
            let names = leaks::VARIABLES.into_iter();
            let env: Env =
                names.filter_map(|it| Some((it.to_owned(), self.environment.get(it, &Env::new())?))).collect();
            for leak in blocking(move || Ok(leaks::in_worktree(&tree, &rules, &env))).await? {
                match leak {
                    Leak::Sure(diagnostic) => return Err(Fault::failed(diagnostic.cause).fix(diagnostic.fix)),
                    Leak::Likely(diagnostic) => outset.remarks.push(diagnostic.to_string()),
                }
            }
        }
        let trace = self.git_trace();
        match if writes { self.on_trail(tree.as_ref(), |trail| trail.begin(trace)).await } else { Ok(None) } {
            Ok(begun) => outset.is_in_git = begun.is_some(),
            // The owner's own folder is of use without them.
            Err(fault) if tree.is_none() && self.stop.borrow().is_none() => {
                self.note(&format!("the run has no checkpoints: {fault}"));
            }
            Err(fault) => return Err(fault),
        }
        let Some(rules) = rules.filter(|_| writes) else { return Ok(outset) };
        let (dir, skip, file) = (self.site.dir.clone(), self.places.state.clone(), self.originals_file());
        let inherited = self.unaccepted()?.own;
        let take = move || {
            let mut originals = Originals::take(rules, &dir, &skip)?;
            if inherited.rules == originals.rules {
                originals.files.extend(inherited.files);
            }
            files::write_json(&file, &originals)
        };
        blocking(take).await.map(|()| outset)
    }

    /// What its owner has changed, and what new `rules` name, are no edits of the run's. Returns whether any of the
    /// check's own files is among the first.
    pub(super) async fn accept(&self, work: OwnersWork, rules: Option<OwnRules>) -> Result<bool> {
        let (dir, skip, file) = (self.site.dir.clone(), self.places.state.clone(), self.originals_file());
        let protected = self.protected();
        blocking(move || {
            protected.accept(&work.paths)?;
            let Some(rules) = rules else { return Ok(false) };
            let mut originals =
                files::read_json(&file)?.map_or_else(|| Originals::take(rules.clone(), &dir, &skip), Ok)?;
            let has_new_tests = originals.accept(rules, &work, &dir)?;
            files::write_json(&file, &originals).map(|()| has_new_tests)
        })
        .await
    }

    pub(super) async fn checkpoint(
        &mut self,
        tree: Option<Worktree>,
        pass: u32,
        parting: Parting,
    ) -> Result<Option<Checkpoint>> {
        let take = move |trail: &mut Trail| trail.checkpoint(Moment::After(pass, parting));
        let mut checkpoint = self.on_trail(tree.as_ref(), take).await?;
        for remark in checkpoint.iter_mut().flat_map(|it| &mut it.remarks) {
            *remark = self.environment.secrets.mask(remark);
            self.note(remark);
        }
        Ok(checkpoint)
    }

    /// What changes in a worktree between this and [`Self::unwatch`] is left out of the work. A git that fails here
    /// fails again where that matters.
    pub(super) async fn watch(&self, tree: Option<&Worktree>, is_early: bool) {
        if tree.is_some() {
            let _ = self.on_trail(tree, move |trail| trail.watch(is_early)).await;
        }
    }

    pub(super) async fn unwatch(&self, tree: Option<&Worktree>) {
        if tree.is_some() {
            let _ = self.on_trail(tree, |_| Ok(())).await;
        }
    }

    /// At the end of a run in its owner's folder. With `accepts`, its edits of the check's own files stand.
    pub(super) async fn pass_on(&self, accepts: bool) -> Result<()> {
        let start = self.on_trail(None, |trail| Ok(trail.start())).await.ok().flatten().flatten();
        let (dir, file, protected) = (self.checkout.clone(), self.originals_file(), self.protected());
        let (earlier, target) = (self.unaccepted()?, self.places.unaccepted(&self.site.routine));
        blocking(move || {
            let mut own: Originals = files::read_json(&file)?.filter(|_| !accepts).unwrap_or_default();
            own.files = own.changed(&dir)?;
            own.files.values_mut().for_each(|it| it.commit = it.commit.take().or(start.clone()));
            let as_it_was = |(path, digest): (String, _)| {
                let commit = earlier.protected.get(&path).map_or(start.clone(), |it| it.commit.clone());
                (path, Original { digest, commit })
            };
            Unaccepted::write(&target, &dir, own, protected.differing()?.into_iter().map(as_it_was).collect())
        })
        .await
    }
}
