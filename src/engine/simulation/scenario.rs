//! What happens in one run. Times are milliseconds from its start.

use std::ops::Range;
use std::time::Duration;

use crate::channel::Verdict;
use crate::config::Retry;
use crate::domain::{Delivery, Name};
use crate::engine::machine::Limits;
use crate::flow::{BreakerPolicy, BreakerWindow};

pub const TIMEOUT: i64 = 400;
pub const REQUEST_BYTES: usize = 100;

/// The lane whose destination is never at fault, and the one that may be.
pub const SOUND: usize = 0;
pub const TROUBLED: usize = 1;

#[derive(Clone, Default)]
pub struct Device {
    pub lane: usize,
    /// The answers to the device's first calls. Later calls are accepted.
    pub script: Vec<Verdict>,
}

#[derive(Clone, Default)]
pub struct Send {
    pub devices: Range<usize>,
    pub rate: Option<f64>,
    pub delivery: Delivery,
    pub expires_in: Option<i64>,
    pub leaves_out_troubled: bool,
    /// The send goes through the planner even if it is small, as a scheduled one does.
    pub is_planned: bool,
    pub has_category: bool,
    /// The number of the earlier send that it corrects.
    pub replaces: Option<usize>,
}

/// Sends are numbered in the order in which they happen.
#[derive(Clone)]
pub enum Happening {
    Send(Send),
    Pause(usize),
    Resume(usize),
    Cancel(usize),
    SetRate(usize, Option<f64>),
    /// The device passes to a user whom no broadcast is for.
    HandOver(usize),
    Reregister(usize),
    /// The device mutes the category. If the flag is true, its user does so for all their devices.
    Mute(usize, bool),
    /// The category's quiet hours are taken away.
    LiftQuietHours,
    Hold(bool),
    /// Every call to the troubled lane gets this answer. `None` ends the outage.
    Outage(Option<Verdict>),
    Crash(usize),
    /// The node stops cleanly, and starts again.
    Restart(usize),
    Freeze(usize, i64),
    /// Store calls take up to this long, and this share of writes report a failure, whether or not
    /// they were stored.
    StoreWeather(i64, f64),
    /// Checkpoints take this much longer, while reads go on as before.
    SlowWrites(i64),
}

pub fn user_of(device: usize) -> Name {
    Name((device / 2).to_string())
}

#[derive(Clone)]
pub struct Scenario {
    pub seed: u64,
    pub nodes: usize,
    pub limits: Limits,
    pub batch_size: usize,
    pub latency: Range<i64>,
    /// Each pair of neighbouring devices belongs to one user.
    pub devices: Vec<Device>,
    /// The cap of the only category. Its window outlasts the run.
    pub cap: Option<i64>,
    pub quiet_hours: Option<Range<i64>>,
    pub happenings: Vec<(i64, Happening)>,
}

impl Scenario {
    /// Returns a scenario with one node, sound devices, and nothing happening yet.
    pub fn calm(devices: usize) -> Self {
        let second = Duration::from_secs(1);
        let breaker = BreakerPolicy {
            window: BreakerWindow::Calls(6),
            min_calls: 6,
            failure_rate: 0.5,
            slow_call: 5 * second,
            slow_rate: 1.0,
            open_for: second / 2,
            probes: 2,
        };
        let retry = Retry {
            initial: second / 5,
            max: second,
            attempts: 4,
            give_up_after: 3 * second,
            budget: 0.2,
        };
        Self {
            seed: 0,
            nodes: 1,
            limits: Limits {
                concurrency: 20,
                calls_in_a_row: 6,
                window_bytes: 1 << 20,
                rate: 0.0,
                lease: 3 * second / 2,
                retry,
                breaker,
            },
            batch_size: 1000,
            latency: 10..11,
            devices: vec![Device::default(); devices],
            cap: None,
            quiet_hours: None,
            happenings: Vec::new(),
        }
    }

    pub fn at(mut self, time: i64, happening: Happening) -> Self {
        self.happenings.push((time, happening));
        self
    }

