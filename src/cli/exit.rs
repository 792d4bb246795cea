//! How a command ends, for the scripts that call it.

pub const EXIT_CODES: &str = "Exit codes: 0 done, 1 refused or failed, 2 bad usage, or settings that \
                              `check` refuses, 3 the \
                              service is unreachable or overloaded (try again), 4 accepted, but \
                              some recipients or rows failed, the broadcast was cancelled, or a \
                              provider refuses the app's credentials.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadUsage = 2,
    TryAgain = 3,
    PartlyFailed = 4,
}
