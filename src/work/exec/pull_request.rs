//! The steps of a run that fetch and push a pull request's branch.

use super::Workspace;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::model::proposal::{Hosted, PrRules};
use crate::model::pull::{Fetched, PullWork};
use crate::model::routine::Timeouts;
use crate::model::step::{Role, Stop, WorkEnd};
use crate::model::text::shell_word;
use crate::system::git::publish::Remote;
use crate::system::git::{self, Git, Remotes};
use crate::system::load::Surroundings;
use crate::system::os::keeper::Launch;
use crate::system::os::runtime::blocking;

const TIMEOUTS: Timeouts = Timeouts { total: Period::minutes(10), idle: None };

impl Workspace {
    fn git_in_checkout(&self) -> Git {
        self.git().reading(&self.checkout)
    }

    async fn remotes(&self, duty: &PullWork) -> Result<Remotes> {
        let (git, duty) = (self.git_in_checkout(), duty.clone());
        blocking(move || Remotes::of(&git, &duty)).await
    }

    /// What it printed.
    pub(super) async fn over_network(&mut self, verb: &str, args: Vec<String>) -> Result<Result<String, Stop>> {
        // In the owner's checkout, as the agent chooses what the worktree's `.git` points to.
        let args = ["-C".to_owned(), self.checkout.display().to_string()].into_iter().chain(args).collect();
        let unset = git::INHERITED.map(|name| (name.to_owned(), None));
        let env = unset
            .into_iter()
            .chain([("GIT_TERMINAL_PROMPT".to_owned(), Some("0".to_owned()))])
            .chain(self.environment.tokens())
            .collect();
        let ran = self
            .run_supervised(
                Launch { program: "git".to_owned(), args, env, ..Launch::default() },
                Role::Setup,
                0,
                TIMEOUTS,
            )
            .await?;
        let complaint =
            ran.output.lines().find(|line| ["fatal:", "error:", " ! "].iter().any(|lead| line.starts_with(lead)));
        match ran.ended.as_work(&format!("`git {verb}`"), complaint.unwrap_or(&ran.complaint)) {
            WorkEnd::Exited => Ok(Ok(ran.output)),
            WorkEnd::Stopped(stop) => Ok(Err(stop)),
            failure => Err(Fault::failed(failure.to_string())),
        }
    }

    /// From now on the run's agents get no token for GitHub, and their `git push` fails: loopd does those things.
    pub async fn keep_agents_off(&mut self) -> Result<()> {
        let git = self.git_in_checkout();
        let settings = blocking(move || Remotes::closing(&git)).await?;
        self.environment.keep_agents_off(settings);
        Ok(())
    }

    /// Nor does any other process, from now on.
    pub fn withhold_tokens(&mut self) {
        self.environment.withhold_tokens();
    }

    /// The last commit of the branch that its pull request will go into.
    pub async fn fetch_base(&self, rules: PrRules, issues: Option<Hosted>) -> Result<String> {
        let (git, run, around) = (self.git_in_checkout(), self.site.run, Surroundings::at(&self.config, &self.site));
        blocking(move || {
            let remote = Remote::of(&git, &rules, issues.as_ref(), &around, run)?;
            remote.fetch(&remote.base(&rules)?)
        })
        .await
    }

    pub async fn fetch(&mut self, duty: &PullWork) -> Result<Result<Fetched, Stop>> {
        let (git, run, args) =
            (self.git_in_checkout(), self.site.run, self.remotes(duty).await?.fetch(duty, self.site.run));
        match self.over_network("fetch", args).await? {
            Ok(_) => blocking(move || git::fetched(&git, run)).await.map(Ok),
            Err(stop) => Ok(Err(stop)),
        }
    }

    pub fn holds_secret(&self, text: &str) -> bool {
        self.environment.secrets.is_revealed_by(text)
    }

    /// For the owner to run.
    pub async fn how_to_push(&self, duty: &PullWork, commit: &str) -> Result<String> {
        let remote = self.remotes(duty).await?.head.unwrap_or_else(|| "FORK".to_owned());
        Ok(format!("git push {remote} {commit:.12}:{}", shell_word(&duty.pull.head_branch)))
    }

    /// Only onto `head`, so that a branch which somebody has reset or deleted does not get its old commits back.
    pub async fn push(&mut self, duty: &PullWork, head: &str, commit: &str) -> Result<Result<(), Stop>> {
        let [look, push] = self.remotes(duty).await?.push(duty, commit)?;
        match self.over_network("ls-remote", look).await? {
            Ok(now) if now.contains(commit) => Ok(Ok(())),
            Ok(now) if now.contains(head) => Ok(self.over_network("push", push).await?.map(drop)),
            Ok(_) => Err(Fault::failed(format!("{} has moved meanwhile", duty.pull.head_branch))),
            Err(stop) => Ok(Err(stop)),
        }
    }
}
