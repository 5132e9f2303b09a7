//! Masking what an agent says, on its way to the transcript and the reply.

use super::transcript::{self, Transcript};
use crate::model::excerpt::Excerpt;
use crate::model::quota::Reading;
use crate::model::text::one_line;
use crate::model::tokens::Call;
use crate::rules::mask::{Masker, Secrets};
use crate::work::agent::Event;

/// What an agent has said of its spending.
pub struct Reported {
    pub calls: Vec<Call>,
    pub readings: Vec<Reading>,
}

pub struct Record<'a> {
    transcript: &'a mut Transcript,
    secrets: &'a Secrets,
    reply: (Masker, Excerpt),
    complaints: (Masker, Excerpt),
}

impl<'a> Record<'a> {
    pub fn new(transcript: &'a mut Transcript, secrets: &'a Secrets) -> Self {
        let (reply, complaints) = ((secrets.stream(), Excerpt::for_reply()), (secrets.stream(), Excerpt::for_prompt()));
        Self { transcript, secrets, reply, complaints }
    }

    fn keep(transcript: &mut Transcript, excerpt: &mut Excerpt, masked: &[u8]) {
        transcript.write(masked);
        excerpt.push(masked);
    }

    pub fn complaint(&mut self, bytes: &[u8]) {
        Self::keep(self.transcript, &mut self.complaints.1, &self.complaints.0.feed(bytes));
    }

    /// Records the text among `events`, and returns the rest.
    pub fn take(&mut self, events: Vec<Event>) -> Reported {
        let (mut calls, mut readings, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Reply(bytes) => Self::keep(self.transcript, &mut self.reply.1, &self.reply.0.feed(&bytes)),
                Event::Log(line) => lines.push(transcript::entry(self.secrets.mask(&line))),
                Event::Say(_) => {}
                Event::Quota(reading) => readings.push(reading),
                Event::Usage(call) => {
                    calls.push(Call { model: one_line(&self.secrets.mask(&call.model), 100), ..call })
                }
            }
        }
        if !lines.is_empty() {
            self.transcript.line(&lines.join("\n"));
        }
        Reported { calls, readings }
    }

    /// The reply, and what went to standard error.
    pub fn finish(mut self, final_message: Option<&str>) -> (String, String) {
        for (masker, excerpt) in [&mut self.reply, &mut self.complaints] {
            Self::keep(self.transcript, excerpt, &masker.finish_with(b""));
        }
        self.reply.1.push(self.secrets.mask(final_message.unwrap_or_default()).as_bytes());
        (self.reply.1.into_text(), self.complaints.1.into_text())
    }
}
