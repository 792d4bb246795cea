//! Request bodies: their size, their deadline, and the window on what is taken in and not yet
//! stored.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use tokio::time::{Instant, timeout};

use super::problem::{Problem, Reply};
use crate::config;
use crate::domain::{JsonError, Refusal, RefusalKind, parsed_size};
use crate::flow::{IntakePermit, Window, WindowPermit};

pub const BROADCAST_BYTES: usize = 15 << 20;
/// One request, and so one connection, holds at most a window's size divided by this.
const SHARES: usize = 4;
/// Imports are limited in number because each has a thread, whether it is busy or not.
const MAX_IMPORTS: u64 = 128;
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// Without this limit, a caller who sent a byte every few seconds would hold a share for ever.
const LONGEST_BODY: Duration = Duration::from_secs(60);
/// Reading more JSON than this would hold up the other requests on its thread.
const LONG_JSON_BYTES: usize = 64 << 10;

/// Checking and storing a body takes several copies of it, so bodies of this size or more take
/// turns.
const HUGE_BYTES: usize = 4 << 20;

pub struct Intake {
    requests: Window,
    /// Imports last long, so they have a window of their own and cannot keep other requests out.
    import_bytes: Window,
    imports: Window,
    huge_bodies: Window,
    wait: Duration,
}

/// A request's part of a window. It grows as the body arrives, so nobody takes room for what is
/// never sent.
pub struct Share<'a> {
    window: &'a Window,
    wait: Duration,
    held: WindowPermit,
}

impl Share<'_> {
    pub fn into_permit(self) -> WindowPermit {
        self.held
    }
    /// Grows the share to `needed` bytes. If it has to wait, it waits for all `foreseen` bytes, so
    /// that it need not wait again.
    pub async fn grow_to(&mut self, needed: usize, foreseen: usize) -> Reply<()> {
        let capped = |bytes: usize| bytes.min(self.window.size().div_ceil(SHARES));
        match self
            .window
            .try_take(capped(needed).saturating_sub(self.held.num_permits()))
        {
            Some(more) => self.held.merge(more),
            // The part that is held is given back first. Otherwise callers that each held a part
            // could all wait for each other.
            None => {
                drop(self.held.split(self.held.num_permits()));
                self.held = take_within(self.wait, self.window, capped(foreseen)).await?;
            }
        }
        Ok(())
    }
}

async fn take_within(wait: Duration, window: &Window, amount: usize) -> Reply<WindowPermit> {
    timeout(wait, window.take(amount)).await.map_err(|_| {
        let detail = "requests are arriving faster than they can be stored, and `intake.window` \
                      is full; try again";
        Refusal::new(RefusalKind::Busy(Duration::ZERO), "intake_full", detail).into()
    })
}

impl Intake {
    pub fn new(settings: &config::Intake) -> Self {
        let size = settings.window.0;
        let wait = settings.wait;
        Self {
            requests: Window::new(size),
            import_bytes: Window::new(size),
            imports: Window::new(MAX_IMPORTS),
            huge_bodies: Window::new(1),
            wait,
        }
    }

    pub fn used(&self) -> usize {
        self.requests.used()
    }

    async fn share_of<'a>(&self, window: &'a Window) -> Share<'a> {
        Share {
            window,
            wait: self.wait,
            held: window.take(0).await,
        }
    }

    /// Returns an import's place, and its share, which is empty at first.
    pub async fn admit_import(&self) -> Reply<(WindowPermit, Share<'_>)> {
        Ok((
            take_within(self.wait, &self.imports, 1).await?,
            self.share_of(&self.import_bytes).await,
        ))
    }

    pub async fn read_json<T: Send + 'static>(
        &self,
        body: Body,
        limit: usize,
        read: fn(&[u8]) -> Result<T, JsonError>,
    ) -> Reply<(T, IntakePermit)> {
        let (bytes, share) = self.read_bytes(body, limit).await?;
        let mut turn = None;
        if bytes.len() >= HUGE_BYTES {
            turn = Some(take_within(self.wait, &self.huge_bodies, 1).await?);
        }
        let permit = IntakePermit::new(share, turn);
        if bytes.len() < LONG_JSON_BYTES {
            return Ok((read(&bytes)?, permit));
        }
        // The permit goes with the work, which runs on if the caller hangs up.
        let (value, permit) = tokio::task::spawn_blocking(move || (read(&bytes), permit)).await?;
        Ok((value?, permit))
    }

    async fn read_bytes(&self, body: Body, limit: usize) -> Reply<(Vec<u8>, WindowPermit)> {
        let announced = body
            .size_hint()
            .exact()
            .map_or(limit, |bytes| bytes.try_into().unwrap_or(usize::MAX));
        let too_large = || {
            let detail = format!(
                "the body is over this route's limit of {limit} bytes; send less in one request"
            );
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
        };
        if announced > limit {
            return Err(too_large());
        }
        let mut chunks = body.into_data_stream();
        let began = Instant::now();
        let mut bytes = Vec::new();
        let mut length = 0;
        let mut size = 0;
        let mut share = self.share_of(&self.requests).await;
        let max_wait = || LONGEST_SILENCE.min(LONGEST_BODY.saturating_sub(began.elapsed()));
        while let Some(chunk) = next_chunk(&mut chunks, max_wait()).await? {
            length += chunk.len();
            size += parsed_size(&chunk);
            if length > limit {
                return Err(too_large());
            }
            share
                .grow_to(size, size.div_ceil(length.max(1)).saturating_mul(announced))
                .await?;
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, share.held))
    }
}

pub async fn next_chunk(
    chunks: &mut (impl Stream<Item = Result<Bytes, axum::Error>> + Unpin),
    max_wait: Duration,
) -> Reply<Option<Bytes>> {
    let next = timeout(max_wait, chunks.next()).await.map_err(|_| {
        let detail = "the body stopped arriving, or came too slowly; send it without pauses";
        Problem::new(StatusCode::REQUEST_TIMEOUT, "body_stalled", detail)
    })?;
    next.transpose()
        .map_err(|_| Problem::unreadable("body_cut_off", "the body was cut off; send it again"))
}
