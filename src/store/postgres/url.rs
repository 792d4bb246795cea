//! Reads the URLs that libpq takes. The driver knows only some of their options, so the others are
//! taken out first. No error quotes the URL, which holds the password.

use std::net::Ipv6Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::tls::{Tls, Verification};

const DEFAULT_POOL_SIZE: usize = 10;
const DEFAULT_SOCKET_FOLDER: &str = "/var/run/postgresql";
/// This is shorter than a call's deadline, so that there is time to try another host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The driver takes these as they are.
const PASSED_ON: [&str; 14] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];

/// These change nothing here. Some are libpq's, and hosts add the others for other drivers.
const IGNORED: [&str; 16] = [
    "client_encoding",
    "connection_limit",
    "fallback_application_name",
    "gssdelegation",
    "gssencmode",
    "gsslib",
    "krbsrvname",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "sslcompression",
    "sslsni",
    "statement_cache_size",
    "supa",
    // Only a primary is of use, whatever this asks for.
    "target_session_attrs",
    "uselibpqcompat",
];

const MALFORMED: &str = "the PostgreSQL URL is malformed; write it as \
    postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, and percent-encode % / ? # @ & in the \
    password";

pub struct Target {
    pub config: Config,
    pub tls: Tls,
    pub pool_size: usize,
}

/// A URL's pieces, all still percent-encoded.
struct Pieces<'a> {
    credentials: Option<&'a str>,
    hosts: &'a str,
    database: &'a str,
    query: &'a str,
}

impl<'a> Pieces<'a> {
    fn of(url: &'a str) -> Self {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        // A password often has an `@` or a `?` that should have been encoded.
        let before_path = rest.split('/').next().unwrap_or_default();
        let at = before_path.rfind('@');
        let credentials = at.map(|at| &rest[..at]);
        let rest = at.map_or(rest, |at| &rest[at + 1..]);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = address.split_once('/').unwrap_or((address, ""));
        Self {
            credentials,
            hosts,
            database,
            query,
        }
    }
}

fn decode(text: &str) -> anyhow::Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    Ok(decoded.context(MALFORMED)?.into_owned())
}

/// Keeps the driver from taking an `@` for the end of the password.
fn without_at(text: &str) -> String {
    text.replace('@', "%40")
}

impl Target {
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        let pieces = Pieces::of(url);
        // An `@` here ends a password that has a `/` in it. Going on could show a part of that as
        // the name of a host or a database.
        if pieces.database.contains('@') {
            bail!(MALFORMED);
        }
        let mut hosts = pieces.hosts.to_owned();
        let mut default_hosts = DEFAULT_SOCKET_FOLDER.replace('/', "%2F");
        let mut port = None;
        let mut follows_password = false;
        let mut passed_on = Vec::new();
        let mut tls = Tls::default();
        let mut ssl_mode = None;
        let mut pool_size = DEFAULT_POOL_SIZE;
        for option in pieces.query.split('&').filter(|option| !option.is_empty()) {
            let (name, encoded) = option.split_once('=').context(MALFORMED)?;
            let value = decode(encoded)?;
            follows_password |= name == "password";
            match name {
                // An empty mode is refused later. As the default, it would check nothing.
                "sslmode" => ssl_mode = Some(value),
                // To libpq, any other empty value is the same as none.
                _ if value.is_empty() => {}
                "host" if value.starts_with('/') => {
                    hosts = encoded.replace('/', "%2F").replace(':', "%3A");
                }
                "host" => hosts = as_hosts(&value),
                "hostaddr" => {
                    // The driver needs a host for TLS, even if it has an address.
                    default_hosts = as_hosts(&value);
                    passed_on.push(option.to_owned());
                }
                "port" => port = Some(value),
                "ssl" if value == "true" => ssl_mode = Some("require".into()),
                "sslrootcert" => tls.root = Some(value.into()),
                "sslcert" => tls.certificate = Some(value.into()),
                "sslkey" => tls.key = Some(value.into()),
                "keepalives_count" => passed_on.push(format!("keepalives_retries={encoded}")),
                "pool_max_conns" => {
                    let size = value.parse().ok().filter(|size| (1..=200).contains(size));
                    pool_size = size.context("`pool_max_conns` must be from 1 to 200")?;
                }
                _ if PASSED_ON.contains(&name) => passed_on.push(option.to_owned()),
                _ if IGNORED.contains(&name) => {}
                // Its name may be a part of the password.
                _ if follows_password || encoded.contains('@') => bail!(MALFORMED),
                _ => bail!("the PostgreSQL URL's option `{name}` is not supported; leave it out"),
            }
        }
        if hosts.is_empty() || hosts.starts_with(':') {
            hosts.insert_str(0, &default_hosts);
        }
        if let Some(port) = port {
            hosts = with_port(&hosts, &port);
        }

