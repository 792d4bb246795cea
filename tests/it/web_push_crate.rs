//! The sandbox against another implementation of Web Push.

use web_push::{ContentEncoding, SubscriptionInfo, VapidSignatureBuilder, WebPushMessageBuilder};

use crate::support::*;

#[tokio::test]
async fn the_sandbox_decrypts_the_web_push_crates_messages_and_refuses_faulty_ones() {
    let world = World::on_sqlite().await;
    let sandbox = &world.sandbox;
    let roots =
        reqwest::Certificate::from_pem_bundle(&std::fs::read(sandbox.setting("CA_FILE")).unwrap())
            .unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .build()
        .unwrap();
    let browser: SubscriptionInfo =
        serde_json::from_value(sandbox.address("push", "reference")).unwrap();
    let send = async |audience: &str, tamper: fn(&mut Vec<u8>)| {
        let mut signature = VapidSignatureBuilder::from_base64(
            "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw",
            &browser,
        )
        .unwrap();
        signature.add_claim("aud", audience);
        signature.add_claim("sub", "mailto:ops@example.com");
        let mut message = WebPushMessageBuilder::new(&browser);
        message.set_payload(ContentEncoding::Aes128Gcm, b"from the reference");
        message.set_vapid_signature(signature.build().unwrap());
        let (head, mut body) =
            web_push::request_builder::build_request::<Vec<u8>>(message.build().unwrap())
                .into_parts();
        tamper(&mut body);
        let request = client.post(&browser.endpoint).body(body);
        let request = head.headers.iter().fold(request, |request, (name, value)| {
            request.header(name.as_str(), value.as_bytes())
        });
        Reply::to(request).await.status
    };
    assert_eq!(send(sandbox.url("push"), |_| {}).await, 201);
    assert_eq!(
        sandbox.message("reference").await["payload"],
        "from the reference"
    );
    assert_eq!(send(sandbox.url("push"), |body| body[100] ^= 1).await, 400);
    assert_eq!(send("https://127.0.0.1", |_| {}).await, 401);

    for (service, path, status) in [
        ("fcm", "/v1/projects/p/messages:send", 401),
        ("apns", "/3/device/00", 403),
        ("oauth", "/token", 400),
    ] {
        let forged = client
            .post(format!("{}{path}", sandbox.url(service)))
            .header("authorization", "bearer a.b.c");
        assert_eq!(
            Reply::to(forged.body("{}")).await.status,
            status,
            "{service}"
        );
    }
}
