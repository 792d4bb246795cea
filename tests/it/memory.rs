//! Whatever JSON arrives, memory stays within four times `intake.window`.

use bytes::Bytes;

use crate::support::*;

const WINDOW: usize = 64 << 20;

fn repeated(item: &str, bytes: usize) -> String {
    vec![item; bytes / (item.len() + 1)].join(",")
}

#[tokio::test]
async fn the_costliest_bodies_from_64_callers_at_once_fit_into_four_windows() {
    let world = World::on_sqlite().await;
    let node = world.node(&[("INTAKE__WAIT", "10m")]).await;
    let idle = node.program.memory("VmRSS");
    let nested = format!("{}0{}", "[".repeat(30), "]".repeat(30));
    let with_data =
        |items: String| format!(r#"{{"audience": {{"all": true}}, "data": {{"a": [{items}]}}}}"#);
    // The memory that these take does not grow beyond 2 MiB of text, and an unoptimised build reads
    // text slowly.
    let large = 2 << 20;
    for (path, body, status) in [
        ("broadcasts", with_data(repeated("0", large)), 422),
        ("broadcasts", with_data(repeated(&nested, large)), 422),
        ("broadcasts", with_data(repeated(&nested, 60_000)), 422),
        (
            "audience/count",
            format!(r#"{{"recipients": [{}]}}"#, repeated("{}", 60_000)),
            422,
        ),
        (
            "subscriptions",
            format!(
                r#"{{"fid": "a", "topics": [{}]}}"#,
                repeated("1", 1_000_000)
            ),
            422,
        ),
        (
            "subscriptions/import",
            format!(
                r#"{{"fid": "a", "note": [{}]}}"#,
                repeated(&nested, 300_000)
            ),
            200,
        ),
    ] {
        let path = format!("/v1/{path}");
        let body = Bytes::from(body);
        let post = |_| {
            Reply::to(
                node.request("POST", &path)
                    .header("content-type", "application/json")
                    .body(body.clone()),
            )
        };
        for reply in futures::future::join_all((0..64).map(post)).await {
            assert!(
                reply.status == status && reply.body.to_string().len() < 1000,
                "{}",
                reply.body
            );
        }
        let growth = node.program.memory("VmHWM") - idle;
        assert!(
            growth < 4 * WINDOW,
            "{} MiB after {:.60}",
            growth >> 20,
            str::from_utf8(&body).unwrap()
        );
    }
}
