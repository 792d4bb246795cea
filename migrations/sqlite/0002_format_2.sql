-- A node of format 1 can go on using the store until it holds something that such a node would get wrong: then
-- `oldest_reader` rises to 2. So `broadcasts`, which such a node writes by its columns' names, is the only table
-- of format 1 that changes.

CREATE TABLE users (
    app        TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    revision   INTEGER NOT NULL,
    attributes TEXT    NOT NULL, -- JSON, or empty
    muted      TEXT,             -- JSON
    UNIQUE (app, name)
) STRICT;

-- Only for a subscription that has any of these.
CREATE TABLE subscription_extras (
    key        INTEGER PRIMARY KEY,
    attributes TEXT NOT NULL, -- JSON, or empty
    muted      TEXT,          -- JSON
    user_since INTEGER,       -- NULL if it is `registered_at`
    since_of   TEXT           -- the user whom that is about, since a node of format 1 may have given it to another
) STRICT;

CREATE TABLE attribute_names (
    typed_name TEXT PRIMARY KEY, -- app/name.type
    holders    INTEGER NOT NULL  -- users and subscriptions
) STRICT, WITHOUT ROWID;

-- Only of broadcasts that have not ended.
CREATE TABLE variables (
    broadcast TEXT NOT NULL,
    app       TEXT NOT NULL,
    user      TEXT NOT NULL,
    variables TEXT NOT NULL, -- JSON
    UNIQUE (broadcast, user)
) STRICT;
CREATE INDEX variables_by_user ON variables (app, user);

CREATE TABLE categories (
    app      TEXT NOT NULL,
    name     TEXT NOT NULL,
    category TEXT NOT NULL, -- JSON
    PRIMARY KEY (app, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE caps (
    app       TEXT    NOT NULL,
    person    TEXT    NOT NULL,
    category  TEXT    NOT NULL,
    forget_at INTEGER NOT NULL,
    counted   BLOB    NOT NULL, -- postcard
    PRIMARY KEY (app, person, category)
) STRICT, WITHOUT ROWID;
CREATE INDEX caps_to_purge ON caps (forget_at);

ALTER TABLE broadcasts ADD COLUMN name TEXT;
ALTER TABLE broadcasts ADD COLUMN category TEXT;
ALTER TABLE broadcasts ADD COLUMN personal INTEGER; -- 1, or NULL
ALTER TABLE broadcasts ADD COLUMN named INTEGER;    -- 1 if `named_people` has all whom it is for, or NULL
ALTER TABLE broadcasts ADD COLUMN author TEXT;      -- the id of its key, unless that is in the settings

CREATE INDEX broadcasts_by_author ON broadcasts (app, author, id) WHERE author IS NOT NULL;
CREATE INDEX broadcasts_campaigns ON broadcasts (app, id) WHERE personal IS NULL;
CREATE INDEX broadcasts_cancelled ON broadcasts (app, id) WHERE cancelled = 1;
CREATE INDEX broadcasts_by_name ON broadcasts (app, name, id) WHERE name IS NOT NULL;
CREATE INDEX broadcasts_by_category ON broadcasts (app, category, id) WHERE category IS NOT NULL;

CREATE TABLE named_people (
    app       TEXT NOT NULL,
    person    TEXT NOT NULL,
    broadcast TEXT NOT NULL,
    PRIMARY KEY (app, person, broadcast)
) STRICT, WITHOUT ROWID;
CREATE INDEX named_people_to_purge ON named_people (broadcast);

CREATE TABLE former_devices (
    app   TEXT    NOT NULL,
    user  TEXT    NOT NULL,
    key   INTEGER NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (app, user, since, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX former_devices_to_purge ON former_devices (until);

-- One row for each recipient who has reported.
CREATE TABLE receipts (
    broadcast   TEXT    NOT NULL,
    batch       INTEGER NOT NULL, -- a hash of its destination and seq
    place       INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    clicked_at  INTEGER,
    action      TEXT,
    PRIMARY KEY (broadcast, batch, place)
) STRICT, WITHOUT ROWID;

-- The sums of those rows, written with them.
CREATE TABLE engagement (
    broadcast TEXT    NOT NULL,
    variant   INTEGER NOT NULL,
    received  INTEGER NOT NULL,
    clicked   INTEGER NOT NULL,
    PRIMARY KEY (broadcast, variant)
) STRICT, WITHOUT ROWID;

CREATE TABLE notices (
    queue  TEXT    NOT NULL, -- app/webhook/type
    at     INTEGER NOT NULL,
    source TEXT    NOT NULL,
    item   TEXT,             -- JSON
    PRIMARY KEY (queue, at, source)
) STRICT, WITHOUT ROWID;

CREATE TABLE queues (
    queue    TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    state    TEXT    NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

CREATE TABLE keys (
    id           TEXT PRIMARY KEY,
    key          TEXT NOT NULL, -- JSON, with its hash
    last_used_at INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE trail (
    app   TEXT    NOT NULL,
    id    TEXT    NOT NULL,
    at    INTEGER NOT NULL,
    entry TEXT    NOT NULL, -- JSON
    PRIMARY KEY (app, id)
) STRICT, WITHOUT ROWID;

CREATE INDEX trail_to_purge ON trail (at);
