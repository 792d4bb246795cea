use std::collections::VecDeque;

const ANSWERS: usize = 1000;

/// Tells when 429s are about the whole project, whatever each of them says: when they are half of
/// the latest answers.
#[derive(Default)]
pub struct ThrottledShare {
    latest: VecDeque<bool>,
    throttled: usize,
}

impl ThrottledShare {
    /// True if the answer is the 429 that makes them widespread. The count then starts afresh.
    pub fn note(&mut self, is_throttled: bool) -> bool {
        if self.latest.len() == ANSWERS {
            self.throttled -= usize::from(self.latest.pop_front() == Some(true));
        }
        self.latest.push_back(is_throttled);
        self.throttled += usize::from(is_throttled);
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
