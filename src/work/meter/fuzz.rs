//! What must hold of any call through the proxy. An input's first byte picks the API.

use axum::body::Bytes;
use axum::http::HeaderMap;
use jiff::Timestamp;

use super::bound::{Contents, Known};
use super::errors;
use super::reader::Reader;
use super::request::Request;
use super::wire::Api;

fn split(input: &[u8]) -> Option<(Api, &[u8])> {
    let (which, rest) = input.split_first()?;
    Some(([Api::Messages, Api::Responses, Api::Chat, Api::Gemini][usize::from(which % 4)], rest))
}

/// It reaches the agent as it came, and costs the same wherever its chunks end.
pub fn reply(input: &[u8]) {
    let Some((api, reply)) = split(input) else { return };
    let read = |size: usize| {
        let mut reader = Reader::new(api, false);
        let chunks = reply.chunks(size).map(|chunk| Some(Bytes::copy_from_slice(chunk))).chain([None]);
        assert_eq!(chunks.flat_map(|chunk| reader.feed(chunk)).collect::<Vec<_>>(), reply);
        reader.tally.usage().map(|usage| usage.bounded().budget_tokens())
    };
    assert_eq!(read(3), read(usize::MAX));
    for status in [None, Some(400), Some(429)] {
        errors::classify(status, &HeaderMap::new(), &errors::read_body(reply), Timestamp::UNIX_EPOCH);
    }
}

/// It goes out with the cap that was reserved for it.
pub fn request(input: &[u8]) {
    let Some((api, Ok(request))) = split(input).map(|(api, body)| (api, Request::read(api, "/m:x", body))) else {
        return;
    };
    let known = Known::default();
    let _ = (known.bound(&Contents::of(&request, "", &known.hasher())), request.answers());
    let cap = request.cap().min(500);
    assert_eq!(Request::read(api, "/m:x", &request.with_cap(cap, "")).map(|sent| sent.cap()), Ok(cap));
}
