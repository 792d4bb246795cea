//! Every answer that the providers are known to give: what becomes of the recipient, and of its
//! subscription.

use serde_json::{Map, Value, json};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Class {
    Ok,
    Dead,
    BadToken,
    Message,
    /// The address belongs to other credentials, so it fails at once.
    Creds,
    /// The app's own credentials are refused, so it waits until they are accepted.
    Waits,
    Retry(&'static str),
}
use Class::*;

fn answer(status: u16, body: impl Into<Value>) -> Value {
    json!({"status": status, "body": body.into()})
}

/// Each row is one recipient, which gives that answer to both of its allowed attempts.
async fn check(service: &str, rows: Vec<(Class, Value)>) {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[
            ("RETRY__ATTEMPTS", "2"),
            ("RETRY__INITIAL", "20ms"),
            ("BREAKER__WINDOW", "1h"),
        ])
        .await;
    let scripts = rows
        .iter()
        .enumerate()
        .map(|(row, (_, answer))| (format!("row-{row}"), json!([answer, answer])));
    world.sandbox.scripts(Map::from_iter(scripts).into()).await;
    for (row, (class, answer)) in rows.iter().enumerate() {
        let id = node
            .register(world.sandbox.address(service, &format!("row-{row}")))
            .await;
        let delivery = &node
            .deliveries(&node.send(hello(json!({"subscriptions": [id]}))).await)
            .await[0];
        let (reason, attempts, status) = match class {
            Ok => (None, 1, "active"),
            Dead => (Some("gone"), 1, "gone"),
            BadToken => (Some("invalid_address"), 1, "invalid"),
            Message => (Some("message_rejected"), 1, "active"),
            Creds => (Some("credentials"), 1, "active"),
            Waits => (None, 3, "active"),
            Retry(reason) => (Some(*reason), 2, "active"),
        };
        assert_has(delivery, json!({"reason": reason, "attempts": attempts}));
        if !matches!(class, Waits) {
            assert_eq!(
                delivery["provider_status"], answer["status"],
                "{answer}: {delivery}"
            );
        }
        assert_eq!(node.subscription(&id).await["status"], status, "{answer}");
    }
}

fn google(code: u16, message: &str, details: &[(&str, Value)]) -> Value {
    let typed = |(kind, members): &(&str, Value)| {
        merged(
            json!({"@type": format!("type.googleapis.com/{kind}")}),
            members.clone(),
        )
    };
    answer(
        code,
        json!({"error": {"code": code, "message": message, "details": Vec::from_iter(details.iter().map(typed))}}),
    )
}

fn fcm_error(code: &str) -> (&'static str, Value) {
    (
        "google.firebase.fcm.v1.FcmError",
        json!({"errorCode": code}),
    )
}

pub fn project_quota() -> Value {
    let info = json!({"reason": "RATE_LIMIT_EXCEEDED", "metadata": {"quota_limit": "SendsPerMinutePerProject"}});
    google(429, "Quota exceeded", &[("google.rpc.ErrorInfo", info)])
}

