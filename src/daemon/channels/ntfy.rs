//! An ntfy topic.

use super::http::Request;
use super::text::fit;
use crate::model::notice::Message;

/// In bytes. From 4,096 on, ntfy makes the message an attachment.
const LIMIT: usize = 4095;

/// The title goes in the query, where any text is safe. Markdown is off unless it is asked for.
pub fn request(mut topic: url::Url, token: Option<String>, message: &Message) -> Request {
    let priority = if message.kind.is_bad_news() { "4" } else { "3" };
    topic.query_pairs_mut().append_pair("title", &message.title).append_pair("priority", priority);
    let body = fit(&message.text, LIMIT, str::len, |c, out| out.push(c));
    Request {
        url: topic,
        content_type: "text/plain; charset=utf-8",
        body,
        token,
        headers: Vec::new(),
        wait_field: None,
    }
}
