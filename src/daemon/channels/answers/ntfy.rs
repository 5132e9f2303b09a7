//! Following an ntfy reply topic.

use std::time::Duration;

use serde::Deserialize;

use super::{Ear, down};
use crate::daemon::channels::{Keys, http};
use crate::model::chat::{Update, UpdateId};
use crate::model::lines::Lines;
use crate::model::notice::DeliveryError;
use crate::rules::chat;
use crate::system::os::clock;
use crate::system::os::http::streaming_client;

/// The server sends a line every 45 seconds.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Line {
    id: String,
    event: String,
    #[serde(default)]
    message: String,
}

pub(super) async fn subscribe(ear: &mut Ear, keys: &mut Keys) -> Result<(), DeliveryError> {
    let (mut url, token) = (keys.address(ear.answers.reply_to.as_ref())?, keys.token(ear.channel.token_env.as_ref())?);
    url.set_path(&format!("{}/json", url.path().trim_end_matches('/')));
    url.query_pairs_mut().append_pair("since", ear.last.as_ref().map_or("all", |(id, _)| &id.0));
    let request = http::send(streaming_client(url.as_str()).map_err(http::failed)?.get(url), token, None);
    let (mut reply, mut lines) = (tokio::time::timeout(SILENCE, request).await.map_err(down)??, Lines::default());
    while let Some(chunk) = tokio::time::timeout(SILENCE, reply.chunk()).await.map_err(down)?.map_err(http::failed)? {
        let mut whole = Vec::new();
        lines.feed(&chunk, |line| whole.extend(line.and_then(|line| serde_json::from_slice::<Line>(line).ok())));
        for Line { id, message, .. } in whole.into_iter().filter(|line| line.event == "message") {
            if let Some(said) = chat::coded(&message) {
                ear.pass_on(Update { id: UpdateId(id.clone()), sent_at: None, said }).await?;
            }
            ear.last = Some((UpdateId(id), clock::now()));
        }
        ear.failures = 0;
    }
    Ok(())
}