#[tokio::test]
async fn fcm() {
    let invalid = || fcm_error("INVALID_ARGUMENT");
    let violation = |field| {
        (
            "google.rpc.BadRequest",
            json!({"fieldViolations": [{"field": field}]}),
        )
    };
    let from_apns = |reason| {
        let detail = (
            "google.firebase.fcm.v1.ApnsError",
            json!({"statusCode": 400, "reason": reason}),
        );
        google(400, "", &[invalid(), detail, violation("message.token")])
    };
    let rows = vec![
        (Ok, answer(200, json!({"name": "projects/p/messages/1"}))),
        (
            Retry("unavailable"),
            answer(200, "<html>Sign in to this network</html>"),
        ),
        (Creds, from_apns("BadDeviceToken")),
        (Creds, from_apns("DeviceTokenNotForTopic")),
        (Dead, from_apns("Unregistered")),
        (Message, from_apns("PayloadTooLarge")),
        (Message, from_apns("SomethingNew")),
        (
            BadToken,
            google(400, "", &[invalid(), violation("message.token")]),
        ),
        (BadToken, google(400, "", &[violation("message.fid")])),
        (
            BadToken,
            google(
                400,
                "The registration token is not a valid FCM registration token",
                &[invalid()],
            ),
        ),
        (
            Dead,
            google(400, "APNs device token is disabled.", &[invalid()]),
        ),
        (Dead, google(404, "APNs device token is disabled.", &[])),
        (
            Message,
            google(400, "Request contains an invalid argument.", &[invalid()]),
        ),
        (
            Message,
            google(400, "", &[invalid(), violation("message.data")]),
        ),
        (
            Message,
            google(400, "Android message is too big", &[invalid()]),
        ),
        (
            Message,
            google(
                400,
                "Message is too large. The maximum is 4K (4096 bytes).",
                &[],
            ),
        ),
        (Message, answer(400, "")),
        (
            Creds,
            google(401, "", &[fcm_error("THIRD_PARTY_AUTH_ERROR")]),
        ),
        (
            Waits,
            google(
                401,
                "",
                &[(
                    "google.rpc.ErrorInfo",
                    json!({"reason": "ACCESS_TOKEN_EXPIRED"}),
                )],
            ),
        ),
        (Creds, google(403, "", &[fcm_error("SENDER_ID_MISMATCH")])),
        (
            Waits,
            google(
                403,
                "Permission 'cloudmessaging.messages.create' denied",
                &[],
            ),
        ),
        (Dead, google(404, "", &[fcm_error("UNREGISTERED")])),
        (Dead, google(404, "", &[fcm_error("UNREGISTERED_FID")])),
        (Waits, google(404, "Requested entity was not found.", &[])),
        (Waits, answer(404, "<html>Not Found</html>")),
        (Message, answer(410, "Gone")),
        (
            Message,
            merged(
                answer(307, ""),
                json!({"headers": {"location": "/elsewhere"}}),
            ),
        ),
        (Retry("timeout"), answer(408, "")),
        (
            Retry("throttled"),
            google(429, "", &[fcm_error("QUOTA_EXCEEDED")]),
        ),
        (
            Retry("unavailable"),
            google(500, "", &[fcm_error("INTERNAL")]),
        ),
        (
            Retry("unavailable"),
            google(503, "", &[fcm_error("UNAVAILABLE")]),
        ),
        (
            Retry("unavailable"),
            answer(502, "<html>Bad Gateway</html>"),
        ),
    ];
    check("fcm", rows).await;
}

fn web_push_rows() -> Vec<(Class, Value)> {
    let mozilla = |code, errno: u16, message| {
        answer(
            code,
            json!({"code": code, "errno": errno, "message": message}),
        )
    };
    let apple = |status, reason| answer(status, json!({"reason": reason}));
    let edge = |status: u16, words| json!({"status": status, "headers": {"X-WNS-Error-Description": words}});
    let other_key = "the VAPID credentials in the authorization header do not correspond to the credentials used to \
                     create the subscriptions.";
    let mut rows = vec![
        (Ok, answer(201, "")),
        (Ok, answer(200, "")),
        (Ok, answer(202, "")),
        (
            Dead,
            answer(410, "push subscription has unsubscribed or expired."),
        ),
        (Dead, answer(404, "")),
        (Dead, mozilla(404, 102, "Invalid URL endpoint")),
        (Dead, apple(410, "Unregistered")),
        (BadToken, apple(404, "BadPath")),
        (Dead, edge(404, "Channel not found")),
        (Dead, edge(410, "Channel expired")),
        (Waits, edge(410, "Domain Blocked")),
        (Creds, answer(403, other_key)),
        (Creds, mozilla(401, 109, "VAPID public key mismatch")),
        (Creds, apple(400, "VapidPkHashMismatch")),
        (
            Creds,
            edge(
                401,
                "The public key used to sign JWT does not match with the one included in channel Url",
            ),
        ),
        (Creds, answer(403, "invalid push subscription endpoint")),
        (Waits, answer(401, "")),
        (Waits, mozilla(401, 109, "Invalid Authorization")),
        (Waits, edge(403, "Forbidden")),
        (
            Message,
            answer(
                400,
                "binary data passed in the request must be less than 4096 bytes.",
            ),
        ),
        (Message, mozilla(413, 104, "Data payload too large")),
        (Message, apple(413, "PayloadTooLarge")),
        (Message, edge(413, "Too large")),
        (Message, edge(400, "Bad request")),
        (
            Message,
            merged(
                answer(301, ""),
                json!({"headers": {"location": "/push/elsewhere"}}),
            ),
        ),
        (
            Ok,
            json!({"status": 200, "headers": {"x-wns-status": "received"}}),
        ),
        (
            Message,
            json!({"status": 200, "headers": {"x-wns-status": "dropped"}}),
        ),
        (
            Retry("throttled"),
            json!({"status": 200, "headers": {"x-wns-status": "channelthrottled"}}),
        ),
        (Retry("throttled"), answer(429, "")),
        (Retry("throttled"), apple(429, "TooManyRequests")),
        (Retry("throttled"), edge(406, "Throttled")),
        (Retry("unavailable"), apple(400, "IdleTimeout")),
        (Retry("unavailable"), mozilla(503, 201, "Unavailable")),
        (Retry("unavailable"), answer(500, "<html></html>")),
    ];
    rows.extend([103, 105, 106].map(|errno| (Dead, mozilla(410, errno, "No such subscription"))));
    rows.extend(
        [110, 111, 112, 113, 114].map(|errno| (Message, mozilla(400, errno, "Bad request"))),
    );
    rows.extend(
        ["BadJwtToken", "BadAuthorizationHeader", "BadVapidPublicKey"]
            .map(|reason| (Waits, apple(403, reason))),
    );
    rows.extend(
        [
            "BadTtl",
            "BadUrgency",
            "BadWebPushTopic",
            "BadWebPushRequest",
        ]
        .map(|reason| (Message, apple(400, reason))),
    );
    rows
}

