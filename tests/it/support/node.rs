use std::ops::Deref;

use serde_json::{Value, json};

use super::{Http, Program, Reply, Sandbox, eventually};

/// A running `fanfare serve`. Dropping it is `kill -9`.
pub struct Node {
    pub program: Program,
    pub api: Http,
}

impl Deref for Node {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.api
    }
}

impl Node {
    pub async fn stop(self) {
        self.stop_by("TERM").await;
    }

    pub async fn stop_by(mut self, signal: &str) {
        self.program.signal(signal);
        assert!(self.program.ended().await.success());
    }

    pub fn with_key(&self, key: &str) -> Http {
        Http::new(&self.url, key)
    }
}

impl Http {
    pub async fn register(&self, registration: Value) -> String {
        super::id_of(&self.post("/v1/subscriptions", registration).await.ok())
    }

    /// Makes a key, and returns a client with it.
    pub async fn new_key(&self, key: Value) -> Http {
        Http::new(
            &self.url,
            self.post("/v1/keys", key).await.ok()["key"]
                .as_str()
                .unwrap(),
        )
    }

    pub async fn subscription(&self, id: &str) -> Value {
        self.get(&format!("/v1/subscriptions/{id}")).await.ok()
    }

    pub async fn import(
        &self,
        query: &str,
        content_type: &str,
        body: impl Into<reqwest::Body>,
    ) -> Reply {
        let request = self.request("POST", &format!("/v1/subscriptions/import{query}"));
        Reply::to(request.header("content-type", content_type).body(body)).await
    }

    /// Imports `count` recipients of each service and name, with the service and the name as their
    /// topics.
    pub async fn populate(&self, sandbox: &Sandbox, groups: &[(&str, &str, usize)]) {
        let mut lines = String::new();
        for (service, name, count) in groups {
            for number in 0..*count {
                let address = sandbox.address(service, &format!("{name}-{service}-{number}"));
                lines += &format!(
                    "{}\n",
                    super::merged(address, json!({"topics": [service, name]}))
                );
            }
        }
        self.import_all("/v1/subscriptions/import", lines).await;
    }

    /// Imports `lines`, and asserts that no row failed. It tries again after a 503, since a busy
    /// machine's store may miss a deadline.
    pub async fn import_all(&self, route: &str, lines: String) {
        let import = async || {
            let request = self
                .request("POST", route)
                .header("content-type", "application/x-ndjson");
            Some(Reply::to(request.body(lines.clone())).await).filter(|reply| reply.status != 503)
        };
        assert_eq!(
            eventually("the import", import).await.ok()["errors"],
            json!([])
        );
    }

    pub async fn import_users(&self, query: &str, table: &str) -> Reply {
        let request = self.request("POST", &format!("/v1/import/users{query}"));
        Reply::to(
            request
                .header("content-type", "text/csv")
                .body(table.to_owned()),
        )
        .await
    }

    pub async fn declare(&self, attribute: &str, kind: &str) {
        self.call(
            "PUT",
            &format!("/v1/attributes/{attribute}"),
            json!({"type": kind}),
        )
        .await
        .ok();
    }

    pub async fn hold_fcm(&self, held: bool) {
        self.change_destination("fcm", json!({"held": held})).await;
    }

    /// Starts a broadcast that cannot go out yet, and waits until its recipients are listed.
    pub async fn start_and_list(&self, broadcast: Value) -> String {
        let id = self.start(broadcast).await;
        let is_listed = async || {
            let broadcast = self.broadcast(&id).await;
            (broadcast["stats"]["total"] != 0 || broadcast["finished_at"].is_string()).then_some(())
        };
        eventually("the listing", is_listed).await;
        id
    }

    pub async fn patch_user(&self, user: &str, attributes: Value) -> Value {
        self.call(
            "PATCH",
            &format!("/v1/users/{user}"),
            json!({"attributes": attributes}),
        )
        .await
        .ok()
    }

