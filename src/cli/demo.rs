//! The story that Fanfare was built for: one good token among a thousand fake ones. It runs the
//! real service against the sandbox, on a store of its own.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use reqwest::{Method, header};
use serde_json::{Value, json};

use super::client::{Client, Connection};
use super::exit::Exit;
use super::follow::follow;
use super::output::{describe_broadcast, say};
use super::serve::stop_requested;
use crate::channel::Network;
use crate::domain::Time;
use crate::node::{RunningNode, SettingsSource};
use crate::sandbox::{self, Sandbox};

const TIMEOUT: &str = "2s";
const CAST: [(sandbox::Service, &str, usize); 8] = [
    (sandbox::Service::Fcm, "good", 1),
    (sandbox::Service::Fcm, "gone", 400),
    (sandbox::Service::Fcm, "malformed", 300),
    (sandbox::Service::Fcm, "hanging", 300),
    (sandbox::Service::Push, "good", 200),
    (sandbox::Service::Push, "gone", 100),
    (sandbox::Service::Apns, "good", 50),
    (sandbox::Service::Apns, "gone", 10),
];

/// The number of users. Each good device belongs to the user who has its number.
const PEOPLE: usize = 200;
const FIRST_NAMES: [&str; 7] = ["Ana", "Ben", "Chiara", "Dae-ho", "Emeka", "Farah", "Gus"];

#[derive(clap::Args)]
pub struct Options {
    /// Stay up afterwards, with the console and the API
    #[arg(long)]
    keep: bool,
    /// The service's port [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let stop = stop_requested()?;
    let directory = tempfile::tempdir()?;
    let local = sandbox::Options {
        directory: directory.path(),
        bind: Ipv4Addr::LOCALHOST.into(),
        host: "127.0.0.1",
        port: 0,
    };
    let sandbox = Sandbox::start(&local).await?;
    let api_key = format!("demo_{}", uuid::Uuid::new_v4().simple());
    let mut environment: HashMap<_, _> = sandbox.settings().into_iter().collect();
    let own_settings = [
        ("FANFARE_LISTEN", format!("127.0.0.1:{}", options.port)),
        (
            "FANFARE_STORE",
            format!("sqlite://{}", directory.path().join("demo.db").display()),
        ),
        ("FANFARE_API_KEY", api_key.clone()),
        ("FANFARE_SEND__TIMEOUT", TIMEOUT.into()),
        ("FANFARE_RETRY__ATTEMPTS", "1".into()),
        ("FANFARE_FCM__RAMP", "0s".into()),
    ];
    environment.extend(own_settings.map(|(variable, value)| (variable.into(), value)));
    let source = SettingsSource {
        file: None,
        environment,
    };
    let settings = source.load()?;
    let network = Network::new(settings.ca_file.as_deref())?.without_proxies();
    let service = RunningNode::start(source, settings, network, false, |_, _| {}).await?;
    let url = format!("http://{}", service.address);
    let client = Client::new(Connection {
        service: url.clone(),
        api_key: api_key.clone(),
        json: false,
    })?;

    let play = async {
        tell_story(&client, &sandbox).await?;
        send_to_someone(&client).await?;
        if options.keep {
            say(format!("\nThe console is at {url}/console/#key={api_key}"));
            say(format!(
                "The sandbox is controlled at {}\n",
                sandbox.control_url
            ));
            say(format!(
                "export FANFARE_URL={url}\nexport FANFARE_API_KEY={api_key}\n\nCtrl-C ends the \
                 demo."
            ));
            std::future::pending::<()>().await;
        }
        anyhow::Ok(())
    };
    let ending = tokio::select! {
        ending = play => ending,
        () = stop => Ok(()),
    };
    service.stop().await;
    ending?;
    Ok(Exit::Done)
}

async fn post(client: &Client, path: &[&str], body: &Value) -> anyhow::Result<Value> {
    let request = client.request(Method::POST, path).json(body);
    Ok(client.fetch(request).await?)
}

