//! When an agent that may not go on is really ended.

use std::time::Duration;

use tokio::time::Instant;

use crate::work::agent::Doing;

/// How long a call that is already streaming may take to report its last count, once a limit is passed.
pub const LAST_COUNT: Duration = Duration::from_millis(500);
/// The same for a call through the proxy, which costs its whole reservation if it is cut off, and for one on a plan.
pub const LAST_CALL: Duration = Duration::from_secs(120);
/// Enough for an edit or a commit, which is not to be cut in half.
const LAST_TOOLS: Duration = Duration::from_secs(3);
const LAST_WORDS: Duration = Duration::from_secs(15);

/// At a quota, what has been paid for may finish, and no further call may begin.
#[derive(Default)]
pub struct Landing {
    since: Option<(Doing, Instant)>,
}

impl Landing {
    pub fn is_over(&mut self, doing: Doing, is_charged: bool, now: Instant) -> bool {
        let (before, since) = *self.since.get_or_insert((doing, now));
        if before != doing {
            self.since = Some((doing, now));
        }
        let grace = match doing {
            Doing::Calling if before == doing => LAST_CALL,
            Doing::Tools if !is_charged => LAST_TOOLS,
            Doing::Finishing => LAST_WORDS,
            Doing::Calling | Doing::Tools | Doing::Other => return true,
        };
        before == doing && now - since >= grace
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The place of the step at which it is ended.
    fn ended_at(steps: &[(Doing, u64)], is_charged: bool) -> Option<usize> {
        let (mut landing, start) = (Landing::default(), Instant::now());
        steps
            .iter()
            .position(|(doing, second)| landing.is_over(*doing, is_charged, start + Duration::from_secs(*second)))
    }

    #[test]
    fn a_call_and_its_quick_tools_finish_and_no_other_call_does() {
        use Doing::*;
        assert_eq!(ended_at(&[(Calling, 0), (Calling, 99), (Tools, 100), (Tools, 102), (Other, 102)], false), Some(4));
        assert_eq!(ended_at(&[(Calling, 0), (Finishing, 99), (Finishing, 105)], true), None);
        assert_eq!(ended_at(&[(Finishing, 0), (Calling, 0)], false), Some(1));
        assert_eq!(ended_at(&[(Tools, 0), (Tools, 3)], false), Some(1));
        assert_eq!(ended_at(&[(Tools, 0)], true), Some(0));
    }
}
