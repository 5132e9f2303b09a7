//! `loopctl ui` and `token`

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::json;

use super::Cli;
use super::style::warn;
use crate::model::fault::Result;
use crate::model::text::counted;
use crate::ui::api::{Links, NewToken, Revoked};

impl Cli {
    pub(super) async fn ui(&self, opens: bool) -> Result<()> {
        let links: Links = self.client.change(Method::POST, "ui", &()).await?;
        self.print(&json!({ "url": links.url }), |_| links.url.clone());
        links.local_url.iter().for_each(|url| warn(&format!("on this machine, {url}")));
        if !(opens && !self.json && open(&links.single_use_url)) && std::io::stderr().is_terminal() {
            warn("open this link within ten minutes; whoever has it can control loopd");
        }
        Ok(())
    }

    pub(super) async fn token(&self, revoke: bool) -> Result<()> {
        if revoke {
            let reply: Revoked = self.client.change(Method::DELETE, "tokens", &()).await?;
            self.print(&reply, |it| format!("revoked {}", counted(it.revoked as u64, "token", "tokens")));
        } else {
            self.print(&self.client.change::<NewToken>(Method::POST, "tokens", &()).await?, |it| it.token.clone());
        }
        Ok(())
    }
}

/// Whether a browser was started. With no display, xdg-open would start one in this terminal.
fn open(url: &str) -> bool {
    let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let desktop = set("DISPLAY").or(set("WAYLAND_DISPLAY")).map(|_| "xdg-open".to_owned());
    let Some(browser) = set("BROWSER").or(desktop) else { return false };
    // BROWSER is a list of commands, each with an optional %s.
    browser.split(':').any(|line| {
        let mut words = line.split_whitespace().filter(|word| *word != "%s");
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(0).spawn().is_ok()
    })
}
