//! A panic in each kind of background task. `FANFARE_TEST_PANIC` makes the first task of that name
//! panic in a debug build.

use serde_json::json;

use crate::support::*;

fn with_panic_in(world: &World, task: &str) -> std::process::Command {
    let webhook = &world.sandbox.about["webhook"];
    world.serve(&[
        ("TEST_PANIC", task),
        ("WEBHOOKS__BACKEND__URL", webhook["url"].as_str().unwrap()),
        (
            "WEBHOOKS__BACKEND__SECRET",
            webhook["secret"].as_str().unwrap(),
        ),
    ])
}

#[tokio::test]
async fn a_task_that_keeps_nothing_is_restarted_and_no_broadcast_is_lost() {
    for task in [
        "planner",
        "review",
        "backlog",
        "store_watch",
        "purge",
        "keys",
        "webhook_poll",
        "webhook_trim",
    ] {
        let world = World::on_sqlite().await;
        let node = World::launch(with_panic_in(&world, task)).await;
        node.register(device("phone", ())).await;
        // A scheduled broadcast needs the planner and a review, and its end needs the webhooks'
        // poll.
        let send_until_panic = async || {
            let scheduled = merged(to_all(), json!({"send_at": rfc3339(now_ms() + 300)}));
            assert_eq!(node.send(scheduled).await["stats"]["success"], 1, "{task}");
            node.program
                .output()
                .contains(&format!(r#""task":"{task}""#))
                .then_some(())
        };
        eventually(task, send_until_panic).await;
        eventually("readiness", async || {
            (node.get("/readyz").await.status == 200).then_some(())
        })
        .await;
        let has_webhook_call = async || {
            world
                .sandbox
                .http
                .get("/webhook")
                .await
                .ok()
                .get(0)
                .map(drop)
        };
        eventually("a webhook's call", has_webhook_call).await;
        node.stop().await;
    }
}

#[tokio::test]
async fn a_panic_in_a_vital_task_ends_the_node() {
    let world = World::on_sqlite().await;
    for task in ["lane", "poller", "listener", "webhook_courier"] {
        let mut program = Program::start(with_panic_in(&world, task));
        assert_eq!(program.ended().await.code(), Some(1), "{task}");
        assert!(
            program.output().contains(&format!(r#""task":"{task}""#)),
            "{}",
            program.output()
        );
    }
}
