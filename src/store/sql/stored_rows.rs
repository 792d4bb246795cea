//! Broadcasts and batches with all their columns, as they are accepted and as they are copied.

use super::connection::{Connection, chosen};
use super::values::{Row, Value, values};
use crate::domain::{AuditEntry, BroadcastId, ByUser, Kind, Person, to_json};
use crate::store::error::Result;
use crate::store::pages::{BatchRow, BroadcastRow};
use crate::store::records::{NewBatch, NewBroadcast};

macro_rules! broadcast_columns {
    () => {
        "id, app, created_at, starts_at, cancelled, paused, rate, resumed_at, horizon, cursor, \
         listed, attend_at, ended_at, totals, idempotency_key, fingerprint, spec, audience, \
         recipients, name, category, personal, author, first_due, founder, position, replaces, \
         retry_of, reference, reference_owner, turn, digest_count, named"
    };
}

macro_rules! batch_columns {
    () => {
        "broadcast, lane, seq, small, last, due, since, leased, epoch, serial, tally, members, \
         inline, ledger"
    };
}

pub const BROADCAST_COLUMNS: &str = broadcast_columns!();
pub const BATCH_COLUMNS: &str = batch_columns!();

/// A new broadcast, already in the form in which it is stored.
pub struct Acceptance {
    pub id: BroadcastId,
    pub row: BroadcastRow,
    pub named: Option<Vec<Person>>,
    pub variables: ByUser,
    pub batches: Vec<BatchRow>,
    pub audit_entries: Vec<AuditEntry>,
    /// This broadcast must give its idempotency key up first.
    pub expired_holder: Option<BroadcastId>,
}

impl From<NewBroadcast> for Acceptance {
    fn from(new: NewBroadcast) -> Self {
        let broadcast = &new.broadcast;
        let spec = &broadcast.spec;
        let is_listed = new.batches.is_some();
        let is_personal = new.named.is_some() && spec.kind() == Kind::Personal;
        let recipients = new.recipients.filter(|_| !is_listed);
        let idempotency = new.idempotency.as_ref();
        let reference = spec.reference.as_ref();
        let row = BroadcastRow {
            id: broadcast.id.to_string(),
            app: broadcast.app.to_string(),
            created_at: broadcast.created_at.0,
            starts_at: broadcast.enters_backlog_at().0,
            rate: broadcast.control.rate,
            horizon: broadcast.listing.horizon.map(|key| key.0),
            listed: is_listed,
            attend_at: Some(new.review_at.0),
            idempotency_key: idempotency.map(|idempotency| idempotency.key.clone()),
            fingerprint: idempotency.map(|idempotency| idempotency.fingerprint.clone()),
            spec: to_json(spec),
            audience: broadcast.audience.as_ref().map(to_json),
            recipients: recipients.as_ref().map(to_json),
            name: spec.name.clone().map(|name| name.0),
            category: spec.category.clone().map(|name| name.0),
            personal: is_personal.then_some(true),
            author: spec.author.as_ref().map(|author| author.id.clone()),
            first_due: broadcast.listing.first_due.map(|time| time.0),
            founder: spec.family.map(|family| family.founder.to_string()),
            position: spec.family.map(|family| family.position.into()),
            replaces: spec.replaces.map(String::from),
            retry_of: spec.retry_of.as_ref().map(|retry| retry.source.to_string()),
            reference: reference.map(|reference| reference.key.text.0.clone()),
            reference_owner: reference.map(|reference| reference.key.owner.clone()),
            turn: reference.map(|reference| reference.turn),
            digest_count: spec.digest_count().map(i64::from),
            ..BroadcastRow::default()
        };
        Self {
            id: broadcast.id,
            row,
            named: new.named,
            variables: new.variables,
            batches: new.batches.into_iter().flatten().map(Into::into).collect(),
            audit_entries: new.audit_entries,
            expired_holder: idempotency.and_then(|idempotency| idempotency.expired_holder),
        }
    }
}

impl From<NewBatch> for BatchRow {
    fn from(batch: NewBatch) -> Self {
        let state = batch.state;
        Self {
            broadcast: state.id.broadcast.to_string(),
            lane: state.id.lane.to_string(),
            seq: state.id.seq.into(),
            small: batch.small,
            last: batch.last,
            due: state.due.map(|time| time.0),
            since: state.since.map(|time| time.0),
            leased: state.leased,
            epoch: state.epoch,
            serial: 0,
            tally: to_json(&state.tally),
            members: batch.members.into(),
            inline: batch.inline,
            ledger: state.ledger.into(),
        }
    }
}

/// A broadcast's row, with the people under whom the index by person lists it.
pub type NamedRow<'a> = (&'a BroadcastRow, &'a Option<Vec<Person>>);

