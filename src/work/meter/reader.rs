//! Reading a reply on its way to the agent, in bounded memory.

use axum::body::Bytes;
use serde_json::Value;

use super::reply::{Tally, event_data};
use super::wire::Api;
use crate::model::lines::Lines;

/// A reply that is not streamed is read whole, up to this size. A larger one is booked at its reservation.
const MAX_WHOLE: usize = 32 << 20;

pub struct Reader {
    pub tally: Tally,
    /// Known from its first byte, as some servers do not say.
    is_stream: Option<bool>,
    /// The agent did not ask for the event that holds the usage, and may not expect one with no choices.
    hides_usage: bool,
    lines: Lines,
    whole: Vec<u8>,
}

impl Reader {
    pub fn new(api: Api, hides_usage: bool) -> Self {
        Self { tally: Tally::new(api), is_stream: None, hides_usage, lines: Lines::default(), whole: Vec::new() }
    }

    /// Takes the next chunk, or `None` at the end, and returns what the agent gets for it.
    pub fn feed(&mut self, chunk: Option<Bytes>) -> Bytes {
        let first_byte = chunk.as_ref().and_then(|chunk| chunk.trim_ascii_start().first());
        self.is_stream = self.is_stream.or(first_byte.map(|byte| !b"{[".contains(byte)));
        // Until then it is only blanks, which some servers send to keep the connection alive.
        let is_stream = self.is_stream != Some(false);
        match chunk {
            Some(chunk) if is_stream => self.events(&chunk).unwrap_or(chunk),
            None if is_stream => self.events(b"\n").unwrap_or_default(),
            // It is held back to the end, as an agent acts on it as soon as it is whole.
            Some(chunk) if self.whole.len() < MAX_WHOLE => {
                self.whole.extend_from_slice(&chunk);
                Bytes::new()
            }
            rest => {
                self.whole.extend_from_slice(&rest.unwrap_or_default());
                serde_json::from_slice(&self.whole).iter().for_each(|reply| self.tally.whole(reply));
                std::mem::take(&mut self.whole).into()
            }
        }
    }

    /// The lines to pass on, if those are not simply the bytes that came.
    fn events(&mut self, bytes: &[u8]) -> Option<Bytes> {
        let mut kept = self.hides_usage.then(Vec::new);
        self.lines.feed(bytes, |line| {
            let event = line.and_then(event_data).and_then(|data| serde_json::from_slice::<Value>(data).ok());
            event.iter().for_each(|event| self.tally.event(event));
            let is_usage = |event: Value| event["usage"].is_object() && event["choices"][0].is_null();
            if let Some((kept, line)) = kept.as_mut().zip(line).filter(|_| !event.is_some_and(is_usage)) {
                kept.extend_from_slice(line);
                kept.push(b'\n');
            }
        });
        kept.map(Bytes::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_that_the_agent_did_not_ask_for_is_read_and_left_out_wherever_the_chunks_end() {
        let word = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\r\n\r\n";
        let stream = format!("{word}data:{{\"choices\":[],\"usage\":{{\"prompt_tokens\":7}}}}\r\n\r\ndata: [DONE]\n\n");
        for (size, hides) in (1..stream.len()).flat_map(|size| [(size, true), (size, false)]) {
            let mut reader = Reader::new(Api::Chat, hides);
            let chunks = stream.as_bytes().chunks(size).map(Bytes::copy_from_slice);
            let passed: Vec<u8> = chunks.flat_map(|chunk| reader.feed(Some(chunk))).collect();
            let expected = if hides { format!("{word}\r\ndata: [DONE]\n\n") } else { stream.clone() };
            assert_eq!((String::from_utf8(passed).unwrap(), reader.tally.usage().unwrap().input), (expected, 7));
        }
    }
}
