//! Detects when a provider throttles a whole project rather than single recipients.

use std::collections::VecDeque;

const ANSWERS: usize = 1000;

/// Treats 429s as being about the whole project once they are half of the latest answers, whatever
/// each of them says.
#[derive(Default)]
pub struct ThrottledShare {
    latest: VecDeque<bool>,
    throttled: usize,
}

impl ThrottledShare {
    /// Notes one answer. Returns true if it is the 429 that makes them widespread, and the count
    /// then starts afresh.
    pub fn note(&mut self, is_throttled: bool) -> bool {
        if self.latest.len() == ANSWERS && self.latest.pop_front() == Some(true) {
            self.throttled -= 1;
        }
        self.latest.push_back(is_throttled);
        if is_throttled {
            self.throttled += 1;
        }
        let is_widespread = self.throttled >= ANSWERS / 2;
        if is_widespread {
            *self = Self::default();
        }
        is_widespread
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers_until_widespread(of_ten: usize) -> Option<usize> {
        let mut share = ThrottledShare::default();
        (1..100_000).find(|answer| share.note(answer % 10 < of_ten))
    }

    #[test]
    fn the_share_decides_and_not_the_order() {
        assert_eq!(
            [10, 9, 4].map(answers_until_widespread),
            [Some(500), Some(555), None]
        );
    }
}
