//! What is particular to PostgreSQL: connecting to it, and its ways of failing.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::postgres::{Database, Server, Version};
use crate::support::*;

const PASSWORD: &str = "hunter2secret";

type Root = CertifiedIssuer<'static, KeyPair>;

fn new_root(name: &str) -> Root {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// Writes a certificate and its key into the server's folder, as `NAME.crt` and `NAME.key`.
fn issue(server: &Server, root: &Root, name: &str, hosts: &[&str]) {
    let hosts = Vec::from_iter(hosts.iter().map(|host| host.to_string()));
    let mut parameters = CertificateParams::new(hosts).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    let key = KeyPair::generate().unwrap();
    let certificate = parameters.signed_by(&key, root).unwrap();
    std::fs::write(server.path(&format!("{name}.crt")), certificate.pem()).unwrap();
    let key_file = server.path(&format!("{name}.key"));
    std::fs::write(&key_file, key.serialize_pem()).unwrap();
    std::fs::set_permissions(key_file, PermissionsExt::from_mode(0o600)).unwrap();
}

/// Makes a database whose user `app` needs TLS, a certificate of its own and a password.
async fn with_strict_tls() -> Database {
    let settings = [
        "ssl=on",
        "ssl_cert_file=../server.crt",
        "ssl_key_file=../server.key",
        "ssl_ca_file=../root.crt",
        "hba_file=HBA",
    ];
    let rules = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let settings = settings.map(|setting| setting.replace("HBA", rules.to_str().unwrap()));
    let server = Server::postgres(Version::Oldest, &settings.each_ref().map(String::as_str));
    let allowed =
        "host all postgres all trust\nhostssl all all all scram-sha-256 clientcert=verify-full";
    std::fs::write(&rules, allowed).unwrap();
    std::fs::set_permissions(&rules, PermissionsExt::from_mode(0o644)).unwrap();
    let root = new_root("the right root");
    std::fs::write(server.path("root.crt"), root.pem()).unwrap();
    std::fs::write(server.path("wrong.crt"), new_root("another root").pem()).unwrap();
    issue(&server, &root, "server", &["localhost"]);
    issue(&server, &root, "app", &[]);
    let database = Database::on(server).await;
    let set_password = format!("ALTER ROLE app PASSWORD '{PASSWORD}'");
    database.run(&set_password).await;
    database
}

#[tokio::test]
async fn tls_verifies_what_its_mode_says_and_each_refusal_names_its_cure() {
    let world = World::on_database(with_strict_tls().await).await;
    let database = world.postgres.as_ref().unwrap();
    let folder = database.servers[0].path("");
    let url = |host: &str, options: &str| {
        let Database { port, name, .. } = database;
        let options = format!("{options}&sslcert=./app.crt&sslkey=./app.key");
        let options = options.replace("./", folder.to_str().unwrap());
        format!("postgresql://app:{PASSWORD}@{host}:{port}/{name}?{options}")
    };
    let verified = url("localhost", "sslmode=verify-full&sslrootcert=./root.crt");
    let accepted = [
        verified.clone(),
        url("127.0.0.1", "sslmode=verify-ca&sslrootcert=./root.crt"),
        url("127.0.0.1", "sslmode=require&channel_binding=require"),
        url("", "hostaddr=127.0.0.1&sslrootcert="),
    ];
    for store in accepted {
        let node = world.node(&[("STORE", &store)]).await;
        node.register(device("good", "ana")).await;
        assert_eq!(node.send(to_all()).await["stats"]["success"], 1);
    }

    // The variable counts only if the URL has no password, or an empty one.
    for (in_url, in_variable) in [
        ("app", PASSWORD),
        ("app:", PASSWORD),
        (&format!("app:{PASSWORD}"), "hunter2wrong"),
    ] {
        let store = verified.replace(&format!("app:{PASSWORD}"), in_url);
        let mut command = world.serve(&[("STORE", &store)]);
        command.env("PGPASSWORD", in_variable);
        World::launch(command).await.get("/v1/topics").await.ok();
    }

    // Each new connection reads the files again.
    let trust = |root| std::fs::copy(folder.join(root), folder.join("renewed.crt")).unwrap();
    trust("root.crt");
    let store = verified.replace("root.crt", "renewed.crt");
    let node = world.node(&[("STORE", &store)]).await;
    let is_ready = async || node.get("/readyz").await.status == 200;
    trust("wrong.crt");
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'";
    database.run(cut).await;
    eventually("the refusal", async || (!is_ready().await).then_some(())).await;
    trust("root.crt");
    eventually("the recovery", async || is_ready().await.then_some(())).await;
    drop(node);

    let refused = [
        (
            url("localhost", "sslmode=verify-full&sslrootcert=./wrong.crt"),
            "set `sslrootcert`",
        ),
        (
            url("localhost", "sslmode=require&sslrootcert=./wrong.crt"),
            "set `sslrootcert`",
        ),
        (url("localhost", "sslmode=verify-full"), "set `sslrootcert`"),
        (
            verified.replace("localhost", "127.0.0.1"),
            "a host that the certificate names",
        ),
        (url("localhost", "sslmode=disable"), "asks for TLS"),
        (
            verified.replace(PASSWORD, "hunter2wrong"),
            "user and password",
        ),
        (
            verified.replace(&database.name, "absent"),
            "create that database",
        ),
        (
            verified.replace(&database.name, "postgres"),
            "CREATE SCHEMA fanfare",
        ),
        (
            verified.replace(&format!(":{}/", database.port), ":1/"),
            "host and port",
        ),
        (
            verified.replace("root.crt", "absent.crt"),
            "`sslrootcert`: cannot read",
        ),
    ];
    for (store, cure) in refused {
        let output = world.refused_start(&[("STORE", &store)]).await;
        assert!(output.contains(cure), "{output}");
        assert_eq!(output.lines().count(), 1, "{output}");
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[tokio::test]
async fn tables_of_another_user_are_named_as_the_cause_and_can_be_handed_over() {
    let world = World::on_postgres().await;
    drop(world.node(&[]).await);
    let database = world.postgres.as_ref().unwrap();
    database.run("ALTER TABLE secrets OWNER TO postgres").await;
    let output = world.refused_start(&[]).await;
    assert!(output.contains("ALTER TABLE fanfare."), "{output}");

    database.run("ALTER TABLE secrets OWNER TO app").await;
    world.node(&[]).await.get("/readyz").await.ok();
}

/// Passes connections on to the server. Once armed, it cuts the connection that next commits a new
/// broadcast, after the server has committed and before its answer gets through.
async fn forgetful_proxy(server_port: u16, is_armed: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(pass_on(client, server_port, is_armed.clone()));
        }
    });
    port
}