#[tokio::test]
async fn web_push() {
    check("push", web_push_rows()).await;
}

#[tokio::test]
async fn web_push_without_http2() {
    check("http1_push", web_push_rows()).await;
}

#[tokio::test]
async fn apns() {
    let groups = [
        (Dead, 410, "Unregistered ExpiredToken"),
        (Creds, 400, "BadDeviceToken DeviceTokenNotForTopic"),
        (Waits, 400, "BadTopic MissingTopic TopicDisallowed"),
        (BadToken, 400, "MissingDeviceToken"),
        (BadToken, 404, "BadPath"),
        (
            Message,
            400,
            "BadCollapseId BadExpirationDate BadMessageId BadPriority InvalidPushType DuplicateHeaders",
        ),
        (Message, 400, "PayloadEmpty SomethingNew"),
        (Message, 405, "MethodNotAllowed"),
        (Message, 413, "PayloadTooLarge"),
        (
            Waits,
            403,
            "InvalidProviderToken MissingProviderToken Forbidden BadCertificate BadCertificateEnvironment",
        ),
        (
            Waits,
            403,
            "BadEnvironmentKeyIdInToken BadEnvironmentKeyInToken",
        ),
        (Waits, 403, "ExpiredProviderToken"),
        (Retry("unavailable"), 403, "UnrelatedKeyIdInToken"),
        (Retry("unavailable"), 400, "IdleTimeout"),
        (
            Retry("throttled"),
            429,
            "TooManyProviderTokenUpdates TooManyRequests",
        ),
        (Retry("unavailable"), 500, "InternalServerError"),
        (Retry("unavailable"), 503, "ServiceUnavailable Shutdown"),
    ];
    let mut rows = vec![
        (Ok, answer(200, "")),
        (Message, answer(410, "<html>Gone</html>")),
    ];
    for (class, status, reasons) in groups {
        let timestamp = (status == 410).then(|| now_ms() + 3_600_000);
        rows.extend(reasons.split(' ').map(|reason| {
            (
                class,
                answer(status, json!({"reason": reason, "timestamp": timestamp})),
            )
        }));
    }
    check("apns", rows).await;
}

#[tokio::test]
async fn an_apns_410_from_before_the_last_registration_leaves_the_subscription_active() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("RETRY__INITIAL", "20ms")]).await;
    let stale = answer(
        410,
        json!({"reason": "Unregistered", "timestamp": now_ms() - 60_000}),
    );
    world.sandbox.scripts(json!({"reinstalled": [stale]})).await;
    let id = node
        .register(world.sandbox.address("apns", "reinstalled"))
        .await;
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"failed": 1, "attempts": 1}),
    );
    assert_eq!(node.subscription(&id).await["status"], "active");
}

#[tokio::test]
async fn only_our_own_refused_credentials_open_the_breaker() {
    let world = World::on_sqlite().await;
    let node = world
        .node(&[("SEND__CONCURRENCY", "20"), ("BREAKER__OPEN_FOR", "1h")])
        .await;
    let personal = ["foreign", "gone", "malformed"];
    for service in ["fcm", "push", "apns"] {
        node.populate(&world.sandbox, &personal.map(|name| (service, name, 150)))
            .await;
    }
    assert_has(
        &node.send(to_all()).await["stats"],
        json!({"failed": 1350, "attempts": 1350}),
    );

    world
        .sandbox
        .faults(
            "fcm",
            json!({"answer": google(403, "The API is disabled", &[])}),
        )
        .await;
    let id = node.start(to_topic("fcm")).await;
    node.breaker_becomes("fcm", "open").await;
    assert_eq!(
        node.broadcast(&id).await["state"],
        "sending",
        "the untried wait for the key to be mended"
    );
}
