//! A command's two streams, masked: together as they came, and each by itself to find the cause of a failure in.

use crate::model::excerpt::Excerpt;
use crate::rules::complaint::complaint;
use crate::rules::mask::{Masker, Secrets};
use crate::system::os::keeper::Exit;

#[derive(Clone, Copy)]
pub enum Pipe {
    Stdout,
    Stderr,
}

pub struct Streams {
    both: Excerpt,
    each: [(Masker, Excerpt); 2],
}

pub struct Printed {
    /// Of both streams.
    pub output: String,
    /// The line that says why it failed. Empty if it did not, or said nothing.
    pub complaint: String,
}

impl Streams {
    pub fn new(secrets: &Secrets, both: Excerpt) -> Self {
        Self { both, each: [(); 2].map(|()| (secrets.stream(), Excerpt::for_prompt())) }
    }

    /// Returns what can be shown so far.
    pub fn feed(&mut self, pipe: Pipe, bytes: &[u8]) -> Vec<u8> {
        let (masker, own) = &mut self.each[pipe as usize];
        let masked = masker.feed(bytes);
        own.push(&masked);
        self.both.push(&masked);
        masked
    }

    /// `rest` is given what was held back as the possible start of a secret.
    pub fn finish(mut self, exit: &Exit, mut rest: impl FnMut(&[u8])) -> Printed {
        let [stdout, stderr] = self.each.map(|(mut masker, mut own)| {
            let masked = masker.finish_with(b"");
            rest(&masked);
            own.push(&masked);
            self.both.push(&masked);
            own
        });
        let complaint = (*exit != Exit::Code(0)).then(|| complaint(&stdout.into_text(), &stderr.into_text()));
        Printed { output: self.both.into_text(), complaint: complaint.flatten().unwrap_or_default() }
    }
}