async fn pass_on(
    mut client: TcpStream,
    server_port: u16,
    is_armed: Arc<AtomicBool>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut request = vec![0; 65_536];
    let mut answer = vec![0; 65_536];
    let mut has_inserted = false;
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let request = &request[..read?];
                if request.is_empty() {
                    return Ok(());
                }
                let text = String::from_utf8_lossy(request);
                has_inserted |= text.contains("INSERT INTO broadcasts");
                server.write_all(request).await?;
                if has_inserted && text.contains("COMMIT\0") && is_armed.swap(false, Ordering::SeqCst) {
                    return server.read(&mut answer).await.map(drop);
                }
            }
            read = server.read(&mut answer) => match read? {
                0 => return Ok(()),
                count => client.write_all(&answer[..count]).await?,
            },
        }
    }
}

#[tokio::test]
async fn a_send_whose_commit_goes_unanswered_is_accepted_once() {
    let world = World::on_postgres().await;
    let server_port = world.postgres.as_ref().unwrap().port;
    let is_armed = Arc::new(AtomicBool::new(false));
    let proxy_port = forgetful_proxy(server_port, is_armed.clone()).await;
    let store = world
        .store
        .replace(&format!(":{server_port}/"), &format!(":{proxy_port}/"));
    let node = world.node(&[("STORE", &store)]).await;
    node.register(device("good", "ana")).await;

    is_armed.store(true, Ordering::SeqCst);
    let ended = node.send(to_all()).await;
    assert!(!is_armed.load(Ordering::SeqCst), "no answer was lost");
    assert_eq!(ended["stats"]["success"], 1);
    assert_eq!(node.list("/v1/broadcasts?limit=10").await.len(), 1);
    assert_eq!(node.list("/v1/audit?limit=10").await.len(), 1);
    world.sandbox.assert_each_got_one(1).await;
}

#[tokio::test]
async fn a_crash_of_the_server_loses_nobody_and_the_doctor_knows_its_risks() {
    // A server that does not wait for its disk would lose the last commits in a crash.
    let settings = ["synchronous_commit=off", "autovacuum=off"];
    let database = Database::on(Server::postgres(Version::Newest, &settings)).await;
    let mut world = World::on_database(database).await;
    let node = world.node(&[("SEND__CONCURRENCY", "20")]).await;
    node.populate(&world.sandbox, &[("fcm", "good", 1500)])
        .await;
    world.sandbox.faults("fcm", json!({"latency_ms": 20})).await;
    let id = node.start(to_all()).await;
    world.sandbox.reaches("fcm", "calls", 200).await;
    let last = node
        .start(merged(
            to_all(),
            json!({"send_at": rfc3339(now_ms() + 600_000)}),
        ))
        .await;

    let server = &mut world.postgres.as_mut().unwrap().servers[0];
    server.crash();
    let is_unready = async || (node.get("/readyz").await.status == 503).then_some(());
    eventually("the outage", is_unready).await;
    server.start().await;
    assert_has(
        &node.ended(&id).await["stats"],
        json!({"total": 1500, "success": 1500}),
    );
    assert_eq!(world.sandbox.received().await.len(), 1500);
    assert_eq!(node.broadcast(&last).await["state"], "scheduled");
    assert!(node.metric("fanfare_postgres_connections", &[]).await >= 1.0);

    let findings = async || node.get("/v1/doctor").await.ok()["checks"].to_string();
    assert!(findings().await.contains("`autovacuum` is off"));
    assert!(!findings().await.contains("asynchronous"));
    let mut standby = Server::standby_of(&world.postgres.as_ref().unwrap().servers[0]);
    standby.start().await;
    let is_reported = async || findings().await.contains("asynchronous").then_some(());
    eventually("the warning", is_reported).await;
}

#[tokio::test]
async fn a_send_to_many_users_needs_no_fresh_statistics() {
    const USERS: usize = 10_000;
    let world = World::on_postgres().await;
    let node = world.node(&[]).await;
    // The statistics now say that the app has no subscriptions, and nothing will correct them.
    let of_another_app = r#"
        ALTER TABLE subscriptions SET (autovacuum_enabled = off);
        INSERT INTO subscriptions
            (key, app, revision, address, "user", topics, status, registered_at, attributes)
            SELECT key, 'other', 1, '', key, '[]', 'active', 1, '' FROM generate_series(1, 500) key;
        ANALYZE subscriptions"#;
    world.write_to_store(of_another_app, Vec::new()).await;
    let devices = (0..USERS).map(|user| device(&format!("phone-{user}"), user));
    node.import_all("/v1/subscriptions/import", ndjson(devices))
        .await;

    // Comparing every subscription with every user would miss the store's deadline.
    let audience = json!({"users": Vec::from_iter(0..USERS)});
    assert_eq!(node.count(audience).await["total"], USERS);
}
