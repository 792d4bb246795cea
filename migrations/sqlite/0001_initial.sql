-- Times are milliseconds since the Unix epoch.

CREATE TABLE subscriptions (
    key            INTEGER PRIMARY KEY,
    app            TEXT    NOT NULL,
    address        TEXT    NOT NULL, -- JSON
    user           TEXT,
    topics         TEXT    NOT NULL, -- JSON
    locale         TEXT,
    timezone       TEXT,
    status         TEXT    NOT NULL,
    inactive_since INTEGER,
    registered_at  INTEGER NOT NULL,
    vapid_key      TEXT,
    revision       INTEGER NOT NULL
) STRICT;
-- Every index ends in the key, so each is also a cursor in key order.
CREATE INDEX subscriptions_by_app ON subscriptions (app);
CREATE INDEX subscriptions_by_user ON subscriptions (app, user) WHERE user IS NOT NULL;
CREATE INDEX subscriptions_inactive ON subscriptions (app) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_to_purge ON subscriptions (inactive_since) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_by_vapid_key ON subscriptions (app, vapid_key)
    WHERE vapid_key IS NOT NULL AND inactive_since IS NULL;

-- One row for each subscription. Imported ones are `recent` at first, which keeps an import's writes close together.
CREATE TABLE addresses (
    recent INTEGER NOT NULL,
    hash   BLOB    NOT NULL,
    key    INTEGER NOT NULL,
    PRIMARY KEY (recent, hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE subscription_topics (
    app    TEXT    NOT NULL,
    topic  TEXT    NOT NULL,
    key    INTEGER NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (app, topic, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE broadcasts (
    id              TEXT PRIMARY KEY,
    app             TEXT    NOT NULL,
    created_at      INTEGER NOT NULL,
    starts_at       INTEGER NOT NULL,
    cancelled       INTEGER NOT NULL DEFAULT 0,
    paused          INTEGER NOT NULL DEFAULT 0,
    rate            REAL,
    resumed_at      INTEGER NOT NULL DEFAULT 0,
    horizon         INTEGER,
    cursor          INTEGER NOT NULL DEFAULT 0,
    listed          INTEGER NOT NULL DEFAULT 0,
    attend_at       INTEGER,          -- when the sweeper looks at it next; NULL once ended
    ended_at        INTEGER,
    totals          TEXT,             -- JSON
    idempotency_key TEXT,
    fingerprint     TEXT,
    spec            TEXT    NOT NULL, -- JSON
    audience        TEXT,             -- JSON; NULL once ended
    recipients      TEXT              -- JSON; NULL once listed
) STRICT;
CREATE INDEX broadcasts_by_app ON broadcasts (app, id);
CREATE UNIQUE INDEX broadcasts_by_key ON broadcasts (app, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX broadcasts_to_attend ON broadcasts (attend_at) WHERE attend_at IS NOT NULL;
CREATE INDEX broadcasts_backlog ON broadcasts (app, starts_at, id) WHERE ended_at IS NULL AND cancelled = 0;
CREATE INDEX broadcasts_to_purge ON broadcasts (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE batches (
    broadcast TEXT    NOT NULL,
    lane      TEXT    NOT NULL, -- app/destination
    seq       INTEGER NOT NULL,
    small     INTEGER NOT NULL,
    last      INTEGER NOT NULL, -- its last member
    due       INTEGER,          -- the end of its lease, or its next recipient's turn; NULL when done
    since     INTEGER,          -- the earliest start of a clock for giving up
    leased    INTEGER NOT NULL DEFAULT 0,
    epoch     INTEGER NOT NULL DEFAULT 0,
    serial    INTEGER NOT NULL DEFAULT 0,
    tally     TEXT    NOT NULL, -- JSON
    members   BLOB    NOT NULL, -- postcard
    inline    TEXT,             -- JSON; NULL when done
    ledger    BLOB    NOT NULL, -- postcard
    UNIQUE (broadcast, lane, seq)
) STRICT;
CREATE INDEX batches_due ON batches (lane, small, due, broadcast) WHERE due IS NOT NULL;
CREATE INDEX batches_open ON batches (broadcast) WHERE due IS NOT NULL;

CREATE TABLE destinations (
    lane         TEXT PRIMARY KEY,
    rate         REAL,
    held         INTEGER NOT NULL DEFAULT 0,
    released_at  INTEGER NOT NULL DEFAULT 0,
    paused_until INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
