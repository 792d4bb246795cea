//! Request bodies: their size, their deadline, and the window on bytes that are taken in and not yet stored.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::problem::Problem;
use super::{Api, Reply};
use crate::config;
use crate::domain::{Invalid, read_strictly};
use crate::flow::{Window, WindowPermit};

pub const BROADCAST_BYTES: usize = 15 << 20;
const USUAL_BYTES: usize = 1 << 20;
/// One request, and so one connection, holds at most this part of the window.
const SHARES: usize = 4;
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// Without it, a byte every few seconds would hold a share for ever.
const LONGEST_BODY: Duration = Duration::from_secs(60);
/// Reading more JSON than this would hold up the other requests on its thread.
const LONG_JSON_BYTES: usize = 64 << 10;

pub struct Intake {
    pub window: Window,
    wait: Duration,
}

impl Intake {
    pub fn new(settings: &config::Intake) -> Self {
        Self { window: Window::new(settings.window.0), wait: settings.wait }
    }

    fn charge_for(&self, bytes: usize) -> usize {
        bytes.min(self.window.size().div_ceil(SHARES))
    }

    pub async fn room_for(&self, bytes: usize) -> Reply<WindowPermit> {
        timeout(self.wait, self.window.take(self.charge_for(bytes))).await.map_err(|_| {
            let detail = "requests are arriving faster than they can be stored, and `intake.window` is full; try again";
            Problem::busy("intake_full", detail, Duration::ZERO)
        })
    }

    /// Bytes are charged as they arrive, so a caller cannot take room by announcing what it never sends.
    pub async fn read(&self, body: Body, limit: usize) -> Reply<(Vec<u8>, WindowPermit)> {
        let announced = body.size_hint().exact().map_or(limit, |bytes| bytes.try_into().unwrap_or(usize::MAX));
        let too_large = || {
            let detail = format!("the body is over this route's limit of {limit} bytes; send less in one request");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", detail)
        };
        if announced > limit {
            return Err(too_large());
        }
        let (mut chunks, began) = (body.into_data_stream(), Instant::now());
        let (mut bytes, mut room) = (Vec::new(), self.window.take(0).await);
        let patience = || LONGEST_SILENCE.min(LONGEST_BODY.saturating_sub(began.elapsed()));
        while let Some(chunk) = next_chunk(&mut chunks, patience()).await? {
            let total = bytes.len() + chunk.len();
            if total > limit {
                return Err(too_large());
            }
            match self.window.try_take(self.charge_for(total).saturating_sub(room.num_permits())) {
                Some(more) => room.merge(more),
                // Callers that each held a part while they waited for the rest would all wait for each other.
                None => {
                    drop(room);
                    room = self.room_for(announced).await?;
                }
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, room))
    }
}

pub async fn next_chunk(
    chunks: &mut (impl Stream<Item = Result<Bytes, axum::Error>> + Unpin),
    patience: Duration,
) -> Reply<Option<Bytes>> {
    let next = timeout(patience, chunks.next()).await.map_err(|_| {
        let detail = "the body stopped arriving, or came too slowly; send it without pauses";
        Problem::new(StatusCode::REQUEST_TIMEOUT, "body_stalled", detail)
    })?;
    next.transpose().map_err(|_| Problem::unreadable("body_cut_off", "the body was cut off; send it again"))
}

/// A JSON object, whatever `Content-Type` says, and the room that it holds until the request is done with it.
pub struct Input<T, const LIMIT: usize = USUAL_BYTES>(pub T, pub WindowPermit);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<Arc<Api>> for Input<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Reply<Self> {
        let (bytes, room) = api.intake.read(request.into_body(), LIMIT).await?;
        let value = match bytes.len() {
            ..LONG_JSON_BYTES => parse(&bytes),
            _ => tokio::task::spawn_blocking(move || parse(&bytes)).await?,
        };
        Ok(Self(value?, room))
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Reply<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let value = serde_json::from_slice(bytes).map_err(|error| {
        let cause = error.to_string().replace("recursion limit exceeded", "it is nested too deeply; flatten it");
        Problem::unreadable("invalid_json", format!("the body cannot be read as JSON in UTF-8: {cause}"))
    })?;
    read_strictly::<T>(value)?;
    // Read again from the text, since a parsed value keeps only the last of two members with one name.
    Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(Invalid::from)?)
}
