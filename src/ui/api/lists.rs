//! Sending a list whose replies may be long, a few items at a time.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::daemon::report::{HasReplies, RunDetail};
use crate::daemon::service::Service;
use crate::model::fault::{Fault, Result};

/// In one piece, which also ends at an item with a long reply.
const MAX_ITEMS: usize = 500;

/// Whether the client makes do with the start of each reply.
pub fn is_brief(headers: &HeaderMap) -> bool {
    headers.get("prefer").is_some_and(|it| it == "return=minimal")
}

fn write(into: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(into, value).map_err(|error| Fault::failed(format!("the answer cannot be written: {error}")))
}

/// `shell` is the whole answer, with an empty list as its last value. `show` picks what is sent of an item.
pub fn send<T: HasReplies, S: Serialize + 'static>(
    service: &Service,
    shell: &impl Serialize,
    items: Vec<T>,
    show: fn(&T) -> &S,
    is_brief: bool,
) -> Result<Response> {
    let mut head = Vec::new();
    write(&mut head, shell)?;
    let tail = head.split_off(head.windows(2).rposition(|it| it == b"[]").map_or(0, |at| at + 1));
    let pieces = stream::try_unfold(
        (service.clone(), items.into_iter(), true),
        move |(service, mut rest, is_first)| async move {
            let (mut some, mut is_long) = (Vec::new(), false);
            while some.len() < MAX_ITEMS
                && !is_long
                && let Some(mut item) = rest.next()
            {
                is_long = !is_brief && !item.cut_replies().is_empty();
                some.push(item);
            }
            if some.is_empty() {
                return Ok(None);
            }
            let piece = service.report(move |reports| {
                (!is_brief).then(|| reports.make_whole(&mut some)).transpose()?;
                let mut piece = Vec::new();
                for (at, item) in some.iter().enumerate() {
                    piece.extend((at > 0 || !is_first).then_some(b','));
                    write(&mut piece, show(item))?;
                }
                Ok(piece)
            });
            Ok::<_, Fault>(Some((piece.await?, (service, rest, false))))
        },
    );
    let body = stream::iter([Ok(head)]).chain(pieces).chain(stream::iter([Ok(tail)]));
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response())
}

pub fn send_run(service: &Service, mut detail: RunDetail, is_brief: bool) -> Result<Response> {
    let passes = std::mem::take(&mut detail.pass_details).into_iter().map(|pass| (detail.run.id, pass)).collect();
    send(service, &detail, passes, |(_, pass)| pass, is_brief)
}
