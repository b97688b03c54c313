//! Finding the addresses of a server's name.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::select;
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use crate::limits::LOOKUP_TIMEOUT;

/// How often another look-up starts in parallel, since a resolver waits seconds for a lost packet.
const INTERVAL: Duration = Duration::from_secs(1);

/// How many look-ups may fail. The standard library does not tell an unknown name from a transient failure.
const MAX_FAILURES: usize = 3;

/// Calls `ask` repeatedly, and returns the first successful answer.
pub(super) async fn first_answer<F>(ask: impl Fn() -> F) -> Result<Vec<SocketAddr>, String>
where
    F: Future<Output = io::Result<Vec<SocketAddr>>> + Send + 'static,
{
    let (mut attempts, mut turns, mut failures) = (JoinSet::new(), interval(INTERVAL), 0);
    let answer = async {
        loop {
            let answer = select! {
                _ = turns.tick() => {
                    attempts.spawn(ask());
                    continue;
                }
                Some(answer) = attempts.join_next() => answer.map_err(io::Error::other).flatten(),
            };
            failures += 1;
            match answer {
                Ok(addresses) => return Ok(addresses),
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    return Err(format!("{error}; write HOST:PORT, such as localhost:7777"));
                }
                Err(error) if failures == MAX_FAILURES => return Err(error.to_string()),
                Err(_) => {}
            }
        }
    };
    let late = |_| Err(format!("the name was not found within {LOOKUP_TIMEOUT:?}"));
    timeout(LOOKUP_TIMEOUT, answer).await.unwrap_or_else(late)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;

    use super::*;

    #[derive(Clone, Copy)]
    enum Fate {
        Lost,
        Fails,
        Answers,
    }

    /// `fates` has the outcome of each attempt. The last one repeats for all further attempts.
    async fn look_up(fates: &[Fate]) -> Result<Vec<SocketAddr>, String> {
        let count = Cell::new(0);
        let ask = || {
            let fate = fates[count.replace(count.get() + 1).min(fates.len() - 1)];
            async move {
                match fate {
                    Fate::Lost => pending().await,
                    Fate::Fails => Err(io::Error::other("no such name")),
                    Fate::Answers => Ok(vec![([127, 0, 0, 1], 7777).into()]),
                }
            }
        };
        first_answer(ask).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_look_up_that_is_lost_or_fails_is_tried_again() {
        use Fate::{Answers, Fails, Lost};
        assert_eq!(look_up(&[Lost, Fails, Lost, Fails, Answers]).await.unwrap().len(), 1);
        assert_eq!(look_up(&[Fails]).await.unwrap_err(), "no such name");
        assert_eq!(look_up(&[Lost]).await.unwrap_err(), "the name was not found within 10s");
    }
}
