//! An agent's input in the middle of a pass: its decoder's answers, and its owner's words.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::model::steering::{LiveWord, OrderId};
use crate::rules::policy::prompt;
use crate::system::os::supervised::Supervised;
use crate::work::agent::{Decoder, Event, Listening};

/// A wrapper may read its input to the end before it starts the agent. One that is this long silent after reading gets that end.
const PATIENCE: Duration = Duration::from_secs(5);

/// An agent that asks and asks, and reads no answer, loses its input.
const MAX_BACKLOG: usize = 16 << 20;

pub(super) struct LiveWords {
    words: watch::Receiver<Vec<LiveWord>>,
    after: OrderId,
    sent: Vec<LiveWord>,
    unread_at: Instant,
}

impl LiveWords {
    pub fn new(words: watch::Receiver<Vec<LiveWord>>, after: Option<OrderId>) -> Self {
        Self { words, after: after.unwrap_or_default(), sent: Vec::new(), unread_at: Instant::now() }
    }

    /// To be called often.
    pub fn pass_on(&mut self, agent: &mut Supervised, decoder: &dyn Decoder, events: &mut Vec<Event>) {
        let Some(input) = &mut agent.input else { return };
        events.iter().for_each(|event| {
            if let Event::Say(text) = event {
                input.say(text)
            }
        });
        match decoder.listening() {
            _ if input.backlog() > MAX_BACKLOG => agent.input = None,
            Listening::NotYet if !input.is_read() => self.unread_at = Instant::now(),
            Listening::NotYet if self.unread_at.elapsed() < PATIENCE => {}
            Listening::ToItsDecoder => {}
            Listening::NotYet | Listening::Over => agent.input = None,
            Listening::Now(message) => {
                let after = self.sent.last().map_or(self.after, |word| word.id);
                for word in self.words.borrow().iter().filter(|word| word.id > after) {
                    input.say(&message(&prompt::live_word(&word.text)));
                    events.push(Event::Log("[loopd] its owner's word is passed on".to_owned()));
                    self.sent.push(word.clone());
                }
            }
        }
    }

    /// The first `count` of those that were sent.
    pub fn taken(&self, count: usize) -> &[LiveWord] {
        &self.sent[..count.min(self.sent.len())]
    }
}
