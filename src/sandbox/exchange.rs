//! Answers one call. The provider judges it, and then faults and scripts may change the answer.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::sleep;

use super::faults::{Answer, Behaviour};
use super::journal::{Call, Message};
use super::request::{Reading, Request};
use super::service::Service;
use super::state::Sandbox;
use super::{apns, fcm, oauth, webpush};

const SLOW: Duration = Duration::from_secs(1);

/// Counts a call as unanswered until it is dropped.
struct Unanswered<'a> {
    sandbox: &'a Sandbox,
    service: Service,
    bytes: u64,
}

impl<'a> Unanswered<'a> {
    fn new(sandbox: &'a Sandbox, service: Service, bytes: u64) -> Self {
        let mut journal = sandbox.journal.lock();
        let counts = journal.of(service);
        counts.unanswered += 1;
        counts.unanswered_bytes += bytes;
        counts.peak_unanswered = counts.peak_unanswered.max(counts.unanswered);
        counts.peak_unanswered_bytes = counts.peak_unanswered_bytes.max(counts.unanswered_bytes);
        Self {
            sandbox,
            service,
            bytes,
        }
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let mut journal = self.sandbox.journal.lock();
        let counts = journal.of(self.service);
        counts.unanswered -= 1;
        counts.unanswered_bytes -= self.bytes;
    }
}

impl Sandbox {
    /// `on_valid` is called at once if the request is well-formed and authorised. An error resets
    /// the stream.
    pub(super) async fn exchange(
        &self,
        request: Request,
        on_valid: impl FnOnce(),
    ) -> Result<Response<Full<Bytes>>, h2::Error> {
        let mut watched = self.faults[&request.service].subscribe();
        let faults = watched.borrow().clone();
        let number = {
            let mut journal = self.journal.lock();
            let counts = journal.of(request.service);
            counts.arrivals += 1;
            counts.arrivals
        };
        let strikes = |every: Option<u64>| every.is_some_and(|every| number.is_multiple_of(every));
        if strikes(faults.refuse_every) {
            return Err(self.refuse_stream(request.service));
        }
        let _unanswered = Unanswered::new(self, request.service, request.body.len() as u64);

        let mut reading = Reading::default();
        let judged = self.judge(&request, &mut reading);
        let behaviour = judged.is_ok().then(|| Behaviour::of(&reading.name));
        if judged.is_ok() {
            on_valid();
        }
        let answer = match (faults.answer, judged) {
            (Some(forced), _) => Some(forced),
            (None, Err(refusal)) => Some(refusal),
            (None, Ok(_)) if behaviour == Some(Behaviour::Hanging) => {
                self.scripts.next(&reading.name)
            }
            (None, Ok(usual)) => Some(self.scripts.next(&reading.name).unwrap_or(usual)),
        };
        let status = answer.as_ref().map_or(0, |answer| answer.status);
        self.note(&request, reading, status);

        let Some(answer) = answer else {
            return std::future::pending().await;
        };
        let slowness = if behaviour == Some(Behaviour::Slow) {
            SLOW
        } else {
            Duration::ZERO
        };
        let delay = Duration::from_millis(faults.latency_ms) + slowness;
        if !delay.is_zero() {
            sleep(delay).await;
        }
        watched.wait_for(|faults| !faults.hang).await.ok();
        if strikes(faults.reset_every) {
            Err(h2::Reason::INTERNAL_ERROR.into())
        } else {
            Ok(respond(answer))
        }
    }

    pub(super) fn refuse_stream(&self, service: Service) -> h2::Error {
        self.journal.lock().of(service).refused_streams += 1;
        h2::Reason::REFUSED_STREAM.into()
    }

    /// Returns `Ok` for a valid request, with the answer that its recipient's behaviour calls for.
    fn judge(&self, request: &Request, reading: &mut Reading) -> Result<Answer, Answer> {
        match request.service {
            _ if request.head.method != Method::POST => {
                Err(Answer::new(405, r#"{"reason":"MethodNotAllowed"}"#))
            }
            Service::Oauth => oauth::judge(self, request),
            Service::Fcm => fcm::judge(self, request, reading),
            Service::Apns => apns::judge(self, request, reading),
            Service::Push | Service::OtherPush | Service::Http1Push => {
                webpush::judge(self, request, reading)
            }
        }
    }

    fn note(&self, request: &Request, reading: Reading, status: u16) {
        let Reading {
            name,
            payload,
            signer,
        } = reading;
        let broadcast = ["/broadcast", "/data/broadcast"]
            .iter()
            .find_map(|pointer| payload.pointer(pointer)?.as_str());
        let at = jiff::Timestamp::now().as_millisecond();
        let service = request.service;
        let call = Call {
            at,
            service,
            name,
            broadcast: broadcast.map(str::to_owned),
            status,
        };
        let headers = request
            .head
            .headers
            .iter()
            .filter(|(name, _)| *name != http::header::AUTHORIZATION);
        let headers = headers.map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            )
        });
        let message = Message {
            call,
            path: request.head.uri.path().to_owned(),
            headers: headers.collect(),
            signer,
            payload,
        };
        self.journal.lock().note(message);
    }
}

fn respond(answer: Answer) -> Response<Full<Bytes>> {
    let Answer {
        status,
        headers,
        body,
    } = answer;
    let text = match body {
        Value::Null => String::new(),
        Value::String(text) => text,
        json => json.to_string(),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in headers {
        if let Ok(name) = HeaderName::try_from(name)
            && let Ok(value) = HeaderValue::try_from(value)
        {
            response.headers_mut().append(name, value);
        }
    }
    response
}