/// Returns false for each broadcast that conflicts with a stored one.
pub fn insert_broadcasts(connection: &dyn Connection, new: &[NamedRow]) -> Result<Vec<bool>> {
    let sql = concat!(
        "INSERT INTO broadcasts (",
        broadcast_columns!(),
        ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18,
             ?19, ?20, ?21, ?22, ?23, ?24, ?25, ?26, ?27, ?28, ?29, ?30, ?31, ?32, ?33)
         ON CONFLICT DO NOTHING"
    );
    let rows: Vec<_> = new.iter().map(broadcast_values).collect();
    let are_new = connection.try_each(sql, &rows)?;

    insert_named(connection, chosen(new.iter().copied(), &are_new))?;
    Ok(are_new)
}

/// Adds broadcasts to the index by person.
pub fn insert_named(connection: &dyn Connection, broadcasts: Vec<NamedRow>) -> Result<()> {
    let mut entries = Vec::new();
    for (row, people) in broadcasts {
        for person in people.iter().flatten() {
            entries.push(values![&row.app, person, &row.id]);
        }
    }
    let sql = "INSERT INTO named_people (app, person, broadcast) VALUES (?1, ?2, ?3)";
    connection.execute_each(sql, &entries)
}

fn broadcast_values<'a>(&(row, people): &NamedRow<'a>) -> [Value<'a>; 33] {
    values![
        &row.id,
        &row.app,
        row.created_at,
        row.starts_at,
        row.cancelled,
        row.paused,
        row.rate,
        row.resumed_at,
        row.horizon,
        row.cursor,
        row.listed,
        row.attend_at,
        row.ended_at,
        row.totals.as_ref(),
        row.idempotency_key.as_ref(),
        row.fingerprint.as_ref(),
        &row.spec,
        row.audience.as_ref(),
        row.recipients.as_ref(),
        row.name.as_ref(),
        row.category.as_ref(),
        row.personal,
        row.author.as_ref(),
        row.first_due,
        row.founder.as_ref(),
        row.position,
        row.replaces.as_ref(),
        row.retry_of.as_ref(),
        row.reference.as_ref(),
        row.reference_owner.as_ref(),
        row.turn,
        row.digest_count,
        people.is_some().then_some(true),
    ]
}

/// Returns the broadcast, and whether the index by person lists it.
pub fn broadcast_row(row: &dyn Row) -> Result<(BroadcastRow, bool)> {
    let broadcast = BroadcastRow {
        id: row.get(0)?,
        app: row.get(1)?,
        created_at: row.get(2)?,
        starts_at: row.get(3)?,
        cancelled: row.get(4)?,
        paused: row.get(5)?,
        rate: row.get(6)?,
        resumed_at: row.get(7)?,
        horizon: row.get(8)?,
        cursor: row.get(9)?,
        listed: row.get(10)?,
        attend_at: row.get(11)?,
        ended_at: row.get(12)?,
        totals: row.get(13)?,
        idempotency_key: row.get(14)?,
        fingerprint: row.get(15)?,
        spec: row.get(16)?,
        audience: row.get(17)?,
        recipients: row.get(18)?,
        name: row.get(19)?,
        category: row.get(20)?,
        personal: row.get(21)?,
        author: row.get(22)?,
        first_due: row.get(23)?,
        founder: row.get(24)?,
        position: row.get(25)?,
        replaces: row.get(26)?,
        retry_of: row.get(27)?,
        reference: row.get(28)?,
        reference_owner: row.get(29)?,
        turn: row.get(30)?,
        digest_count: row.get(31)?,
    };
    let named: Option<bool> = row.get(32)?;
    Ok((broadcast, named.is_some()))
}

pub fn insert_batches<'a>(
    connection: &dyn Connection,
    batches: impl IntoIterator<Item = &'a BatchRow>,
) -> Result<()> {
    let sql = concat!(
        "INSERT INTO batches (",
        batch_columns!(),
        ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)"
    );
    let rows: Vec<_> = batches.into_iter().map(batch_values).collect();
    connection.execute_each(sql, &rows)
}

fn batch_values(row: &BatchRow) -> [Value<'_>; 14] {
    values![
        &row.broadcast,
        &row.lane,
        row.seq,
        row.small,
        row.last,
        row.due,
        row.since,
        row.leased,
        row.epoch,
        row.serial,
        &row.tally,
        &*row.members,
        row.inline.as_ref(),
        &*row.ledger,
    ]
}

pub fn batch_row(row: &dyn Row) -> Result<BatchRow> {
    Ok(BatchRow {
        broadcast: row.get(0)?,
        lane: row.get(1)?,
        seq: row.get(2)?,
        small: row.get(3)?,
        last: row.get(4)?,
        due: row.get(5)?,
        since: row.get(6)?,
        leased: row.get(7)?,
        epoch: row.get(8)?,
        serial: row.get(9)?,
        tally: row.get(10)?,
        members: row.get::<Vec<u8>>(11)?.into(),
        inline: row.get(12)?,
        ledger: row.get::<Vec<u8>>(13)?.into(),
    })
}
