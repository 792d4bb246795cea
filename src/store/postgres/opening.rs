//! Connects to a PostgreSQL server, and brings its schema to the present format.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use deadpool_postgres::{Manager, Pool};

use super::database::Postgres;
use super::errors::with_cure;
use super::url::Target;
use crate::metrics::{Metrics, PoolMetrics};
use crate::store::error::Result;
use crate::store::migration::Migration;
use crate::store::sql::{Access, Connection, Database, Row, run_migrations, values};

/// No release had an earlier format on PostgreSQL, so no node of one can be running.
const MIGRATIONS: &[Migration] = &[Migration {
    format: 3,
    script: include_str!("../../../migrations/postgres/0003_format_3.sql"),
}];

const OLDEST_VERSION: i64 = 15;
const FOREIGN_SCHEMA: &str = "the schema `fanfare` or its tables belong to another user; connect as \
    that one, or hand them over with: ALTER SCHEMA fanfare OWNER TO the_user, and for each table: \
    ALTER TABLE fanfare.the_table OWNER TO the_user";

/// Checks a URL and the files that it names, without connecting.
pub fn check_url(url: &str) -> anyhow::Result<()> {
    Target::parse(url)?.tls.client_config().map(drop)
}

async fn connect(url: &str, metrics: PoolMetrics) -> anyhow::Result<Arc<dyn Database>> {
    let target = Target::parse(url)?;
    // A file that cannot be read is reported here, and not as a failure to connect.
    target.tls.client_config()?;
    let pool_of = |size| {
        let manager = Manager::new(target.config.clone(), target.tls.clone());
        Pool::builder(manager).max_size(size).build()
    };
    let postgres = Postgres::new(pool_of(target.pool_size)?, pool_of(1)?, metrics);
    postgres.ping().await.map_err(with_cure)?;
    Ok(Arc::new(postgres))
}

pub async fn open(url: &str, metrics: &Metrics) -> anyhow::Result<Arc<dyn Database>> {
    let database = connect(url, metrics.postgres_pool.clone()).await?;
    check_server(&*database).await?;
    let migrated = database.submit(Access::Maintenance, migrate).await;
    migrated.map_err(with_cure)??;
    Ok(database)
}

async fn check_server(database: &dyn Database) -> anyhow::Result<()> {
    let sql = "SELECT current_setting('server_version_num')::integer / 10000,
                   current_setting('server_encoding')";
    let read = |row: &dyn Row| Ok((row.get::<i64>(0)?, row.get::<String>(1)?));
    let found = database.submit(Access::Read, move |connection| {
        connection.row(sql, &[], read)
    });
    let (version, encoding) = found.await.map_err(with_cure)?.unwrap_or_default();
    ensure!(
        version >= OLDEST_VERSION,
        "the server is PostgreSQL {version}; upgrade it to {OLDEST_VERSION} or later"
    );
    // SQL_ASCII stores any bytes as they are.
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding.as_str()),
        "the database's encoding is {encoding}, which cannot hold every text; use one that was \
         created with ENCODING 'UTF8'"
    );
    Ok(())
}

enum Schema {
    Absent,
    Usable,
    /// This user may not use it, or one of its tables.
    Foreign,
}

fn schema(connection: &dyn Connection) -> Result<Schema> {
    let sql = "SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
                   AND NOT EXISTS (SELECT FROM pg_class
                       WHERE relnamespace = pg_namespace.oid AND relkind = 'r'
                           AND NOT has_table_privilege(pg_class.oid, 'SELECT'))
               FROM pg_namespace WHERE nspname = 'fanfare'";
    Ok(match connection.row(sql, &[], |row| row.get(0))? {
        None => Schema::Absent,
        Some(true) => Schema::Usable,
        Some(false) => Schema::Foreign,
    })
}

fn migrate(connection: &dyn Connection) -> Result<anyhow::Result<()>> {
    connection.lock("migration")?;
    match schema(connection)? {
        // Even with `IF NOT EXISTS`, creating it needs a right that the schema's owner may lack.
        Schema::Absent => connection.run_script("CREATE SCHEMA fanfare")?,
        Schema::Usable => {}
        Schema::Foreign => return Ok(Err(anyhow!(FOREIGN_SCHEMA))),
    }
    run_migrations(connection, MIGRATIONS)
}

/// Connects, and runs a query of one column of text. It changes nothing.
async fn read_texts(url: &str, sql: &'static str, name: &str) -> anyhow::Result<Vec<String>> {
    let database = connect(url, Metrics::new([]).postgres_pool).await?;
    if let Schema::Foreign = database.submit(Access::Read, schema).await? {
        bail!(FOREIGN_SCHEMA);
    }
    let values = values![name.to_owned()];
    let found = database.submit(Access::Read, move |connection| {
        connection.rows(sql, &values, |row| row.get(0))
    });
    Ok(found.await?)
}

pub async fn table_names(url: &str) -> anyhow::Result<Vec<String>> {
    let sql = "SELECT tablename FROM pg_tables WHERE schemaname = ?1";
    read_texts(url, sql, "fanfare").await
}

pub async fn read_secret(url: &str, name: &str) -> anyhow::Result<Option<String>> {
    if table_names(url).await?.is_empty() {
        return Ok(None);
    }
    let sql = "SELECT value FROM secrets WHERE name = ?1";
    Ok(read_texts(url, sql, name).await?.pop())
}
