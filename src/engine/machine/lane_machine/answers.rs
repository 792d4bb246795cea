//! How the machine takes a call's answer.

use std::time::Duration;

use super::{LaneMachine, rules_for};
use crate::channel::Answer;
use crate::engine::clock::Now;
use crate::engine::machine::health::Change;
use crate::engine::machine::protocol::{Call, Command, Report};

impl<R> LaneMachine<R> {
    pub(super) fn take_answer(
        &mut self,
        call: &Call,
        answer: Option<Answer>,
        took: Duration,
        now: Now,
    ) {
        let id = call.hold.broadcast;
        let Some(held) = self.held.get_mut(&id) else {
            return;
        };
        self.in_flight -= 1;
        self.bytes_in_flight -= call.bytes;
        self.turns.return_permit(held.class);
        let rules = rules_for(&held.active, &self.limits, &self.health, now);
        let Some(batch) = held.batch(call.hold.number) else {
            return;
        };
        let Some(answer) = answer else {
            batch.take_back(call, now);
            held.active.pace.give_back();
            self.health.hand_back(call.ticket, now.instant);
            self.tend(id, now);
            return;
        };
        let (ruling, is_retry) = batch.take_answer(call, &answer, &rules, now);
        self.unrecorded_since = self.unrecorded_since.or(Some(now.instant));
        let may_be_finished = batch.in_flight == 0;
        if ruling.is_attempt {
            self.report(Report::Attempt {
                status: answer.words.status,
                verdict: answer.verdict,
                took,
                is_retry,
            });
        }
        if ruling.refuses_credentials && self.health.should_report_refusal(now.instant) {
            self.report(Report::CredentialsRefused(answer.words.clone()));
        }
        let change = self
            .health
            .note_answer(call.ticket, &answer, &ruling, took, now);
        match change {
            Some(Change::Paused { until, is_new }) => {
                self.commands.push(Command::SharePause(until));
                if is_new {
                    self.report(Report::PausedUntil(until));
                }
            }
            Some(Change::BreakerOpened) => self.report(Report::BreakerOpened(answer.words)),
            Some(Change::BreakerClosed) => {
                self.leasing.look_everywhere();
                self.report(Report::BreakerClosed);
            }
            None => {}
        }
        if may_be_finished {
            self.tend(id, now)
        } else {
            self.line_up(id, now)
        }
    }
}
