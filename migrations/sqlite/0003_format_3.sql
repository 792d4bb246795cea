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


-- With it, the purge need not read past the broadcasts that are kept for their idempotency keys.
CREATE INDEX broadcasts_without_key ON broadcasts (ended_at) WHERE ended_at IS NOT NULL AND idempotency_key IS NULL;
