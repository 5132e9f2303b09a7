//! An agent's output means the same wherever its chunks end.

use std::collections::BTreeMap;

use super::{Decoder, Event, acp, claude, codex, command, gemini, opencode};
use crate::model::agent::SessionId;

/// The first byte picks the agent.
pub fn stream(input: &[u8]) {
    let Some((which, output)) = input.split_first() else { return };
    let decode = |size: usize| {
        let (logs, session) = ("/dev/null/logs".into(), SessionId::checked("s")?);
        let mut decoder: Box<dyn Decoder> = match which % 6 {
            0 => Box::new(claude::Stream::new(logs, session)),
            1 => Box::new(codex::Stream::new(logs, None, None)),
            2 => Box::new(gemini::Stream::new(logs, session)),
            3 => Box::new(opencode::Stream::new("m")),
            4 => Box::new(command::Output::new("m", 9)),
            _ => Box::new(acp::Session::open(acp::Brief::bare()).0),
        };
        let (mut events, mut reply, mut calls) = (Vec::new(), Vec::new(), BTreeMap::new());
        output.chunks(size).for_each(|chunk| decoder.feed(chunk, &mut events));
        let summary = decoder.finish(Some(0), &mut events);
        for event in events {
            match event {
                Event::Reply(bytes) => reply.extend(bytes),
                Event::Usage(call) => drop(calls.insert(call.id.clone(), call.usage.bounded().budget_tokens())),
                _ => {}
            }
        }
        Some((summary.reply, summary.error, reply, calls))
    };
    assert_eq!(decode(7), decode(usize::MAX));
}