    pub fn random(seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut scenario = Self {
            seed,
            nodes: dice.usize(1..=2),
            batch_size: dice.usize(2..10),
            ..Self::calm(0)
        };
        scenario.limits.concurrency = pick(&mut dice, &[1, 3, 10]);
        scenario.limits.window_bytes = pick(
            &mut dice,
            &[REQUEST_BYTES / 2, 3 * REQUEST_BYTES, 1 << 20, 1 << 20],
        );
        scenario.limits.rate = pick(&mut dice, &[0.0, 0.0, 0.0, 50.0]);
        scenario.latency = 1..pick(&mut dice, &[5, 40, 90]);
        scenario.devices = (0..dice.usize(4..16))
            .map(|_| random_device(&mut dice))
            .collect();

        let has_category = dice.u8(..3) == 0;
        scenario.cap = dice.bool().then(|| dice.i64(1..=2));
        // Quiet hours are under way at the start, or begin while the sends run. A call is held back
        // from two seconds before they begin.
        let from = pick(&mut dice, &[None, None, Some(0), Some(2050), Some(2300)]);
        scenario.quiet_hours = from.map(|from| from..from + pick(&mut dice, &[300, 3500]));
        let sends = dice.usize(1..=3);
        let devices = scenario.devices.len();
        let mut time = 0;
        for number in 0..sends {
            let first = dice.usize(..devices / 2);
            let send = Send {
                devices: first..dice.usize(first + 1..=devices),
                rate: pick(&mut dice, &[None, None, None, Some(25.0)]),
                delivery: if dice.u8(..4) == 0 {
                    Delivery::AtMostOnce
                } else {
                    Delivery::AtLeastOnce
                },
                expires_in: (dice.u8(..8) == 0).then(|| dice.i64(1..500)),
                leaves_out_troubled: dice.u8(..8) == 0,
                is_planned: dice.bool(),
                has_category: has_category && dice.u8(..6) > 0,
                replaces: (number > 0 && !has_category && dice.bool())
                    .then(|| dice.usize(..number)),
            };
            time += dice.i64(0..60);
            scenario = scenario.at(time, Happening::Send(send));
        }
        let category_changes = if has_category { dice.usize(..=2) } else { 0 };
        for _ in 0..category_changes {
            let mute = Happening::Mute(dice.usize(..devices), dice.bool());
            let time = dice.i64(0..300);
            let happening = if dice.u8(..5) == 0 {
                Happening::LiftQuietHours
            } else {
                mute
            };
            scenario = scenario.at(time, happening);
        }
        for _ in 0..dice.usize(..=3) {
            let from = dice.i64(0..300);
            let send = dice.usize(..sends);
            let node = dice.usize(..scenario.nodes);
            let outage = [
                Verdict::Unavailable,
                Verdict::Timeout,
                Verdict::QuotaExhausted,
                Verdict::Unreachable,
                Verdict::Credentials,
            ];
            let (first, then) = match dice.u8(..15) {
                0 | 1 => (Happening::Pause(send), Some(Happening::Resume(send))),
                2 => (Happening::Cancel(send), None),
                3 => (
                    Happening::SetRate(send, Some(0.1)),
                    Some(Happening::SetRate(send, None)),
                ),
                4 => (Happening::HandOver(dice.usize(..devices)), None),
                5 => (Happening::Reregister(dice.usize(..devices)), None),
                6 => (Happening::Hold(true), Some(Happening::Hold(false))),
                7 => (
                    Happening::Outage(Some(pick(&mut dice, &outage))),
                    Some(Happening::Outage(None)),
                ),
                8 | 9 => (Happening::Crash(node), None),
                12 | 13 => (
                    Happening::SlowWrites(dice.i64(100..450)),
                    Some(Happening::Crash(node)),
                ),
                10 => (Happening::Restart(node), None),
                11 => (Happening::Freeze(node, pick(&mut dice, &[300, 2000])), None),
                _ => (
                    Happening::StoreWeather(pick(&mut dice, &[20, 400]), dice.f64() / 2.0),
                    Some(Happening::StoreWeather(2, 0.0)),
                ),
            };
            scenario = scenario.at(from, first);
            if let Some(then) = then {
                scenario = scenario.at(from + dice.i64(1..1500), then);
            }
        }
        scenario
    }
}

fn pick<T: Copy>(dice: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}

fn random_device(dice: &mut fastrand::Rng) -> Device {
    use Verdict::*;
    let lane = dice.usize(SOUND..=TROUBLED);
    let own_faults = [
        Gone(None),
        BadAddress,
        MessageRejected,
        ForeignCredentials,
        Throttled,
        Unprocessed,
    ];
    let faults = if lane == SOUND || dice.bool() {
        &own_faults[..]
    } else {
        &[Timeout, Unavailable, Unreachable, StaleToken]
    };
    Device {
        lane,
        script: (0..pick(dice, &[0, 0, 0, 1, 1, 2]))
            .map(|_| pick(dice, faults))
            .collect(),
    }
}
