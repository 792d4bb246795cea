-- PostgreSQL's first format is 3, so this script makes every table. They match SQLite's, whose statements they share.
--
-- Times are milliseconds since the Unix epoch, and a flag is 0 or 1. Text has the collation "C", which is byte order.
-- `text` cannot hold a NUL, so a NUL is stored as the characters 1 and 1, and the character 1 as 1 and 2.

CREATE TABLE subscriptions (
    key            bigint PRIMARY KEY,
    app            text COLLATE "C" NOT NULL,
    revision       bigint NOT NULL,
    address        text NOT NULL, -- JSON
    "user"         text COLLATE "C",
    topics         text NOT NULL, -- JSON
    locale         text,
    timezone       text,
    status         text NOT NULL,
    inactive_since bigint,
    registered_at  bigint NOT NULL,
    vapid_key      text COLLATE "C",
    attributes     text NOT NULL, -- JSON, or empty
    muted          text,          -- JSON
    user_since     bigint,        -- NULL if it is `registered_at`
    last_user      integer,       -- four bytes of a hash
    lost_user_at   bigint,
    installation   text COLLATE "C", -- a hash of its secret
    activity       text COLLATE "C"  -- type/NAME or id/NAME, for a token of Live Activities
) WITH (fillfactor = 90);
CREATE INDEX subscriptions_by_installation ON subscriptions (installation) WHERE installation IS NOT NULL;
CREATE INDEX subscriptions_by_activity ON subscriptions (app, activity, key) WHERE activity IS NOT NULL;
CREATE INDEX subscriptions_by_app ON subscriptions (app, key);
CREATE INDEX subscriptions_by_user ON subscriptions (app, "user", key) WHERE "user" IS NOT NULL;
CREATE INDEX subscriptions_inactive ON subscriptions (app, key) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_to_purge ON subscriptions (inactive_since) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_by_vapid_key ON subscriptions (app, vapid_key)
    WHERE vapid_key IS NOT NULL AND inactive_since IS NULL;

CREATE TABLE addresses (
    hash   bytea PRIMARY KEY,
    key    bigint NOT NULL,
    recent smallint NOT NULL -- it was imported, which matters only to SQLite
);

CREATE TABLE subscription_topics (
    app    text COLLATE "C" NOT NULL,
    topic  text COLLATE "C" NOT NULL,
    key    bigint NOT NULL,
    active smallint NOT NULL,
    PRIMARY KEY (app, topic, key)
);

CREATE TABLE users (
    app        text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    revision   bigint NOT NULL,
    attributes text NOT NULL, -- JSON, or empty
    muted      text,          -- JSON
    PRIMARY KEY (app, name)
) WITH (fillfactor = 90);

CREATE TABLE former_devices (
    app    text COLLATE "C" NOT NULL,
    "user" text COLLATE "C" NOT NULL,
    key    bigint NOT NULL,
    since  bigint NOT NULL,
    until  bigint NOT NULL,
    PRIMARY KEY (app, "user", since, key)
);
CREATE INDEX former_devices_to_purge ON former_devices (until);
CREATE INDEX former_devices_by_key ON former_devices (key, until);

CREATE TABLE attribute_names (
    typed_name text COLLATE "C" PRIMARY KEY, -- app/name.type
    holders    bigint NOT NULL               -- users and subscriptions
);

CREATE TABLE attribute_holders (
    name          text COLLATE "C" PRIMARY KEY, -- app/name
    users         bigint NOT NULL,
    subscriptions bigint NOT NULL
);

CREATE TABLE declarations (
    app  text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    type text NOT NULL,
    PRIMARY KEY (app, name)
);

-- Broadcasts, batches and notices are work queues, whose indexes fill with dead entries at the very end that is read.
-- So they are vacuumed after a number of changes that hardly grows with the table.

