BEGIN TRANSACTION;
CREATE TABLE addresses (
    recent INTEGER NOT NULL,
    hash   BLOB    NOT NULL,
    key    INTEGER NOT NULL,
    PRIMARY KEY (recent, hash)
) STRICT, WITHOUT ROWID;
INSERT INTO "addresses" VALUES(0,X'076DDD5E95A1B212C8065AA3741129D9',1886086690227062198);
INSERT INTO "addresses" VALUES(0,X'28EF8B37A4F882BBE5D34BD93034BC60',1886086690253253273);
INSERT INTO "addresses" VALUES(0,X'500D7169150012847C2C302338164C92',1886086690275498834);
INSERT INTO "addresses" VALUES(0,X'D6D410FF7A4E76EBED38E1299E524099',1886086690200770798);
INSERT INTO "addresses" VALUES(0,X'DF96B6BEE86DB88816BB4137BBA22203',1886086690303791692);
INSERT INTO "addresses" VALUES(0,X'EC0F056774931C32FA9738A23DBB3B89',1886086690159750682);
CREATE TABLE attribute_names (
    typed_name TEXT PRIMARY KEY, -- app/name.type
    holders    INTEGER NOT NULL  -- users and subscriptions
) STRICT, WITHOUT ROWID;
INSERT INTO "attribute_names" VALUES('default/name.text',6);
INSERT INTO "attribute_names" VALUES('default/odd.boolean',6);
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
INSERT INTO "batches" VALUES('01a2cb9d-a1a3-70c1-8743-c037080adc70','default/fcm',0,1,1886086690303791692,NULL,NULL,0,1,1,'{"success":6,"cancelled":0,"pending":0,"attempts":6,"failures":{}}',X'06B4B883E9C1F6DCAC34DCE39290C2F6DCAC34EC969CA9C2F6DCAC34B2AA99C2C2F6DCAC34A4EDB4D7C2F6DCAC3498C9B2F2C2F6DCAC34',NULL,X'0602010001C8010002010001C8010002010001C8010002010001C8010002010001C8010002010001C8010000000601B488EDB9D9680100010001000100010000');
INSERT INTO "batches" VALUES('01a2cb9d-a22b-7306-b587-daf3c1eff390','default/fcm',0,1,1886086690303791692,1798712446809,1798712435256,0,1,1,'{"success":0,"cancelled":0,"pending":6,"attempts":6,"failures":{},"waits":{"retry":{"count":6,"until":1798712453283}}}',X'06B4B883E9C1F6DCAC34DCE39290C2F6DCAC34EC969CA9C2F6DCAC34B2AA99C2C2F6DCAC34A4EDB4D7C2F6DCAC3498C9B2F2C2F6DCAC34',NULL,X'0600FE92EFB9D968F088EDB9D9680107010101F7030000E48DEFB9D968F088EDB9D9680107010101F7030000D08AEFB9D968F088EDB9D9680107010101F7030000B2BDEEB9D968F088EDB9D9680107010101F7030000C6A2EFB9D968F088EDB9D9680107010101F7030000B0E5EEB9D968F088EDB9D9680107010101F7030000000600000000000000');
INSERT INTO "batches" VALUES('01a2cb9d-a238-74a9-8e40-412fb0f7e4d9','default/fcm',0,1,1886086690303791692,1798712446583,1798712435263,0,1,1,'{"success":0,"cancelled":0,"pending":3,"attempts":3,"failures":{},"waits":{"retry":{"count":3,"until":1798712453035}}}',X'03DCE39290C2F6DCAC34B2AA99C2C2F6DCAC3498C9B2F2C2F6DCAC34',NULL,X'030094BAEEB9D968FE88EDB9D9680107010101F7030000D69EEFB9D968FE88EDB9D9680107010101F7030000EEB9EEB9D968FE88EDB9D9680107010101F7030000000300000000');
INSERT INTO "batches" VALUES('01a2cb9d-a245-756c-a58b-67d27dfdd3d7','default/fcm',0,1,1886086690303791692,1798712446531,1798712435275,0,1,1,'{"success":0,"cancelled":1,"pending":5,"attempts":5,"failures":{},"cancellations":{"muted":1},"waits":{"retry":{"count":5,"until":1798712453202}}}',X'06B4B883E9C1F6DCAC34DCE39290C2F6DCAC34EC969CA9C2F6DCAC34B2AA99C2C2F6DCAC34A4EDB4D7C2F6DCAC3498C9B2F2C2F6DCAC34',NULL,X'06040000000000A28AEFB9D9689689EDB9D9680107010101F703000086B9EEB9D9689689EDB9D9680107010101F70300008C9EEFB9D9689689EDB9D9680107010101F7030000A4A1EFB9D9689689EDB9D9680107010101F7030000EEC0EEB9D9689689EDB9D9680107010101F70300000006029289EDB9D9680B000000000000');
INSERT INTO "batches" VALUES('01a2cb9d-a516-7562-987d-d7cba33f65e8','default/fcm',0,1,1886086690200770798,1798712438991,1798712435990,1,1,0,'{"success":0,"cancelled":0,"pending":1,"attempts":0,"failures":{}}',X'01DCE39290C2F6DCAC34',NULL,X'0100AC94EDB9D968AC94EDB9D96800000000000000010000');
INSERT INTO "batches" VALUES('01a2cb9d-a526-73cf-a791-3d661e02b464','default/fcm',0,1,1,1798712439006,1798712436006,1,1,0,'{"success":0,"cancelled":0,"pending":2,"attempts":0,"failures":{}}',X'020002','[{"position":0,"address":{"token":"i1"}},{"position":1,"address":{"token":"i2"}}]',X'0200CC94EDB9D968CC94EDB9D968000000000000CC94EDB9D968CC94EDB9D9680000000000000002000000');
INSERT INTO "batches" VALUES('01a2cb9d-a531-75a7-a5b9-ae0512ee3c63','default/fcm',0,1,1886086690303791692,1798712439017,1798712436017,1,1,0,'{"success":0,"cancelled":0,"pending":6,"attempts":0,"failures":{}}',X'06B4B883E9C1F6DCAC34DCE39290C2F6DCAC34EC969CA9C2F6DCAC34B2AA99C2C2F6DCAC34A4EDB4D7C2F6DCAC3498C9B2F2C2F6DCAC34',NULL,X'0600E294EDB9D968E294EDB9D968000000000000E294EDB9D968E294EDB9D968000000000000E294EDB9D968E294EDB9D968000000000000E294EDB9D968E294EDB9D968000000000000E294EDB9D968E294EDB9D968000000000000E294EDB9D968E294EDB9D968000000000000000600000000000000');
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
, name TEXT, category TEXT, personal INTEGER, named INTEGER, author TEXT) STRICT;
INSERT INTO "broadcasts" VALUES('01a2cb9d-a1a3-70c1-8743-c037080adc70','default',1798712435107,1798712435107,0,0,NULL,0,1886086690303791692,0,1,NULL,1798712435231,'{"fcm":{"success":6,"cancelled":0,"pending":0,"attempts":6,"failures":{}}}',NULL,NULL,'{"message":{"notification":{"title":"original"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a1a3-70c1-8743-c037080adc70","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712435107,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"all":true},"replaces":null,"name":"original"}',NULL,NULL,'original',NULL,NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a22b-7306-b587-daf3c1eff390','default',1798712435243,1798712435243,0,0,NULL,0,1886086690303791692,0,1,1798712438247,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"correction"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a1a3-70c1-8743-c037080adc70","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712435243,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"all":true},"replaces":"01a2cb9d-a1a3-70c1-8743-c037080adc70","name":"correction"}','{"topics":null,"users":null,"subscriptions":null,"channels":null,"except_topics":[]}',NULL,'correction',NULL,NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a238-74a9-8e40-412fb0f7e4d9','default',1798712435256,1798712435256,0,0,NULL,0,1886086690303791692,0,1,1798712438267,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Hi {{ name }}"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a238-74a9-8e40-412fb0f7e4d9","fcm":null,"apns":null,"webpush_payload":null,"template":true},"schedule":{"starts_at":1798712435256,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"where":{"odd":true}},"replaces":null,"name":"segment"}','{"topics":null,"users":null,"subscriptions":null,"channels":null,"except_topics":[],"filter":{"query":{"odd":true},"start":1798712435256}}',NULL,'segment',NULL,NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a245-756c-a58b-67d27dfdd3d7','default',1798712435269,1798712435269,0,0,NULL,0,1886086690303791692,0,1,1798712438278,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"offer"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a245-756c-a58b-67d27dfdd3d7","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712435269,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"all":true},"replaces":null,"name":"offer","category":"offers"}','{"topics":null,"users":null,"subscriptions":null,"channels":null,"except_topics":[]}',NULL,'offer','offers',NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a516-7562-987d-d7cba33f65e8','default',1798712435990,1798712435990,0,0,NULL,0,1886086690200770798,0,1,1798712438991,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Code {{ code }}"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a516-7562-987d-d7cba33f65e8","fcm":null,"apns":null,"webpush_payload":null,"template":true},"schedule":{"starts_at":1798712435990,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"user_count":1},"replaces":null,"has_variables":true,"name":"variables"}','{"topics":null,"users":["u1"],"subscriptions":null,"channels":null,"except_topics":[]}',NULL,'variables',NULL,1,1,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a526-73cf-a791-3d661e02b464','default',1798712436006,1798712436006,0,0,NULL,0,0,0,1,1798712439006,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"inline"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a526-73cf-a791-3d661e02b464","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712436006,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"recipient_count":2},"replaces":null,"name":"inline"}',NULL,NULL,'inline',NULL,1,1,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a531-75a7-a5b9-ae0512ee3c63','default',1798712436017,1798712436017,0,1,NULL,0,1886086690303791692,0,1,1798716036051,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"paused"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a531-75a7-a5b9-ae0512ee3c63","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712436017,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"all":true},"replaces":null,"name":"paused"}','{"topics":null,"users":null,"subscriptions":null,"channels":null,"except_topics":[]}',NULL,'paused',NULL,NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2cb9d-a565-75bc-93a9-82acb62d2c17','default',1798712436069,1798712456062,0,0,NULL,0,NULL,0,0,1798712456062,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"scheduled"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2cb9d-a565-75bc-93a9-82acb62d2c17","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798712456062,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"all":true},"replaces":null,"name":"scheduled"}','{"topics":null,"users":null,"subscriptions":null,"channels":null,"except_topics":[]}',NULL,'scheduled',NULL,NULL,NULL,NULL);
CREATE TABLE caps (
    app       TEXT    NOT NULL,
    person    TEXT    NOT NULL,
    category  TEXT    NOT NULL,
    forget_at INTEGER NOT NULL,
    counted   BLOB    NOT NULL, -- postcard
    PRIMARY KEY (app, person, category)
) STRICT, WITHOUT ROWID;
INSERT INTO "caps" VALUES('default','u/u1','offers',1798798835271,X'01D7A7F7EFA7FAD9C5A5D9D5ABA4B4E7E5A2038E89EDB9D968');
INSERT INTO "caps" VALUES('default','u/u2','offers',1798798835271,X'01D7A7F7EFA7FAD9C5A5D9D5ABA4B4E7E5A2038E89EDB9D968');
INSERT INTO "caps" VALUES('default','u/u3','offers',1798798835271,X'01D7A7F7EFA7FAD9C5A5D9D5ABA4B4E7E5A2038E89EDB9D968');
INSERT INTO "caps" VALUES('default','u/u4','offers',1798798835271,X'01D7A7F7EFA7FAD9C5A5D9D5ABA4B4E7E5A2038E89EDB9D968');
INSERT INTO "caps" VALUES('default','u/u5','offers',1798798835271,X'01D7A7F7EFA7FAD9C5A5D9D5ABA4B4E7E5A2038E89EDB9D968');
CREATE TABLE categories (
    app      TEXT NOT NULL,
    name     TEXT NOT NULL,
    category TEXT NOT NULL, -- JSON
    PRIMARY KEY (app, name)
) STRICT, WITHOUT ROWID;
INSERT INTO "categories" VALUES('default','offers','{"name":"offers","cap":{"limit":1,"per":"24h"},"quiet_hours":null}');
CREATE TABLE destinations (
    lane         TEXT PRIMARY KEY,
    rate         REAL,
    held         INTEGER NOT NULL DEFAULT 0,
    released_at  INTEGER NOT NULL DEFAULT 0,
    paused_until INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE engagement (
    broadcast TEXT    NOT NULL,
    variant   INTEGER NOT NULL,
    received  INTEGER NOT NULL,
    clicked   INTEGER NOT NULL,
    PRIMARY KEY (broadcast, variant)
) STRICT, WITHOUT ROWID;
CREATE TABLE format (version INTEGER PRIMARY KEY, oldest_reader INTEGER);
INSERT INTO "format" VALUES(1,1);
INSERT INTO "format" VALUES(2,2);
CREATE TABLE former_devices (
    app   TEXT    NOT NULL,
    user  TEXT    NOT NULL,
    key   INTEGER NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (app, user, since, key)
) STRICT, WITHOUT ROWID;
CREATE TABLE keys (
    id           TEXT PRIMARY KEY,
    key          TEXT NOT NULL, -- JSON, with its hash
    last_used_at INTEGER
) STRICT, WITHOUT ROWID;
CREATE TABLE named_people (
    app       TEXT NOT NULL,
    person    TEXT NOT NULL,
    broadcast TEXT NOT NULL,
    PRIMARY KEY (app, person, broadcast)
) STRICT, WITHOUT ROWID;
INSERT INTO "named_people" VALUES('default','u/u1','01a2cb9d-a516-7562-987d-d7cba33f65e8');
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
CREATE TABLE receipts (
    broadcast   TEXT    NOT NULL,
    batch       INTEGER NOT NULL, -- a hash of its destination and seq
    place       INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    clicked_at  INTEGER,
    action      TEXT,
    PRIMARY KEY (broadcast, batch, place)
) STRICT, WITHOUT ROWID;
CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO "secrets" VALUES('vapid_key/default','kzkHtUyKy6R3AYmWMe9LxaGUyU4OCcqcyk1P2y0GlSQ');
INSERT INTO "secrets" VALUES('receipt_key','e66523cb41da9799caced72ea36c639096af1beb0c9c8af1');
CREATE TABLE subscription_extras (
    key        INTEGER PRIMARY KEY,
    attributes TEXT NOT NULL, -- JSON, or empty
    muted      TEXT,          -- JSON
    user_since INTEGER,       -- NULL if it is `registered_at`
    since_of   TEXT           -- the user whom that is about, since a node of format 1 may have given it to another
) STRICT;
INSERT INTO "subscription_extras" VALUES(1886086690159750682,'{"odd":false}',NULL,NULL,'u0');
INSERT INTO "subscription_extras" VALUES(1886086690200770798,'{"odd":true}',NULL,NULL,'u1');
INSERT INTO "subscription_extras" VALUES(1886086690227062198,'{"odd":false}',NULL,NULL,'u2');
INSERT INTO "subscription_extras" VALUES(1886086690253253273,'{"odd":true}',NULL,NULL,'u3');
INSERT INTO "subscription_extras" VALUES(1886086690275498834,'{"odd":false}',NULL,NULL,'u4');
INSERT INTO "subscription_extras" VALUES(1886086690303791692,'{"odd":true}',NULL,NULL,'u5');
CREATE TABLE subscription_topics (
    app    TEXT    NOT NULL,
    topic  TEXT    NOT NULL,
    key    INTEGER NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (app, topic, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "subscription_topics" VALUES('default','news',1886086690159750682,1);
INSERT INTO "subscription_topics" VALUES('default','news',1886086690200770798,1);
INSERT INTO "subscription_topics" VALUES('default','news',1886086690227062198,1);
INSERT INTO "subscription_topics" VALUES('default','news',1886086690253253273,1);
INSERT INTO "subscription_topics" VALUES('default','news',1886086690275498834,1);
INSERT INTO "subscription_topics" VALUES('default','news',1886086690303791692,1);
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
INSERT INTO "subscriptions" VALUES(1886086690159750682,'default','{"token":"t0"}','u0','["news"]',NULL,NULL,'active',NULL,1798712434921,NULL,0);
INSERT INTO "subscriptions" VALUES(1886086690200770798,'default','{"token":"t1"}','u1','["news"]',NULL,NULL,'active',NULL,1798712434960,NULL,0);
INSERT INTO "subscriptions" VALUES(1886086690227062198,'default','{"token":"t2"}','u2','["news"]',NULL,NULL,'active',NULL,1798712434985,NULL,0);
INSERT INTO "subscriptions" VALUES(1886086690253253273,'default','{"token":"t3"}','u3','["news"]',NULL,NULL,'active',NULL,1798712435010,NULL,0);
INSERT INTO "subscriptions" VALUES(1886086690275498834,'default','{"token":"t4"}','u4','["news"]',NULL,NULL,'active',NULL,1798712435031,NULL,0);
INSERT INTO "subscriptions" VALUES(1886086690303791692,'default','{"token":"t5"}','u5','["news"]',NULL,NULL,'active',NULL,1798712435058,NULL,0);
CREATE TABLE trail (
    app   TEXT    NOT NULL,
    id    TEXT    NOT NULL,
    at    INTEGER NOT NULL,
    entry TEXT    NOT NULL, -- JSON
    PRIMARY KEY (app, id)
) STRICT, WITHOUT ROWID;
INSERT INTO "trail" VALUES('default','01a2cb9da0cf01a2cb9da0cf76ef871369f3e8404800',1798712434895,'{"id":"01a2cb9da0cf01a2cb9da0cf76ef871369f3e8404800","app":"default","at":1798712434895,"author":null,"action":"category.put","target":"offers"}');
INSERT INTO "trail" VALUES('default','01a2cb9da1bb01a2cb9da1bb7539b59f2360d5625ddf',1798712435131,'{"id":"01a2cb9da1bb01a2cb9da1bb7539b59f2360d5625ddf","app":"default","at":1798712435131,"author":null,"action":"broadcast.send","target":"01a2cb9d-a1a3-70c1-8743-c037080adc70"}');
INSERT INTO "trail" VALUES('default','01a2cb9da22e01a2cb9da22e74c8bd111b8e77a5541e',1798712435246,'{"id":"01a2cb9da22e01a2cb9da22e74c8bd111b8e77a5541e","app":"default","at":1798712435246,"author":null,"action":"broadcast.replace","target":"01a2cb9d-a1a3-70c1-8743-c037080adc70"}');
INSERT INTO "trail" VALUES('default','01a2cb9da22f01a2cb9da22f75d3843f96b38ed3b6a1',1798712435247,'{"id":"01a2cb9da22f01a2cb9da22f75d3843f96b38ed3b6a1","app":"default","at":1798712435247,"author":null,"action":"broadcast.send","target":"01a2cb9d-a22b-7306-b587-daf3c1eff390"}');
INSERT INTO "trail" VALUES('default','01a2cb9da23f01a2cb9da23f7184b9b74cf822385220',1798712435263,'{"id":"01a2cb9da23f01a2cb9da23f7184b9b74cf822385220","app":"default","at":1798712435263,"author":null,"action":"broadcast.send","target":"01a2cb9d-a238-74a9-8e40-412fb0f7e4d9"}');
INSERT INTO "trail" VALUES('default','01a2cb9da24701a2cb9da24770bc92f3ad5ab9b3c305',1798712435271,'{"id":"01a2cb9da24701a2cb9da24770bc92f3ad5ab9b3c305","app":"default","at":1798712435271,"author":null,"action":"broadcast.send","target":"01a2cb9d-a245-756c-a58b-67d27dfdd3d7"}');
INSERT INTO "trail" VALUES('default','01a2cb9da53b01a2cb9da53b7745adc69046970cdbec',1798712436027,'{"id":"01a2cb9da53b01a2cb9da53b7745adc69046970cdbec","app":"default","at":1798712436027,"author":null,"action":"broadcast.send","target":"01a2cb9d-a531-75a7-a5b9-ae0512ee3c63"}');
INSERT INTO "trail" VALUES('default','01a2cb9da54901a2cb9da54973d982ceb890d4549690',1798712436041,'{"id":"01a2cb9da54901a2cb9da54973d982ceb890d4549690","app":"default","at":1798712436041,"author":null,"action":"broadcast.pause","target":"01a2cb9d-a531-75a7-a5b9-ae0512ee3c63"}');
INSERT INTO "trail" VALUES('default','01a2cb9da56c01a2cb9da56c7508b152c71f355fc767',1798712436076,'{"id":"01a2cb9da56c01a2cb9da56c7508b152c71f355fc767","app":"default","at":1798712436076,"author":null,"action":"broadcast.send","target":"01a2cb9d-a565-75bc-93a9-82acb62d2c17"}');
CREATE TABLE users (
    app        TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    revision   INTEGER NOT NULL,
    attributes TEXT    NOT NULL, -- JSON, or empty
    muted      TEXT,             -- JSON
    UNIQUE (app, name)
) STRICT;
INSERT INTO "users" VALUES('default','u0',3147047663260335679,'{"name":"Name 0"}','["offers"]');
INSERT INTO "users" VALUES('default','u1',-5856224967481881035,'{"name":"Name 1"}',NULL);
INSERT INTO "users" VALUES('default','u2',9081532093242330896,'{"name":"Name 2"}',NULL);
INSERT INTO "users" VALUES('default','u3',-8270977650127727498,'{"name":"Name 3"}',NULL);
INSERT INTO "users" VALUES('default','u4',-2116065771911618819,'{"name":"Name 4"}',NULL);
INSERT INTO "users" VALUES('default','u5',-9153342576999509019,'{"name":"Name 5"}',NULL);
CREATE TABLE variables (
    broadcast TEXT NOT NULL,
    app       TEXT NOT NULL,
    user      TEXT NOT NULL,
    variables TEXT NOT NULL, -- JSON
    UNIQUE (broadcast, user)
) STRICT;
INSERT INTO "variables" VALUES('01a2cb9d-a516-7562-987d-d7cba33f65e8','default','u1','{"code":4711}');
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
CREATE INDEX variables_by_user ON variables (app, user);
CREATE INDEX caps_to_purge ON caps (forget_at);
CREATE INDEX broadcasts_by_author ON broadcasts (app, author, id) WHERE author IS NOT NULL;
CREATE INDEX broadcasts_campaigns ON broadcasts (app, id) WHERE personal IS NULL;
CREATE INDEX broadcasts_cancelled ON broadcasts (app, id) WHERE cancelled = 1;
CREATE INDEX broadcasts_by_name ON broadcasts (app, name, id) WHERE name IS NOT NULL;
CREATE INDEX broadcasts_by_category ON broadcasts (app, category, id) WHERE category IS NOT NULL;
CREATE INDEX named_people_to_purge ON named_people (broadcast);
CREATE INDEX former_devices_to_purge ON former_devices (until);
CREATE INDEX trail_to_purge ON trail (at);
COMMIT;
