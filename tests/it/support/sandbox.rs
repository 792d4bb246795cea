use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Http, Program, eventually, fanfare};

pub struct Sandbox {
    pub http: Http,
    pub about: Value,
    _program: Program,
}

#[derive(Debug, serde::Deserialize)]
pub struct Call {
    pub at: i64,
    pub name: String,
    pub status: u16,
}

impl Sandbox {
    pub async fn start(directory: &std::path::Path) -> Self {
        // Making an RSA key takes longer than most tests, so all sandboxes share one.
        static ACCOUNT_KEY: LazyLock<String> = LazyLock::new(|| {
            let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256);
            key.unwrap().serialize_pem()
        });
        std::fs::write(directory.join("service-account.key"), &*ACCOUNT_KEY).unwrap();
        let program = Program::start(fanfare(&[
            "sandbox",
            "--port",
            "0",
            "--dir",
            directory.to_str().unwrap(),
        ]));
        let http = Http::new(&program.word_after("controlled at ").await, "");
        Self {
            about: http.get("/").await.ok(),
            http,
            _program: program,
        }
    }

    pub fn setting(&self, name: &str) -> &str {
        self.about["settings"][format!("FANFARE_{name}")]
            .as_str()
            .unwrap()
    }

    pub fn url(&self, service: &str) -> &str {
        self.about["urls"][service].as_str().unwrap()
    }

    pub fn address(&self, service: &str, name: &str) -> Value {
        match service {
            "fcm" => json!({"channel": "fcm", "token": name}),
            "apns" => json!({"channel": "apns", "token": hex::encode(name)}),
            push => {
                json!({"endpoint": format!("{}/push/{name}", self.url(push)), "keys": self.about["browser_keys"]})
            }
        }
    }

    /// Replaces the service's faults.
    pub async fn faults(&self, service: &str, faults: Value) {
        self.http
            .call("PUT", &format!("/faults/{service}"), faults)
            .await
            .ok();
    }

    pub async fn scripts(&self, scripts: Value) {
        self.http.call("PUT", "/scripts", scripts).await.ok();
    }

    pub async fn count(&self, service: &str, counter: &str) -> u64 {
        self.http.get("/counts").await.ok()[service][counter]
            .as_u64()
            .unwrap()
    }

    pub async fn reaches(&self, service: &str, counter: &str, least: u64) {
        let what = format!("{least} {counter} on {service}");
        eventually(&what, async || {
            (self.count(service, counter).await >= least).then_some(())
        })
        .await;
    }

    pub async fn calls(&self) -> Vec<Call> {
        serde_json::from_value(self.http.get("/calls").await.ok()).unwrap()
    }

    pub async fn forget(&self) {
        self.http.call("DELETE", "/calls", Value::Null).await.ok();
    }

    /// How often each name's message was accepted.
    pub async fn received(&self) -> HashMap<String, usize> {
        let mut received = HashMap::new();
        for call in self
            .calls()
            .await
            .into_iter()
            .filter(|call| (200..300).contains(&call.status))
        {
            *received.entry(call.name).or_default() += 1;
        }
        received
    }

    pub async fn assert_each_got_one(&self, recipients: usize) {
        let received = self.received().await;
        assert_eq!(
            (received.len(), received.values().sum::<usize>()),
            (recipients, recipients)
        );
    }

    /// The latest requests that carried a broadcast.
    pub async fn messages(&self) -> Vec<Value> {
        let all: Vec<Value> =
            serde_json::from_value(self.http.get("/messages").await.ok()).unwrap();
        all.into_iter()
            .filter(|message| message["broadcast"].is_string())
            .collect()
    }

    /// Returns the names for which the broadcast's message was accepted, in alphabetical order.
    pub async fn reached_by(&self, broadcast: &Value) -> Vec<String> {
        let messages = self.messages().await;
        let mut names: Vec<_> = messages
            .iter()
            .filter(|message| message["broadcast"] == broadcast["id"] && message["status"] == 200)
            .map(|message| message["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    }

    /// The titles that FCM accepted for `name`, in their order.
    pub async fn titles(&self, name: &str) -> Vec<String> {
        let messages = self.messages().await;
        let accepted = messages
            .iter()
            .filter(|message| message["name"] == name && message["status"] == 200);
        accepted
            .map(|message| {
                message["payload"]["notification"]["title"]
                    .as_str()
                    .unwrap()
                    .to_owned()
            })
            .collect()
    }

    /// The last request for `name`, with its `path`, `headers` and `payload`.
    pub async fn message(&self, name: &str) -> Value {
        let messages = self.http.get("/messages").await.ok();
        messages
            .as_array()
            .unwrap()
            .iter()
            .rfind(|message| message["name"] == name)
            .expect(name)
            .clone()
    }

    /// The most calls that arrived within any one second.
    pub async fn busiest_second(&self) -> usize {
        let mut times: Vec<_> = self.calls().await.iter().map(|call| call.at).collect();
        times.sort();
        (0..times.len())
            .map(|first| times.partition_point(|at| *at < times[first] + 1000) - first)
            .max()
            .unwrap()
    }
}