        let credentials = pieces.credentials.map(|given| without_at(given) + "@");
        let for_driver = format!(
            "postgres://{}{}/{}?{}",
            credentials.unwrap_or_default(),
            without_at(&hosts),
            pieces.database,
            without_at(&passed_on.join("&")),
        );
        let mut config: Config = for_driver.parse().map_err(|_| anyhow!(MALFORMED))?;
        // libpq uses no TLS on a Unix socket, whatever `sslmode` says.
        let is_socket = |host: &Host| !matches!(host, Host::Tcp(_));
        if config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket) {
            config.ssl_mode(SslMode::Disable);
        } else {
            config.ssl_mode(apply_ssl_mode(ssl_mode.as_deref(), &mut tls)?);
        }
        if config.get_ssl_mode() == SslMode::Disable {
            tls = Tls::default();
        } else {
            add_client_certificate_in_home(&mut tls);
        }
        set_defaults(&mut config);
        Ok(Self {
            config,
            tls,
            pool_size,
        })
    }
}

/// Writes an option's list of hosts as a URL has it, where an IPv6 address needs brackets.
fn as_hosts(list: &str) -> String {
    let bracketed = |host: &str| match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]"),
        Err(_) => host.to_owned(),
    };
    Vec::from_iter(list.split(',').map(bracketed)).join(",")
}

fn add_client_certificate_in_home(tls: &mut Tls) {
    if tls.certificate.is_none() {
        tls.certificate = Tls::file_in_home("postgresql.crt");
    }
    if tls.certificate.is_some() && tls.key.is_none() {
        tls.key = Tls::file_in_home("postgresql.key");
    }
}

/// Gives each host its port. `ports` has one for all of them, or one for each.
fn with_port(hosts: &str, ports: &str) -> String {
    let with_ports = hosts.split(',').zip(ports.split(',').cycle());
    let addresses = with_ports.map(|(host, port)| {
        let own_port = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
        let name = own_port.map_or(host, |(name, _)| name);
        format!("{name}:{port}")
    });
    Vec::from_iter(addresses).join(",")
}

/// Sets what is verified, as libpq does, and returns whether TLS is used.
fn apply_ssl_mode(mode: Option<&str>, tls: &mut Tls) -> anyhow::Result<SslMode> {
    let trusts_system = tls.root.as_deref() == Some(Path::new("system"));
    let usual_mode = if trusts_system {
        "verify-full"
    } else {
        "prefer"
    };
    let mode = mode.unwrap_or(usual_mode);
    if trusts_system {
        anyhow::ensure!(
            mode == "verify-full",
            "`sslrootcert=system` needs `sslmode=verify-full`, since anybody can get a certificate \
             from those roots"
        );
        tls.root = None;
    } else if tls.root.is_none() {
        tls.root = Tls::file_in_home("root.crt");
    }
    let if_root_is_given = match tls.root {
        Some(_) => Verification::Issuer,
        None => Verification::Nothing,
    };
    let (ssl_mode, verification) = match mode {
        "disable" => (SslMode::Disable, Verification::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, if_root_is_given),
        "require" => (SslMode::Require, if_root_is_given),
        "verify-ca" if tls.root.is_none() => {
            bail!("`sslmode=verify-ca` needs `sslrootcert`, the file of the server's root")
        }
        "verify-ca" => (SslMode::Require, Verification::Issuer),
        "verify-full" => (SslMode::Require, Verification::IssuerAndName),
        _ => bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
    };
    tls.verification = verification;
    Ok(ssl_mode)
}

