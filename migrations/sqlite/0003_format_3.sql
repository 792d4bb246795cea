-- This script changes the tables. `src/store/sqlite/format_3.rs` then rewrites the rows, and drops what only it needs.

-- Where the rewriting stands. The table is dropped when that is done.
CREATE TABLE migration_progress (
    part  TEXT PRIMARY KEY,
    after ANY NOT NULL
) STRICT;
CREATE INDEX former_devices_by_key ON former_devices (key, until);

-- These take the place of `subscription_extras`.
ALTER TABLE subscriptions ADD COLUMN attributes TEXT NOT NULL DEFAULT ''; -- JSON, or empty
ALTER TABLE subscriptions ADD COLUMN muted TEXT;                          -- JSON
ALTER TABLE subscriptions ADD COLUMN user_since INTEGER;                  -- NULL if it is `registered_at`
ALTER TABLE subscriptions ADD COLUMN last_user INTEGER;                   -- four bytes of a hash
ALTER TABLE subscriptions ADD COLUMN lost_user_at INTEGER;

ALTER TABLE subscriptions ADD COLUMN installation TEXT; -- a hash of its secret
ALTER TABLE subscriptions ADD COLUMN activity TEXT;     -- type/NAME or id/NAME, for a token of Live Activities
CREATE INDEX subscriptions_by_installation ON subscriptions (installation) WHERE installation IS NOT NULL;
CREATE INDEX subscriptions_by_activity ON subscriptions (app, activity) WHERE activity IS NOT NULL;

-- More texts are times now, so the names and types are counted again.
DELETE FROM attribute_names;

CREATE TABLE attribute_holders (
    name          TEXT PRIMARY KEY, -- app/name
    users         INTEGER NOT NULL,
    subscriptions INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE declarations (
    app  TEXT NOT NULL,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    PRIMARY KEY (app, name)
) STRICT, WITHOUT ROWID;

ALTER TABLE broadcasts ADD COLUMN first_due INTEGER;
-- These four are NULL unless it is a retry or a correction.
ALTER TABLE broadcasts ADD COLUMN founder TEXT; -- the broadcast with which its family began
ALTER TABLE broadcasts ADD COLUMN position INTEGER;
ALTER TABLE broadcasts ADD COLUMN replaces TEXT;
ALTER TABLE broadcasts ADD COLUMN retry_of TEXT;
CREATE UNIQUE INDEX broadcasts_by_family ON broadcasts (founder, position) WHERE founder IS NOT NULL;

ALTER TABLE broadcasts ADD COLUMN reference TEXT;
ALTER TABLE broadcasts ADD COLUMN reference_owner TEXT;
ALTER TABLE broadcasts ADD COLUMN turn INTEGER;
ALTER TABLE broadcasts ADD COLUMN digest_count INTEGER;
CREATE UNIQUE INDEX broadcasts_by_reference ON broadcasts (app, reference, reference_owner, turn)
    WHERE reference IS NOT NULL;


-- With it, the purge need not read past the broadcasts that are kept for their idempotency keys.
CREATE INDEX broadcasts_without_key ON broadcasts (ended_at) WHERE ended_at IS NOT NULL AND idempotency_key IS NULL;

CREATE TABLE definitions (
    app  TEXT NOT NULL,
    kind TEXT NOT NULL, -- template or segment
    name TEXT NOT NULL,
    body TEXT NOT NULL, -- JSON
    PRIMARY KEY (app, kind, name)
) STRICT;

CREATE TABLE figures (
    app       TEXT NOT NULL,
    place     TEXT NOT NULL, -- day/channel/category
    success   INTEGER NOT NULL,
    failed    INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    clicked   INTEGER NOT NULL,
    PRIMARY KEY (app, place)
) STRICT, WITHOUT ROWID;

-- Clicks wait here until their broadcast has ended and they are added to `figures`.
CREATE TABLE uncounted_clicks (
    broadcast TEXT NOT NULL,
    batch     INTEGER NOT NULL,
    clicks    INTEGER NOT NULL,
    PRIMARY KEY (broadcast, batch)
) STRICT, WITHOUT ROWID;

-- The figures begin with the broadcasts that are still kept.
INSERT INTO figures
SELECT app, date(ended_at / 1000, 'unixepoch') || '/' || tally.key || '/' || coalesce(category, '') AS place,
       total(tally.value ->> 'success'),
       total((SELECT total(failure.value) FROM json_each(tally.value, '$.failures') AS failure)),
       total(tally.value ->> 'cancelled'),
       0
FROM broadcasts, json_each(iif(json_valid(totals), totals, '{}')) AS tally
WHERE ended_at IS NOT NULL AND tally.type = 'object'
GROUP BY app, place;
INSERT INTO uncounted_clicks
SELECT broadcast, batch, count(*) FROM receipts WHERE clicked_at IS NOT NULL GROUP BY broadcast, batch;
