//! Trying again after an error that passes by itself.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::time::Duration;

use object_store::path::Path;

use super::intercept::{Access, Attempt, Interceptor};

/// The later pauses double from this one.
const FIRST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Retry {
    /// It blocks the thread, as the local store does.
    pub(super) pause: fn(Duration),
    retries: u32,
}

impl Retry {
    /// Its pauses add up to about ten seconds.
    pub(super) const OF_DISK: Self = Self { pause: std::thread::sleep, retries: 10 };
    /// A bucket's client tries again by itself, except for a conditional write that was cut off.
    pub(super) const OF_BUCKET: Self = Self { retries: 1, ..Self::OF_DISK };
}

impl Interceptor for Retry {
    async fn around<T: Send>(
        &self,
        _: Access,
        path: &Path,
        attempt: Attempt<'_, '_, T>,
    ) -> object_store::Result<T> {
        for pause in (0..self.retries).map(|retry| FIRST_PAUSE * (1 << retry)) {
            match attempt().await {
                Err(error) if is_transient(&error) => {
                    tracing::warn!("/{path}: {error}; trying again in {pause:?}");
                }
                outcome => return outcome,
            }
            (self.pause)(pause);
        }
        attempt().await
    }
}

/// A plain I/O error is not among these: after one from a sync, what reached the disk is unknown.
fn is_transient(error: &(dyn StdError + 'static)) -> bool {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|cause| {
        matches!(
            cause.kind(),
            ErrorKind::TimedOut
                | ErrorKind::Interrupted
                | ErrorKind::WouldBlock
                | ErrorKind::ResourceBusy
                | ErrorKind::StaleNetworkFileHandle
                | ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::NetworkDown
                | ErrorKind::NetworkUnreachable
                | ErrorKind::HostUnreachable
        )
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::FutureExt;

    use super::*;
    use crate::storage::failed;

    thread_local!(static PAUSES: RefCell<Vec<u128>> = const { RefCell::new(Vec::new()) });

    /// The pauses, in milliseconds, of an operation that always fails in this way.
    fn pauses(kind: ErrorKind) -> Vec<u128> {
        let pause = |time: Duration| PAUSES.with_borrow_mut(|pauses| pauses.push(time.as_millis()));
        let retry = Retry { pause, ..Retry::OF_DISK };
        let attempt = || async move { Err::<(), _>(failed(kind.into())) }.boxed();
        assert!(futures::executor::block_on(retry.around(Access::Read, &Path::default(), &attempt)).is_err());
        PAUSES.take()
    }

    #[test]
    fn a_transient_error_is_retried_with_growing_pauses_and_a_permanent_one_is_not() {
        assert_eq!(pauses(ErrorKind::TimedOut), [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120]);
        assert_eq!(pauses(ErrorKind::StorageFull), [0; 0]);
    }
}
