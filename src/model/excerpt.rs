//! The head and the tail of an output of any size.

/// Enough for the line that says how much is left out.
const GAP_ROOM: usize = 64;

pub struct Excerpt {
    half: usize,
    head: Vec<u8>,
    /// Holds up to twice its share, so that it is trimmed seldom.
    tail: Vec<u8>,
    total: u64,
}

impl Excerpt {
    /// A reply is kept whole up to this size. The transcript has all of a longer one.
    pub fn for_reply() -> Self {
        Self::new(256 * 1024)
    }

    /// A check's output goes into a prompt, where every byte is paid for.
    pub fn for_prompt() -> Self {
        Self::new(16 * 1024)
    }

    /// What comes back of the transcript of a step on a worker.
    pub fn for_worker() -> Self {
        Self::new(1 << 20)
    }

    fn new(size: usize) -> Self {
        Self { half: size / 2, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(&rest[rest.len().saturating_sub(self.half)..]);
        if self.tail.len() > 2 * self.half {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    pub fn into_text(mut self) -> String {
        self.trim();
        let text = self.decode();
        if text.len() <= 3 * self.half + GAP_ROOM {
            return text;
        }
        // Binary output: each byte that is not text became three.
        self.half /= 3;
        self.head.truncate(self.half);
        self.trim();
        self.decode()
    }

    fn decode(&self) -> String {
        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        let gap = if left_out > 0 { format!("\n[… {left_out} bytes left out …]\n") } else { String::new() };
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), &self.tail].concat())
            .replace('\0', "\u{fffd}")
            .trim_end()
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::Excerpt;

    #[test]
    fn the_middle_goes_and_is_counted() {
        for chunk in 1..30 {
            let of = |text: &str| {
                let mut excerpt = Excerpt::new(8);
                text.as_bytes().chunks(chunk).for_each(|bytes| excerpt.push(bytes));
                excerpt.into_text()
            };
            assert_eq!(of("abcéfgh"), "abcéfgh");
            assert_eq!(of("abcdefghijklmnopqrstuvwxyz"), "abcd\n[… 18 bytes left out …]\nwxyz");
        }
    }

    #[test]
    fn binary_output_does_not_outgrow_the_size() {
        for byte in [0, 0xff] {
            let mut excerpt = Excerpt::new(600);
            excerpt.push(&[byte; 1000]);
            let side = "\u{fffd}".repeat(100);
            assert_eq!(excerpt.into_text(), format!("{side}\n[… 800 bytes left out …]\n{side}"));
        }
    }
}
