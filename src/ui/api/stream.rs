//! `GET /v1/stream`: server-sent events.

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};

use super::Api;
use crate::daemon::report::{Change, Seen};

/// Lets a burst of commits share one look.
const GATHER: Duration = Duration::from_millis(150);
/// For what another process commits, as `loopctl run` does.
const POLL: Duration = Duration::from_secs(2);

/// A client that stops reading costs nothing: the next look is taken only when it asks for more.
pub async fn stream(State(api): State<Api>, headers: HeaderMap) -> impl IntoResponse {
    let from = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let looks = stream::unfold(
        (api.commits(), api, Seen::from_run(from), false),
        async |(mut commits, api, mut seen, has_looked)| {
            if has_looked {
                let _ = tokio::time::timeout(POLL, commits.changed()).await;
                tokio::time::sleep(GATHER).await;
            }
            commits.mark_unchanged();
            let (changes, seen) = api.report(move |reports| Ok((reports.changes(&mut seen)?, seen))).await.ok()?;
            let event = |change: &Change| Event::default().event(<&str>::from(change)).json_data(change);
            let mut events: Vec<_> = changes.iter().map(event).collect();
            // On the last alone, so that a client which is cut off before it gets them all again.
            if let Some((last, bookmark)) = events.pop().zip(seen.bookmark()) {
                events.push(last.map(|last| last.id(bookmark.to_string())));
            }
            Some((stream::iter(events), (commits, api, seen, true)))
        },
    );
    Sse::new(looks.flatten()).keep_alive(KeepAlive::default())
}
