//! Whose turn it is, and the permits for calls. The classes take turns, and so do the broadcasts
//! within each.

use std::collections::VecDeque;

use crate::domain::BroadcastId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A small send that came straight from its request. It does not wait behind a backlog of
    /// others.
    Immediate,
    Small,
    Large,
}

const CLASSES: [Class; 3] = [Class::Immediate, Class::Small, Class::Large];

pub struct Turns {
    lines: [VecDeque<BroadcastId>; CLASSES.len()],
    next_class: usize,
    concurrency: usize,
    in_use: usize,
    used_by_large: usize,
}

impl Turns {
    pub fn new(concurrency: usize) -> Self {
        Self {
            lines: Default::default(),
            next_class: 0,
            concurrency,
            in_use: 0,
            used_by_large: 0,
        }
    }

    pub fn join(&mut self, class: Class, broadcast: BroadcastId) {
        self.lines[class as usize].push_back(broadcast);
    }

    /// A twentieth of the permits is kept for small sends.
    fn has_permit_for(&self, class: Class) -> bool {
        let kept_for_small = (self.concurrency + 10) / 20;
        self.in_use < self.concurrency
            && (class != Class::Large || self.used_by_large < self.concurrency - kept_for_small)
    }

    fn next_line(&self) -> Option<usize> {
        let mut in_order = (self.next_class..)
            .take(CLASSES.len())
            .map(|line| line % CLASSES.len());
        in_order.find(|line| !self.lines[*line].is_empty() && self.has_permit_for(CLASSES[*line]))
    }

    pub fn has_next(&self) -> bool {
        self.next_line().is_some()
    }

    /// Removes and returns the next broadcast in line for which there is a permit.
    pub fn next(&mut self) -> Option<BroadcastId> {
        let line = self.next_line()?;
        self.lines[line].pop_front()
    }

    pub fn take_permit(&mut self, class: Class) {
        self.next_class = class as usize + 1;
        self.in_use += 1;
        self.used_by_large += usize::from(class == Class::Large);
    }

    pub fn return_permit(&mut self, class: Class) {
        self.in_use -= 1;
        self.used_by_large -= usize::from(class == Class::Large);
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }
}