CREATE TABLE broadcasts (
    id              text COLLATE "C" PRIMARY KEY,
    app             text COLLATE "C" NOT NULL,
    created_at      bigint NOT NULL,
    starts_at       bigint NOT NULL,
    cancelled       smallint NOT NULL,
    paused          smallint NOT NULL,
    rate            double precision,
    resumed_at      bigint NOT NULL,
    horizon         bigint,
    cursor          bigint NOT NULL,
    listed          smallint NOT NULL,
    attend_at       bigint,           -- the time of its next review; NULL once ended
    ended_at        bigint,
    totals          text,             -- JSON
    idempotency_key text COLLATE "C",
    fingerprint     text,
    spec            text NOT NULL,    -- JSON
    audience        text,             -- JSON; NULL once ended
    recipients      text,             -- JSON; NULL once listed
    name            text COLLATE "C",
    category        text COLLATE "C",
    personal        smallint,         -- 1, or NULL
    named           smallint,         -- 1 if `named_people` has all whom it is for, or NULL
    author          text COLLATE "C", -- the id of its key, unless that is in the settings
    first_due       bigint,
    reference       text COLLATE "C",
    reference_owner text COLLATE "C",
    turn            bigint,
    digest_count    bigint,
    -- These four are NULL unless it is a retry or a correction.
    founder         text COLLATE "C", -- the broadcast with which its family began
    position        bigint,
    replaces        text,
    retry_of        text
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
CREATE INDEX broadcasts_by_app ON broadcasts (app, id);
CREATE UNIQUE INDEX broadcasts_by_key ON broadcasts (app, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX broadcasts_to_attend ON broadcasts (attend_at) WHERE attend_at IS NOT NULL;
CREATE INDEX broadcasts_backlog ON broadcasts (app, starts_at, id) WHERE ended_at IS NULL AND cancelled = 0;
CREATE INDEX broadcasts_to_purge ON broadcasts (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX broadcasts_without_key ON broadcasts (ended_at) WHERE ended_at IS NOT NULL AND idempotency_key IS NULL;
CREATE INDEX broadcasts_by_author ON broadcasts (app, author, id) WHERE author IS NOT NULL;
CREATE INDEX broadcasts_campaigns ON broadcasts (app, id) WHERE personal IS NULL;
CREATE INDEX broadcasts_cancelled ON broadcasts (app, id) WHERE cancelled = 1;
CREATE INDEX broadcasts_by_name ON broadcasts (app, name, id) WHERE name IS NOT NULL;
CREATE INDEX broadcasts_by_category ON broadcasts (app, category, id) WHERE category IS NOT NULL;
CREATE UNIQUE INDEX broadcasts_by_family ON broadcasts (founder, position) WHERE founder IS NOT NULL;
CREATE UNIQUE INDEX broadcasts_by_reference ON broadcasts (app, reference, reference_owner, turn)
    WHERE reference IS NOT NULL;

CREATE TABLE batches (
    broadcast text COLLATE "C" NOT NULL,
    lane      text COLLATE "C" NOT NULL, -- app/destination
    seq       bigint NOT NULL,
    small     smallint NOT NULL,
    last      bigint NOT NULL,           -- its last member
    due       bigint,                    -- the end of its lease, or its next recipient's turn; NULL when done
    since     bigint,                    -- the earliest start of a clock for giving up
    leased    smallint NOT NULL,
    epoch     bigint NOT NULL,
    serial    bigint NOT NULL,
    tally     text NOT NULL,             -- JSON
    members   bytea NOT NULL,
    inline    text,                      -- JSON; NULL when done
    ledger    bytea NOT NULL,
    PRIMARY KEY (broadcast, lane, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
-- Keys hardly compress, so trying would only cost time.
ALTER TABLE batches ALTER COLUMN members SET STORAGE EXTERNAL;
CREATE INDEX batches_due ON batches (lane, small, due, broadcast) WHERE due IS NOT NULL;
CREATE INDEX batches_open ON batches (broadcast) WHERE due IS NOT NULL;

CREATE TABLE named_people (
    app       text COLLATE "C" NOT NULL,
    person    text COLLATE "C" NOT NULL,
    broadcast text COLLATE "C" NOT NULL,
    PRIMARY KEY (app, person, broadcast)
);
CREATE INDEX named_people_to_purge ON named_people (broadcast);

CREATE TABLE variables (
    broadcast text COLLATE "C" NOT NULL,
    app       text COLLATE "C" NOT NULL,
    "user"    text COLLATE "C" NOT NULL,
    variables text NOT NULL, -- JSON
    PRIMARY KEY (broadcast, "user")
);
CREATE INDEX variables_by_user ON variables (app, "user");

CREATE TABLE categories (
    app      text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL,
    category text NOT NULL, -- JSON
    PRIMARY KEY (app, name)
);

CREATE TABLE caps (
    app       text COLLATE "C" NOT NULL,
    person    text COLLATE "C" NOT NULL,
    category  text COLLATE "C" NOT NULL,
    forget_at bigint NOT NULL,
    counted   bytea NOT NULL,
    PRIMARY KEY (app, person, category)
);
CREATE INDEX caps_to_purge ON caps (forget_at);

-- One row for each recipient who has reported.
CREATE TABLE receipts (
    broadcast   text COLLATE "C" NOT NULL,
    batch       bigint NOT NULL, -- a hash of its destination and seq
    place       integer NOT NULL,
    received_at bigint NOT NULL,
    clicked_at  bigint,
    action      text,
    PRIMARY KEY (broadcast, batch, place)
);

-- The sums of those rows, written with them.
CREATE TABLE engagement (
    broadcast text COLLATE "C" NOT NULL,
    variant   smallint NOT NULL,
    received  bigint NOT NULL,
    clicked   bigint NOT NULL,
    PRIMARY KEY (broadcast, variant)
);

CREATE TABLE notices (
    queue  text COLLATE "C" NOT NULL, -- app/webhook/type
    at     bigint NOT NULL,
    source text COLLATE "C" NOT NULL,
    item   text,                      -- JSON
    PRIMARY KEY (queue, at, source)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);

CREATE TABLE queues (
    queue    text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    state    text NOT NULL -- JSON
);

CREATE TABLE destinations (
    lane         text COLLATE "C" PRIMARY KEY,
    rate         double precision,
    held         smallint NOT NULL DEFAULT 0,
    released_at  bigint NOT NULL DEFAULT 0,
    paused_until bigint NOT NULL DEFAULT 0
);

CREATE TABLE keys (
    id           text COLLATE "C" PRIMARY KEY,
    key          text NOT NULL, -- JSON, with its hash
    last_used_at bigint
);

CREATE TABLE trail (
    app   text COLLATE "C" NOT NULL,
    id    text COLLATE "C" NOT NULL,
    at    bigint NOT NULL,
    entry text NOT NULL, -- JSON
    PRIMARY KEY (app, id)
);
CREATE INDEX trail_to_purge ON trail (at);

CREATE TABLE secrets (
    name  text COLLATE "C" PRIMARY KEY,
    value text NOT NULL
);

-- What each node has said of itself. SQLite has only one node, and so no such table.
CREATE TABLE nodes (
    node  text COLLATE "C" PRIMARY KEY,
    until bigint NOT NULL,
    busy  text NOT NULL, -- JSON
    lanes text[] NOT NULL
);

CREATE TABLE definitions (
    app  text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL, -- template or segment
    name text COLLATE "C" NOT NULL,
    body text NOT NULL,             -- JSON
    PRIMARY KEY (app, kind, name)
);

CREATE TABLE figures (
    app       text COLLATE "C" NOT NULL,
    place     text COLLATE "C" NOT NULL, -- day/channel/category
    success   bigint NOT NULL,
    failed    bigint NOT NULL,
    cancelled bigint NOT NULL,
    clicked   bigint NOT NULL,
    PRIMARY KEY (app, place)
) WITH (fillfactor = 50);

-- Clicks wait here until their broadcast has ended and they are added to `figures`.
CREATE TABLE uncounted_clicks (
    broadcast text COLLATE "C" NOT NULL,
    batch     bigint NOT NULL,
    clicks    bigint NOT NULL,
    PRIMARY KEY (broadcast, batch)
);