async fn tell_story(client: &Client, sandbox: &Sandbox) -> anyhow::Result<()> {
    say(
        "Fanfare and a sandbox of FCM, a push service and APNs are running on this machine. \
         Registering:\n",
    );
    let mut lines = String::new();
    for (service, behaviour, count) in CAST {
        let kind = match service {
            sandbox::Service::Fcm => "FCM tokens",
            sandbox::Service::Apns => "APNs tokens",
            _ => "browsers",
        };
        say(format!("{count:>8} {behaviour:10} {kind}"));
        for number in 0..count {
            let mut registration = sandbox.recipient(service, &format!("{behaviour}-{number}"));
            registration["topics"] = json!(["news"]);
            if behaviour == "good" {
                registration["user"] = (number + 1).to_string().into();
            }
            lines += &format!("{registration}\n");
        }
    }
    let import = client
        .request(Method::POST, &["subscriptions", "import"])
        .header(header::CONTENT_TYPE, "application/x-ndjson")
        .body(lines);
    let report = client.fetch(import).await?;
    ensure!(
        report["rejected"] == 0,
        "the sandbox's recipients were refused: {report}"
    );

    say(format!(
        "\nOne call broadcasts to all of them, with a timeout of {TIMEOUT} for each and no \
         retries.\n"
    ));
    let audience = json!({"topics": ["news"]});
    let notification = json!({"title": "Hello", "body": "Fanfare is running."});
    let broadcast = json!({"audience": audience, "notification": notification});
    let began = Instant::now();
    let accepted = post(client, &["broadcasts"], &broadcast).await?;
    let ended = follow(client, accepted["id"].as_str().unwrap_or_default()).await?;
    client.show(&ended, describe_broadcast)?;
    let seconds = began.elapsed().as_secs_f64();

    let left = post(client, &["audience", "count"], &audience).await?;
    say(format!(
        "\nThat took {seconds:.1} s: the hanging tokens waited side by side, and held up nobody."
    ));
    say(format!(
        "Dead subscriptions are now switched off, so the next broadcast would go to {}.",
        left["total"]
    ));
    Ok(())
}

async fn send_to_someone(client: &Client) -> anyhow::Result<()> {
    let person = |number: usize| {
        let since_purchase = Duration::from_hours(24 * (number as u64 % 60));
        let attributes = json!({
            "first_name": FIRST_NAMES[number % FIRST_NAMES.len()],
            "plan": (["pro", "free"][number % 2]),
            "country": (["DE", "FR", "KR"][number % 3]),
            "items": number % 5 + 1,
            "last_purchase": (Time::system() - since_purchase).rfc3339(),
        });
        format!(
            "{}\n",
            json!({"user": number + 1, "attributes": attributes})
        )
    };
    let import = client
        .request(Method::POST, &["import", "users"])
        .header(header::CONTENT_TYPE, "application/x-ndjson");
    let lines: String = (0..PEOPLE).map(person).collect();
    client.fetch(import.body(lines)).await?;

    let filter = json!({"plan": "pro", "country": "DE", "last_purchase": {"$lt": {"$ago": "30d"}}});
    let title = "Hi {{ first_name }}, {{ items }} in your cart";
    let mut broadcast =
        json!({"audience": {"where": filter}, "template": true, "notification": {"title": title}});
    let accepted = post(client, &["broadcasts"], &broadcast).await?;
    let ended = follow(client, accepted["id"].as_str().unwrap_or_default()).await?;
    say(format!(
        "\nThe good devices belong to {PEOPLE} users with attributes. A second call says \
         \"{title}\""
    ));
    say(format!(
        "to pro users in Germany who have not bought for 30 days, and reaches {} devices:\n",
        ended["stats"]["success"]
    ));
    broadcast["dry_run"] = true.into();
    let preview = post(client, &["broadcasts"], &broadcast).await?;
    for sample in preview["samples"].as_array().into_iter().flatten().take(3) {
        say(format!(
            "    {}",
            sample["notification"]["title"].as_str().unwrap_or_default()
        ));
    }
    Ok(())
}
