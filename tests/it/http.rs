//! Connections to the API.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn a_refusal_closes_the_connection_only_if_the_body_is_unread() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    let post = async |api: &Http, path, bytes| {
        Reply::to(api.request("POST", path).body(" ".repeat(bytes))).await
    };
    for (reply, status, closes) in [
        (
            post(&node.with_key("wrong"), "/v1/broadcasts", 200_000).await,
            401,
            true,
        ),
        (post(&node, "/v1/subscriptions", 1_100_000).await, 413, true),
        (post(&node, "/v1/nowhere", 200_000).await, 404, true),
        (post(&node, "/v1/broadcasts", 200_000).await, 400, false),
        (node.get("/v1/nowhere").await, 404, false),
    ] {
        assert_eq!(
            (
                reply.status,
                reply
                    .headers
                    .get("connection")
                    .is_some_and(|word| word == "close")
            ),
            (status, closes)
        );
    }
}

#[tokio::test]
async fn idle_imports_keep_out_neither_a_send_nor_another_import() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("INTAKE__WAIT", "100ms")]).await;
    let mut idle = Vec::new();
    for number in 0..16 {
        let mut socket = TcpStream::connect(node.url.trim_start_matches("http://"))
            .await
            .unwrap();
        let head = format!(
            "POST /v1/subscriptions/import HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\nExpect: 100-continue\r\n\
             Content-Type: application/x-ndjson\r\nContent-Length: 9000000\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        // The server sends `100 Continue` once it has admitted the import.
        socket.readable().await.unwrap();
        socket
            .write_all(format!("{{\"fid\": \"{number}\"}}\n").as_bytes())
            .await
            .unwrap();
        idle.push(socket);
    }
    node.populate(&world.sandbox, &[("fcm", "good", 1)]).await;
    assert_eq!(node.send(to_topic("good")).await["stats"]["success"], 1);
}

#[tokio::test]
async fn a_burst_of_connections_waits_for_a_busy_node() {
    let world = World::on_sqlite().await;
    let node = world.node(&[]).await;
    node.program.signal("STOP");
    let burst = futures::future::try_join_all(
        (0..300).map(|_| TcpStream::connect(node.url.trim_start_matches("http://"))),
    );
    tokio::time::timeout(std::time::Duration::from_secs(30), burst)
        .await
        .unwrap()
        .unwrap();
}