    pub async fn put_category(&self, name: &str, category: Value) -> Value {
        self.call("PUT", &format!("/v1/categories/{name}"), category)
            .await
            .ok()
    }

    /// The title and the outcome of each of the user's deliveries, read two at a time.
    pub async fn history(&self, user: &str, query: &str) -> Vec<String> {
        let shown = |one: &Value| {
            format!(
                "{} {}",
                one["title"].as_str().unwrap_or("-"),
                one["outcome"].as_str().unwrap()
            )
        };
        self.list(&format!("/v1/users/{user}/deliveries?limit=2{query}"))
            .await
            .iter()
            .map(shown)
            .collect()
    }

    pub async fn count(&self, audience: Value) -> Value {
        self.post("/v1/audience/count", audience).await.ok()
    }

    /// Starts a broadcast, and returns its id.
    pub async fn start(&self, broadcast: Value) -> String {
        let reply = self.post("/v1/broadcasts", broadcast).await;
        assert_eq!(reply.status, 202, "{}", reply.body);
        super::id_of(&reply.body)
    }

    /// Reads a broadcast, and asserts that its stats are consistent.
    pub async fn broadcast(&self, id: &str) -> Value {
        let broadcast = self.get(&format!("/v1/broadcasts/{id}")).await.ok();
        let count = |name: &str| broadcast["stats"][name].as_u64().unwrap();
        assert_eq!(
            count("total"),
            ["success", "failed", "cancelled", "pending"]
                .map(count)
                .iter()
                .sum::<u64>()
        );
        assert!(
            broadcast["finished_at"].is_null() || count("pending") == 0,
            "{broadcast}"
        );
        broadcast
    }

    pub async fn ended(&self, id: &str) -> Value {
        let read = async || {
            self.get(&format!("/v1/broadcasts/{id}?wait=1")).await.body["finished_at"]
                .as_str()
                .map(drop)
        };
        eventually("the broadcast's end", read).await;
        self.broadcast(id).await
    }

    pub async fn send(&self, broadcast: Value) -> Value {
        self.ended(&self.start(broadcast).await).await
    }

    pub async fn steer(&self, id: &str, action: &str) -> Reply {
        self.post(&format!("/v1/broadcasts/{id}/{action}"), Value::Null)
            .await
    }

    /// Every page of a list. `path` must have a query.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut cursor = String::new();
        loop {
            let page = self.get(&format!("{path}{cursor}")).await.ok();
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(next) = page["next_cursor"].as_str() else {
                return items;
            };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn deliveries(&self, broadcast: &Value) -> Vec<Value> {
        self.list(&format!(
            "/v1/broadcasts/{}/deliveries?limit=1000",
            super::id_of(broadcast)
        ))
        .await
    }

    pub async fn change_destination(&self, name: &str, change: Value) -> Value {
        self.call("PATCH", &format!("/v1/destinations/{name}"), change)
            .await
            .ok()
    }

    pub async fn destination(&self, name: &str) -> Value {
        self.get(&format!("/v1/destinations/{name}")).await.ok()
    }

    pub async fn waits_for(&self, id: &str, cause: &str) -> Value {
        let is_it = |waiting: &&Value| waiting["cause"] == cause;
        eventually(cause, async || {
            self.broadcast(id).await["waiting"]
                .as_array()?
                .iter()
                .find(is_it)
                .cloned()
        })
        .await
    }

    pub async fn breaker_becomes(&self, name: &str, state: &str) {
        eventually(state, async || {
            (self.destination(name).await["state"] == state).then_some(())
        })
        .await;
    }

    /// The sum of the series with that name and all of `labels`. There must be one.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.get("/metrics").await.text();
        let is_wanted = |line: &&str| {
            line.split(['{', ' ']).next() == Some(name)
                && labels
                    .iter()
                    .all(|label| line.contains(&format!("\"{label}\"")))
        };
        let values = text
            .lines()
            .filter(is_wanted)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).expect(name)
    }
}