fn set_defaults(config: &mut Config) {
    // Of several hosts, this finds the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_application_name().is_none() {
        config.application_name("fanfare");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_password().is_none_or(<[u8]>::is_empty)
        && let Ok(password) = std::env::var("PGPASSWORD")
    {
        config.password(password);
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn parse(url: &str) -> Target {
        Target::parse(url).unwrap()
    }

    #[test]
    fn the_urls_of_hosted_services_are_taken_as_they_are() {
        let neon = parse(
            "postgresql://app:secret@ep-1-pooler.example/db?sslmode=require&channel_binding=require",
        );
        assert_eq!(neon.config.get_ssl_mode(), SslMode::Require);
        let supabase =
            parse("postgres://postgres.ref:secret@pooler.example:6543/postgres?pgbouncer=true");
        assert_eq!(supabase.config.get_user(), Some("postgres.ref"));
        assert_eq!(supabase.config.get_ports(), [6543]);
        let cloud_sql = parse("postgres://app:secret@/db?host=/cloudsql/project:region:instance");
        let socket = Host::Unix("/cloudsql/project:region:instance".into());
        assert_eq!(cloud_sql.config.get_hosts(), [socket]);
        let azure = parse("postgres://db.example/db?user=app@server&port=6432&ssl=true");
        assert_eq!(azure.config.get_user(), Some("app@server"));
        assert_eq!(azure.config.get_ports(), [6432]);
        let several = parse("postgres://one.example:5433,[::1]/db?pool_max_conns=3");
        assert_eq!(several.config.get_ports(), [5433, 5432]);
        assert_eq!(several.pool_size, 3);
    }

    #[test]
    fn the_option_host_takes_an_ipv6_address_or_a_socket() {
        let by_address = parse("postgres:///db?host=::1&port=6432").config;
        assert_eq!(by_address.get_hosts(), [Host::Tcp("::1".into())]);
        assert_eq!(by_address.get_ports(), [6432]);
        let by_socket = parse("postgres:///db?host=/run/postgresql&sslmode=require").config;
        assert_eq!(by_socket.get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn a_password_may_have_characters_that_should_have_been_encoded() {
        for (written, meant) in [("p@ss?w#rd", "p@ss?w#rd"), ("a%2Fb+c:d", "a/b+c:d")] {
            let target = parse(&format!(
                "postgres://app:{written}@db.example/db?sslmode=disable"
            ));
            assert_eq!(target.config.get_password(), Some(meant.as_bytes()));
        }
    }

    #[test]
    fn ssl_modes_mean_what_they_do_to_libpq() {
        let cases = [
            ("sslmode=require&sslrootcert=root.pem", Verification::Issuer),
            (
                "sslmode=verify-ca&sslrootcert=root.pem",
                Verification::Issuer,
            ),
            (
                "sslmode=disable&sslrootcert=root.pem",
                Verification::Nothing,
            ),
            ("sslmode=disable&sslrootcert=&port=", Verification::Nothing),
            ("sslmode=verify-full", Verification::IssuerAndName),
            ("sslrootcert=system", Verification::IssuerAndName),
        ];
        for (options, verification) in cases {
            let target = parse(&format!("postgres://db.example/db?{options}"));
            assert_eq!(target.tls.verification, verification, "{options}");
        }
    }

    #[test]
    fn no_refusal_shows_a_part_of_the_password() {
        let urls = [
            "postgres://app:hunter/two@db.example/db",
            "postgres://app:1234/hunter@db.example/db",
            "postgres://app:1/?hunter=two@db.example/db",
            "postgres://app:hunter@db.example:port/db",
            "postgres://app:hunter@db.example/db?sslmode=strict",
            "postgres://app:hunter@db.example/db?sslmode=",
            "postgres://app:hunter@db.example/db?sslmode=require&sslrootcert=system",
            "postgres://app:hunter@db.example/db?service=main",
            "postgres://db.example/db?user=app&password=one&hunter=two",
        ];
        for url in urls {
            let refusal = Target::parse(url).err().expect(url);
            assert!(!format!("{refusal:#}").contains("hunter"), "{url}");
        }
    }
}
