BEGIN TRANSACTION;
CREATE TABLE addresses (
    recent INTEGER NOT NULL,
    hash   BLOB    NOT NULL,
    key    INTEGER NOT NULL,
    PRIMARY KEY (recent, hash)
) STRICT, WITHOUT ROWID;
INSERT INTO "addresses" VALUES(0,X'43DE98230F778BE2BCF2484BD70A4D5C',1885674410805185833);
INSERT INTO "addresses" VALUES(0,X'669C494D5E65A2FCBD49345143434A46',1885674410827860379);
INSERT INTO "addresses" VALUES(0,X'843A777DD11A1B7CE8A7238DB9509109',1885674410820949893);
INSERT INTO "addresses" VALUES(0,X'D031E38CB07F42C61821A3BE3ABF4AB0',1885674410811343552);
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
INSERT INTO "batches" VALUES('01a2b42e-2cc1-76b9-abac-8e9a0d59aec7','default/apns:production',0,1,1885674410820949893,NULL,NULL,0,1,1,'{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}',X'018ADEB6B0D9B8A1AB34',NULL,X'0102010001C8010000');
INSERT INTO "batches" VALUES('01a2b42e-2cc1-76b9-abac-8e9a0d59aec7','default/fcm',0,1,1885674410811343552,NULL,NULL,0,1,1,'{"success":1,"cancelled":0,"pending":0,"attempts":2,"failures":{"gone":1}}',X'02D2B4B2A1D9B8A1AB34808BA2A7D9B8A1AB34',NULL,X'0202010001C80100030001000194030100012D554E524547495354455245443A2052657175657374656420656E7469747920776173206E6F7420666F756E642E');
INSERT INTO "batches" VALUES('01a2b42e-2d33-77da-baef-ad02bd46668a','default/fcm',0,1,1885674410827860379,1798322855852,1798319254853,0,1,1,'{"success":0,"cancelled":0,"pending":1,"attempts":1,"failures":{}}',X'01B6A682B7D9B8A1AB34',NULL,X'0100AADEF1C2D6688AB5F1C2D6680107010101F7030000');
INSERT INTO "batches" VALUES('01a2b42e-332c-7239-b0ea-1b17b0dce56e','default/fcm',0,1,0,1798322856387,1798319256364,0,0,0,'{"success":0,"cancelled":0,"pending":1,"attempts":0,"failures":{}}',X'0100','[{"position":0,"address":{"token":"inline"}}]',X'0100D8CCF1C2D668D8CCF1C2D668000000000000');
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
INSERT INTO "broadcasts" VALUES('01a2b42e-2cc1-76b9-abac-8e9a0d59aec7','default',1798319254721,1798319254721,0,0,NULL,0,1885674410820949893,0,1,NULL,1798319254816,'{"fcm":{"success":1,"cancelled":0,"pending":0,"attempts":2,"failures":{"gone":1}},"apns":{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}}','first','a42d136774c627da19404a6c07de3a4ad2d00729d31387f16c8638aa20428def','{"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{"de":{"title":"Hallo","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]}},"given_locales":{"de":{"title":"Hallo"}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2b42e-2cc1-76b9-abac-8e9a0d59aec7","fcm":null,"apns":null,"webpush_payload":null,"webpush_notification":{"requireInteraction":true}},"schedule":{"starts_at":1798319254721,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"topics":["news"]},"replaces":null,"warnings":[{"code":"url_not_https","field":"notification.url","detail":"a browser that is reached through FCM opens only an https:// URL, so a click there opens nothing; give one, here or as `fcm.webpush.fcm_options.link`"}]}',NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2b42e-2d33-77da-baef-ad02bd46668a','default',1798319254835,1798319254835,0,1,NULL,0,1885674410827860379,0,1,1798322855852,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2b42e-2d33-77da-baef-ad02bd46668a","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798319254835,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"except_destinations":["webpush:apple"],"user_count":1},"replaces":null,"warnings":[{"code":"url_not_https","field":"notification.url","detail":"a browser that is reached through FCM opens only an https:// URL, so a click there opens nothing; give one, here or as `fcm.webpush.fcm_options.link`"}]}','{"topics":null,"users":["cy"],"subscriptions":null,"channels":null,"except_topics":[],"except_destinations":["webpush:apple"]}',NULL);
INSERT INTO "broadcasts" VALUES('01a2b42e-332c-7239-b0ea-1b17b0dce56e','default',1798319256364,1798319256364,0,1,NULL,0,0,0,1,1798322856387,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Hi","sound":false},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2b42e-332c-7239-b0ea-1b17b0dce56e","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798319256364,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"recipient_count":1},"replaces":null}',NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2b42e-3362-755d-82b3-84043a870ae1','default',1798319256418,1811808000000,1,0,NULL,0,1885674410827860379,0,1,NULL,1798319256444,'{}',NULL,NULL,'{"message":{"notification":null,"locales":{},"data":{"n":3},"ttl":86400,"priority":"normal","collapse_key":null,"tag":"01a2b42e-3362-755d-82b3-84043a870ae1","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1811808000000,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"user_count":1},"replaces":null,"warnings":[{"code":"silent_web_push","field":"notification","detail":"the message shows nothing, and Safari ends a site''s subscriptions at the third push that does not; give a `notification`, or leave Safari out with `audience.except_destinations`: [\"webpush:apple\"]"}]}',NULL,NULL);
CREATE TABLE destinations (
    lane         TEXT PRIMARY KEY,
    rate         REAL,
    held         INTEGER NOT NULL DEFAULT 0,
    released_at  INTEGER NOT NULL DEFAULT 0,
    paused_until INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO "destinations" VALUES('default/fcm',NULL,0,1798319256403,0);
CREATE TABLE format (version INTEGER PRIMARY KEY, oldest_reader INTEGER);
INSERT INTO "format" VALUES(1,1);
INSERT INTO "format" VALUES(2,2);
CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO "secrets" VALUES('vapid_key/default','9_o4K-3IVSUo52HlOFWbneLhV3PXPjRS0mgn6i6mekY');
CREATE TABLE subscription_topics (
    app    TEXT    NOT NULL,
    topic  TEXT    NOT NULL,
    key    INTEGER NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (app, topic, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "subscription_topics" VALUES('default','news',1885674410805185833,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885674410811343552,0);
INSERT INTO "subscription_topics" VALUES('default','news',1885674410820949893,1);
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
INSERT INTO "subscriptions" VALUES(1885674410805185833,'default','{"token":"good"}','ada','["news"]','de','Europe/Berlin','active',NULL,1798319254689,NULL,0);
INSERT INTO "subscriptions" VALUES(1885674410811343552,'default','{"token":"gone"}','bo','["news"]',NULL,NULL,'gone',1798319254813,1798319254695,NULL,1);
INSERT INTO "subscriptions" VALUES(1885674410820949893,'default','{"apns":{"token":"70686f6e65","environment":"production"}}','ada','["news"]',NULL,NULL,'active',NULL,1798319254704,NULL,0);
INSERT INTO "subscriptions" VALUES(1885674410827860379,'default','{"token":"retried"}','cy','[]',NULL,NULL,'active',NULL,1798319254711,NULL,0);
CREATE INDEX subscriptions_by_app ON subscriptions (app);
CREATE INDEX subscriptions_by_user ON subscriptions (app, user) WHERE user IS NOT NULL;
CREATE INDEX subscriptions_inactive ON subscriptions (app) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_to_purge ON subscriptions (inactive_since) WHERE inactive_since IS NOT NULL;
CREATE INDEX subscriptions_by_vapid_key ON subscriptions (app, vapid_key)
    WHERE vapid_key IS NOT NULL AND inactive_since IS NULL;
CREATE INDEX broadcasts_by_app ON broadcasts (app, id);
CREATE UNIQUE INDEX broadcasts_by_key ON broadcasts (app, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX broadcasts_to_attend ON broadcasts (attend_at) WHERE attend_at IS NOT NULL;
CREATE INDEX broadcasts_backlog ON broadcasts (app, starts_at, id) WHERE ended_at IS NULL AND cancelled = 0;
CREATE INDEX broadcasts_to_purge ON broadcasts (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX batches_due ON batches (lane, small, due, broadcast) WHERE due IS NOT NULL;
CREATE INDEX batches_open ON batches (broadcast) WHERE due IS NOT NULL;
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
INSERT INTO users VALUES('default','ada',7,'{"age":36,"plan":"pro"}',NULL);
INSERT INTO attribute_names VALUES('default/age.number',1),('default/plan.text',1);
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
COMMIT;
