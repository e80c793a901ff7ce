//! When batches run.

use std::str::FromStr;
use std::time::{Duration, Instant};

use tailrace_sql::interval::Interval;

use super::Status;
use super::execution::Execution;
use crate::connector::RateLimit;
use crate::{Clock, Error, Result};

/// After data stops, the first look for more comes this soon, and each later one after twice as long.
const FIRST_POLL: Duration = Duration::from_millis(2);
/// A query that stays idle waits at least this many times as long as a look for data takes, however large the folder.
const IDLE_RATIO: u32 = 20;
/// But no longer than this, since a look may have been waiting for a server to come back.
const LONGEST_IDLE: Duration = Duration::from_secs(10);
/// The clock is the session's, which may jump, so a long wait reads it now and then.
const CLOCK_CHECK: Duration = Duration::from_millis(100);

/// When a query runs its batches, and whether it ends by itself.
///
/// It parses from `available-now`, `once` or an interval such as `5 seconds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// A batch at once, then at each multiple of the interval, if there is anything to do. A batch that overruns is
    /// followed at once. With zero, the default, each batch starts as soon as there is new data.
    ProcessingTime(Duration),
    /// All the data that is there at the start, in batches within the sources' rate limits. Then a batch with no input
    /// if the watermark calls for one, and the query ends.
    AvailableNow,
    /// One batch of all the data there is, and the query ends. Windows that this batch closes come out in the next run.
    Once,
}

impl Default for Trigger {
    fn default() -> Self {
        Self::ProcessingTime(Duration::ZERO)
    }
}

impl FromStr for Trigger {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().replace(['-', '_'], "").as_str() {
            "availablenow" => Ok(Self::AvailableNow),
            "once" => Ok(Self::Once),
            _ => {
                let interval = Interval::parse(text).ok().filter(|interval| interval.months == 0);
                let micros = interval.and_then(Interval::total_micros);
                let interval = micros.and_then(|micros| micros.try_into().ok()).map(Duration::from_micros);
                interval.map(Self::ProcessingTime).ok_or_else(|| {
                    Error::invalid(format!("unknown trigger '{text}'; use available-now, once, or an interval such as '5 seconds'"))
                })
            }
        }
    }
}

impl Trigger {
    /// What must happen before `start` returns.
    pub(super) fn prepare(self, execution: &mut Execution) -> Result<()> {
        if self == Self::AvailableNow { execution.fix_end() } else { Ok(()) }
    }

    /// Runs batches until the trigger is done, or the query fails or is stopped.
    ///
    /// Exactly one call of [`Clock::before_trigger`] comes before each look for a batch. Stepping relies on that.
    pub(super) fn drive(self, execution: &mut Execution, clock: &dyn Clock) -> Result<()> {
        let control = execution.handle().control;
        let go_on = || control.sleep(clock.before_trigger(Duration::ZERO), None);
        go_on()?;
        match self {
            Self::Once => execution.run_batch(RateLimit::Ignore).map(drop),
            Self::AvailableNow => {
                while execution.run_batch(RateLimit::Honour)? {
                    go_on()?;
                }
                Ok(())
            }
            Self::ProcessingTime(interval) if interval.as_micros() == 0 => as_data_arrives(execution, clock),
            Self::ProcessingTime(interval) => {
                at_intervals(execution, clock, interval.as_micros().try_into().unwrap_or(i64::MAX))
            }
        }
    }
}

fn as_data_arrives(execution: &mut Execution, clock: &dyn Clock) -> Result<()> {
    let (control, longest) = (execution.handle().control, execution.polling_delay());
    let mut delay = FIRST_POLL;
    loop {
        let (ticket, began) = (control.drain_ticket(), Instant::now());
        let mut sleep = Duration::ZERO;
        if execution.run_batch(RateLimit::Honour)? {
            delay = FIRST_POLL;
        } else {
            control.set_status(Status::idle("Waiting for data to arrive"));
            control.found_no_data(ticket);
            sleep = delay.min(longest.max((began.elapsed() * IDLE_RATIO).min(LONGEST_IDLE)));
            delay = delay.saturating_mul(2);
        }
        control.sleep(clock.before_trigger(sleep), Some(ticket))?;
    }
}

fn at_intervals(execution: &mut Execution, clock: &dyn Clock, interval_micros: i64) -> Result<()> {
    let control = execution.handle().control;
    loop {
        let (ticket, tick) = (control.drain_ticket(), clock.now_micros().div_euclid(interval_micros));
        let ran = execution.run_batch(RateLimit::Honour)?;
        control.set_status(Status::idle("Waiting for next trigger"));
        if !ran {
            control.found_no_data(ticket);
        }
        let left_of_tick = || {
            let now = Some(clock.now_micros()).filter(|now| now.div_euclid(interval_micros) == tick)?;
            Some(Duration::from_micros((interval_micros - now.rem_euclid(interval_micros)) as u64))
        };
        loop {
            control.sleep(clock.before_trigger(left_of_tick().unwrap_or_default().min(CLOCK_CHECK)), None)?;
            if left_of_tick().is_none() {
                break;
            }
        }
    }
}
