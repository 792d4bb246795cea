BEGIN TRANSACTION;
CREATE TABLE addresses (
    recent INTEGER NOT NULL,
    hash   BLOB    NOT NULL,
    key    INTEGER NOT NULL,
    PRIMARY KEY (recent, hash)
) STRICT, WITHOUT ROWID;
INSERT INTO "addresses" VALUES(0,X'1A7BFF615A7AC8D7FAEFD4AE8DE9B776',1885871545526611105);
INSERT INTO "addresses" VALUES(0,X'43DE98230F778BE2BCF2484BD70A4D5C',1885871545502596480);
INSERT INTO "addresses" VALUES(0,X'5577AFE9B964B26950FC4CDD5916B504',1885871545576213051);
INSERT INTO "addresses" VALUES(0,X'669C494D5E65A2FCBD49345143434A46',1885871545601172372);
INSERT INTO "addresses" VALUES(0,X'C6EDAD2DA80A3739BE985888F85CFB9A',1885871545531070460);
INSERT INTO "addresses" VALUES(0,X'D031E38CB07F42C61821A3BE3ABF4AB0',1885871545519350621);
INSERT INTO "addresses" VALUES(0,X'DBE1CB3D14CEA8A7FD6E33FA824FDEC3',1885871545552891645);
CREATE TABLE attribute_names (
    typed_name TEXT PRIMARY KEY, -- app/name.type
    holders    INTEGER NOT NULL  -- users and subscriptions
) STRICT, WITHOUT ROWID;
INSERT INTO "attribute_names" VALUES('default/age.number',1);
INSERT INTO "attribute_names" VALUES('default/plan.text',1);
INSERT INTO "attribute_names" VALUES('default/theme.text',1);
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
INSERT INTO "batches" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81','default/apns:production',0,1,1885871545531070460,NULL,NULL,0,1,1,'{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{},"variants":{"1":{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}}}',X'01F8DFABB6B98BFBAB34',NULL,X'0102010001C8010000000101BEF896F6D76800010101');
INSERT INTO "batches" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81','default/fcm',0,1,1885871545576213051,NULL,NULL,0,1,2,'{"success":2,"cancelled":1,"pending":0,"attempts":3,"failures":{"gone":1},"cancellations":{"muted":1},"variants":{"1":{"success":2,"cancelled":1,"pending":0,"attempts":3,"failures":{"gone":1},"cancellations":{"muted":1}}}}',X'0480F6979BB98BFBAB34BA8D95ABB98BFBAB34C2B28BB2B98BFBAB34F6A8B2E1B98BFBAB34',NULL,X'0402010001C8010003000100019403010002010001C801000400000000012D554E524547495354455245443A2052657175657374656420656E7469747920776173206E6F7420666F756E642E0004018AF996F6D7680100010002D5010B00010401010101');
INSERT INTO "batches" VALUES('01a2bf62-deb3-75a1-98ef-f080ac62bdc5','default/fcm',0,1,1885871545526611105,NULL,NULL,0,1,1,'{"success":2,"cancelled":0,"pending":0,"attempts":2,"failures":{}}',X'0280F6979BB98BFBAB34C2B28BB2B98BFBAB34',NULL,X'0202010001C8010002010001C8010000000201C0FB96F6D768010000');
INSERT INTO "batches" VALUES('01a2bf62-def4-714c-b7c3-dd42f75f80f8','default/fcm',0,1,1885871545601172372,1798510857670,1798507257620,0,1,1,'{"success":0,"cancelled":0,"pending":1,"attempts":1,"failures":{},"waits":{"retry":{"count":1,"until":1798507259459}}}',X'01A88E99F9B98BFBAB34',NULL,X'0100869997F6D768A8FC96F6D7680107010101F703000000010000');
INSERT INTO "batches" VALUES('01a2bf62-df64-7418-a87a-ecdd2d43057d','default/fcm',0,1,0,1798510857756,1798507257700,0,0,0,'{"success":0,"cancelled":0,"pending":1,"attempts":0,"failures":{}}',X'0100','[{"position":0,"address":{"token":"inline"}}]',X'0100C8FD96F6D768C8FD96F6D76800000000000000010000');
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
INSERT INTO "broadcasts" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81','default',1798507257224,1798507257224,0,0,NULL,0,1885871545576213051,0,1,NULL,1798507257421,'{"fcm":{"success":2,"cancelled":1,"pending":0,"attempts":3,"failures":{"gone":1},"cancellations":{"muted":1},"variants":{"1":{"success":2,"cancelled":1,"pending":0,"attempts":3,"failures":{"gone":1},"cancellations":{"muted":1}}}},"apns":{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{},"variants":{"1":{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}}}}','key_01a2bf62dd697285aee7ad097340c37d
k','ca8de978d1ee91e17b38a65241edbe59d6e7ca02dea5b201300c324309ada7de','{"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{},"given_locales":{"de":{"body":"Hallo"}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null},"variants":[{"given":{"name":"a","weight":1.0,"notification":null,"locales":null},"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{"de":{"title":"Hello","body":"Hallo","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null}},{"given":{"name":"b","weight":3.0,"notification":{"title":"Hi"},"locales":null},"message":{"notification":{"title":"Hi","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{"de":{"title":"Hi","body":"Hallo","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null}}],"track":true,"schedule":{"starts_at":1798507257224,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"topics":["news"]},"replaces":null,"warnings":[{"code":"url_not_https","field":"notification.url","detail":"a browser that is reached through FCM opens only an https:// URL, so a click there opens nothing; give one, here or as `fcm.webpush.fcm_options.link`"}],"name":"Sale","category":"offers","author":{"id":"key_01a2bf62dd697285aee7ad097340c37d","name":"shop"}}',NULL,NULL,'Sale','offers',NULL,NULL,'key_01a2bf62dd697285aee7ad097340c37d');
INSERT INTO "broadcasts" VALUES('01a2bf62-de8d-718f-847e-da8e223cead8','default',1798507257485,1798507257485,0,0,NULL,0,1885871545601172372,0,1,NULL,1798507257510,'{}','
retry/01a2bf62-dd88-73d2-9a0f-f7f335569b81/1','','{"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{},"given_locales":{"de":{"body":"Hallo"}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null},"variants":[{"given":{"name":"a","weight":1.0,"notification":null,"locales":null},"message":{"notification":{"title":"Hello","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{"de":{"title":"Hello","body":"Hallo","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null}},{"given":{"name":"b","weight":3.0,"notification":{"title":"Hi"},"locales":null},"message":{"notification":{"title":"Hi","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{"de":{"title":"Hi","body":"Hallo","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]}},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","fcm":null,"apns":null,"webpush_payload":null}}],"track":true,"schedule":{"starts_at":1798507257485,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"topics":["news"]},"replaces":null,"name":"Sale","category":"offers","retry_of":{"source":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","reasons":["message_rejected","credentials","not_configured","timeout","throttled","unavailable","expired","unknown","template"],"first":["01a2bf62-dd88-73d2-9a0f-f7f335569b81",1798507257224],"number":1,"between":[]}}',NULL,NULL,'Sale','offers',NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2bf62-deb3-75a1-98ef-f080ac62bdc5','default',1798507257523,1798507257523,0,0,NULL,0,1885871545526611105,0,1,NULL,1798507257569,'{"fcm":{"success":2,"cancelled":0,"pending":0,"attempts":2,"failures":{}}}',NULL,NULL,'{"message":{"notification":{"title":"You are {{ age }}"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-deb3-75a1-98ef-f080ac62bdc5","fcm":null,"apns":null,"webpush_payload":null,"template":true},"schedule":{"starts_at":1798507257523,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"where":{"plan":"pro"}},"replaces":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2bf62-def4-714c-b7c3-dd42f75f80f8','default',1798507257588,1798507257588,0,1,NULL,0,1885871545601172372,0,1,1798510861256,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Code {{ code }}","url":"/sale","sound":"ping.caf","badge":3,"thread":"t","ios_category":"i","android_channel":"c","actions":[{"id":"a","title":"Open","url":"https://example.com/a"}]},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-def4-714c-b7c3-dd42f75f80f8","fcm":null,"apns":null,"webpush_payload":null,"template":true},"schedule":{"starts_at":1798507257588,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"except_destinations":["webpush:apple"],"user_count":1},"replaces":null,"warnings":[{"code":"url_not_https","field":"notification.url","detail":"a browser that is reached through FCM opens only an https:// URL, so a click there opens nothing; give one, here or as `fcm.webpush.fcm_options.link`"}],"has_variables":true}','{"topics":null,"users":["bo"],"subscriptions":null,"channels":null,"except_topics":[],"except_destinations":["webpush:apple"]}',NULL,NULL,NULL,1,1,NULL);
INSERT INTO "broadcasts" VALUES('01a2bf62-df64-7418-a87a-ecdd2d43057d','default',1798507257700,1798507257700,0,1,NULL,0,0,0,1,1798510861256,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Hi","sound":false},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2bf62-df64-7418-a87a-ecdd2d43057d","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798507257700,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"recipient_count":1},"replaces":null}',NULL,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "broadcasts" VALUES('01a2bf62-e3c4-752c-84de-09114bd4149f','default',1798507258820,1798593658000,1,0,NULL,0,1885871545601172372,0,1,NULL,1798507258903,'{}',NULL,NULL,'{"message":{"notification":null,"locales":{},"data":{"a":1},"ttl":86400,"priority":"normal","collapse_key":null,"tag":"01a2bf62-e3c4-752c-84de-09114bd4149f","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798593658000,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"user_count":1},"replaces":null,"warnings":[{"code":"silent_web_push","field":"notification","detail":"the message shows nothing, and Safari ends a site''s subscriptions at the third push that does not; give a `notification`, or leave Safari out with `audience.except_destinations`: [\"webpush:apple\"]"}]}',NULL,NULL,NULL,NULL,1,1,NULL);
CREATE TABLE caps (
    app       TEXT    NOT NULL,
    person    TEXT    NOT NULL,
    category  TEXT    NOT NULL,
    forget_at INTEGER NOT NULL,
    counted   BLOB    NOT NULL, -- postcard
    PRIMARY KEY (app, person, category)
) STRICT, WITHOUT ROWID;
INSERT INTO "caps" VALUES('default','s/1a2bf62dcb6577fc','offers',1798593657279,X'0181B7DAAAB3FEFD879AA5CFC3D8DBD8DFA203FEF696F6D768');
INSERT INTO "caps" VALUES('default','u/ada','offers',1798593657281,X'0181B7DAAAB3FEFD879AA5CFC3D8DBD8DFA20382F796F6D768');
CREATE TABLE categories (
    app      TEXT NOT NULL,
    name     TEXT NOT NULL,
    category TEXT NOT NULL, -- JSON
    PRIMARY KEY (app, name)
) STRICT, WITHOUT ROWID;
INSERT INTO "categories" VALUES('default','digest','{"name":"digest","cap":null,"quiet_hours":{"from":"22:00","until":"08:00"}}');
INSERT INTO "categories" VALUES('default','offers','{"name":"offers","cap":{"limit":2,"per":"24h"},"quiet_hours":null}');
CREATE TABLE destinations (
    lane         TEXT PRIMARY KEY,
    rate         REAL,
    held         INTEGER NOT NULL DEFAULT 0,
    released_at  INTEGER NOT NULL DEFAULT 0,
    paused_until INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO "destinations" VALUES('default/fcm',NULL,0,1798507258802,0);
CREATE TABLE engagement (
    broadcast TEXT    NOT NULL,
    variant   INTEGER NOT NULL,
    received  INTEGER NOT NULL,
    clicked   INTEGER NOT NULL,
    PRIMARY KEY (broadcast, variant)
) STRICT, WITHOUT ROWID;
INSERT INTO "engagement" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81',1,2,1);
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
INSERT INTO "former_devices" VALUES('default','ada',1885871545526611105,1798507257010,1798507257579);
CREATE TABLE keys (
    id           TEXT PRIMARY KEY,
    key          TEXT NOT NULL, -- JSON, with its hash
    last_used_at INTEGER
) STRICT, WITHOUT ROWID;
INSERT INTO "keys" VALUES('key_01a2bf62dd697285aee7ad097340c37d','{"app":"default","hash":"b06ceb87f176525eb0cfa2faac7763f05d9692b9c040df1c5f4c5b3aaee20bb6","grant":{"author":{"id":"key_01a2bf62dd697285aee7ad097340c37d","name":"shop"},"scopes":["send"],"categories":["offers"],"expires_at":4102444800000},"created_at":1798507257183}',1798507257219);
CREATE TABLE named_people (
    app       TEXT NOT NULL,
    person    TEXT NOT NULL,
    broadcast TEXT NOT NULL,
    PRIMARY KEY (app, person, broadcast)
) STRICT, WITHOUT ROWID;
INSERT INTO "named_people" VALUES('default','u/bo','01a2bf62-def4-714c-b7c3-dd42f75f80f8');
INSERT INTO "named_people" VALUES('default','u/ada','01a2bf62-e3c4-752c-84de-09114bd4149f');
CREATE TABLE notices (
    queue  TEXT    NOT NULL, -- app/webhook/type
    at     INTEGER NOT NULL,
    source TEXT    NOT NULL,
    item   TEXT,             -- JSON
    PRIMARY KEY (queue, at, source)
) STRICT, WITHOUT ROWID;
INSERT INTO "notices" VALUES('default/a/broadcast.ended',1798507257421,'01a2bf62-dd88-73d2-9a0f-f7f335569b81','{"id":"01a2bf62-dd88-73d2-9a0f-f7f335569b81","name":"Sale","kind":"campaign","state":"finished","stats":{"total":5,"success":3,"failed":1,"gone_410":1,"cancelled":1,"pending":0,"attempts":4,"failures":{"gone":1},"cancellations":{"muted":1}}}');
INSERT INTO "notices" VALUES('default/a/broadcast.ended',1798507257510,'01a2bf62-de8d-718f-847e-da8e223cead8','{"id":"01a2bf62-de8d-718f-847e-da8e223cead8","name":"Sale","kind":"campaign","state":"finished","stats":{"total":0,"success":0,"failed":0,"gone_410":0,"cancelled":0,"pending":0,"attempts":0,"failures":{},"cancellations":{}}}');
INSERT INTO "notices" VALUES('default/a/broadcast.ended',1798507257569,'01a2bf62-deb3-75a1-98ef-f080ac62bdc5','{"id":"01a2bf62-deb3-75a1-98ef-f080ac62bdc5","name":null,"kind":"campaign","state":"finished","stats":{"total":2,"success":2,"failed":0,"gone_410":0,"cancelled":0,"pending":0,"attempts":2,"failures":{},"cancellations":{}}}');
INSERT INTO "notices" VALUES('default/a/broadcast.ended',1798507258903,'01a2bf62-e3c4-752c-84de-09114bd4149f','{"id":"01a2bf62-e3c4-752c-84de-09114bd4149f","name":null,"kind":"personal","state":"cancelled","stats":{"total":0,"success":0,"failed":0,"gone_410":0,"cancelled":0,"pending":0,"attempts":0,"failures":{},"cancellations":{}}}');
INSERT INTO "notices" VALUES('default/a/destination.changed',1798507257687,'01a2bf62-df57-7229-8782-709fa8cce613','{"name":"fcm","channel":"fcm","state":"open","held":true,"rate":10000.0,"configured_rate":10000.0,"paused_until":null,"outage_since":null,"in_flight":0,"permits_available":1000,"window_bytes":0,"connections":1}');
INSERT INTO "notices" VALUES('default/a/destination.changed',1798507258812,'01a2bf62-e3bc-70ae-a6ca-378c78c5190b','{"name":"fcm","channel":"fcm","state":"closed","held":false,"rate":10000.0,"configured_rate":10000.0,"paused_until":null,"outage_since":null,"in_flight":0,"permits_available":1000,"window_bytes":0,"connections":1}');
INSERT INTO "notices" VALUES('default/a/subscription.deactivated',1798507257414,'sub_1a2bf62dcab2a35d',NULL);
CREATE TABLE queues (
    queue    TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    state    TEXT    NOT NULL -- JSON
) STRICT, WITHOUT ROWID;
INSERT INTO "queues" VALUES('default/a/broadcast.ended',7,'{"revision":7,"due":1798507269529,"failures":3,"unconfirmed":3,"last_error":[1798507261304,"it answered 500 Internal Server Error"],"last_success":null}');
INSERT INTO "queues" VALUES('default/a/destination.changed',4,'{"revision":4,"due":1798507264809,"failures":2,"unconfirmed":1,"last_error":[1798507261283,"it answered 500 Internal Server Error"],"last_success":null}');
INSERT INTO "queues" VALUES('default/a/subscription.deactivated',7,'{"revision":7,"due":1798507270912,"failures":3,"unconfirmed":1,"last_error":[1798507261328,"it answered 500 Internal Server Error"],"last_success":null}');
CREATE TABLE receipts (
    broadcast   TEXT    NOT NULL,
    batch       INTEGER NOT NULL, -- a hash of its destination and seq
    place       INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    clicked_at  INTEGER,
    action      TEXT,
    PRIMARY KEY (broadcast, batch, place)
) STRICT, WITHOUT ROWID;
INSERT INTO "receipts" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81',-3941042441015862155,0,1798507257457,NULL,NULL);
INSERT INTO "receipts" VALUES('01a2bf62-dd88-73d2-9a0f-f7f335569b81',5459489299583095607,0,1798507257443,1798507257443,'a');
CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO "secrets" VALUES('vapid_key/default','bOsLGzh5zrs3Eh02UW1Pas12IFnKykbxfO0nYf-za-o');
INSERT INTO "secrets" VALUES('receipt_key','192abedaa44e08bab6d7b24de4d71ba1d21efd8912e4e858');
CREATE TABLE subscription_extras (
    key        INTEGER PRIMARY KEY,
    attributes TEXT NOT NULL, -- JSON, or empty
    muted      TEXT,          -- JSON
    user_since INTEGER,       -- NULL if it is `registered_at`
    since_of   TEXT           -- the user whom that is about, since a node of format 1 may have given it to another
) STRICT;
INSERT INTO "subscription_extras" VALUES(1885871545502596480,'{"theme":"dark"}','["digest"]',NULL,'ada');
CREATE TABLE subscription_topics (
    app    TEXT    NOT NULL,
    topic  TEXT    NOT NULL,
    key    INTEGER NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (app, topic, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "subscription_topics" VALUES('default','news',1885871545502596480,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885871545519350621,0);
INSERT INTO "subscription_topics" VALUES('default','news',1885871545531070460,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885871545576213051,1);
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
INSERT INTO "subscriptions" VALUES(1885871545502596480,'default','{"token":"good"}','ada','["news"]','de','Europe/Berlin','active',NULL,1798507256987,NULL,0);
INSERT INTO "subscriptions" VALUES(1885871545519350621,'default','{"token":"gone"}','ada','["news"]',NULL,NULL,'gone',1798507257414,1798507257003,NULL,1);
INSERT INTO "subscriptions" VALUES(1885871545526611105,'default','{"token":"sold"}','di','[]',NULL,NULL,'active',NULL,1798507257579,NULL,1);
INSERT INTO "subscriptions" VALUES(1885871545531070460,'default','{"apns":{"token":"7761746368","environment":"production","bundle_id":"com.example.fanfare.watch"}}',NULL,'["news"]',NULL,NULL,'active',NULL,1798507257014,NULL,0);
INSERT INTO "subscriptions" VALUES(1885871545552891645,'default','{"apns":{"token":"766f6970","environment":"production","voip":true}}','ada','[]',NULL,NULL,'active',NULL,1798507257035,NULL,0);
INSERT INTO "subscriptions" VALUES(1885871545576213051,'default','{"token":"muting"}','cy','["news"]',NULL,NULL,'active',NULL,1798507257057,NULL,0);
INSERT INTO "subscriptions" VALUES(1885871545601172372,'default','{"token":"retried"}','bo','[]',NULL,NULL,'active',NULL,1798507257081,NULL,0);
CREATE TABLE trail (
    app   TEXT    NOT NULL,
    id    TEXT    NOT NULL,
    at    INTEGER NOT NULL,
    entry TEXT    NOT NULL, -- JSON
    PRIMARY KEY (app, id)
) STRICT, WITHOUT ROWID;
INSERT INTO "trail" VALUES('default','01a2bf62dc3901a2bf62dc3973298c782a55a21a3dde',1798507256889,'{"id":"01a2bf62dc3901a2bf62dc3973298c782a55a21a3dde","app":"default","at":1798507256889,"author":null,"action":"category.put","target":"offers"}');
INSERT INTO "trail" VALUES('default','01a2bf62dc6d01a2bf62dc6d70538555f5be5b48776e',1798507256941,'{"id":"01a2bf62dc6d01a2bf62dc6d70538555f5be5b48776e","app":"default","at":1798507256941,"author":null,"action":"category.put","target":"digest"}');
INSERT INTO "trail" VALUES('default','01a2bf62dd6d01a2bf62dd6d77bebb5b850f5f3ec897',1798507257197,'{"id":"01a2bf62dd6d01a2bf62dd6d77bebb5b850f5f3ec897","app":"default","at":1798507257197,"author":null,"action":"key.create","target":"key_01a2bf62dd697285aee7ad097340c37d"}');
INSERT INTO "trail" VALUES('default','01a2bf62ddb401a2bf62ddb476fba44a29c6953485b8',1798507257268,'{"id":"01a2bf62ddb401a2bf62ddb476fba44a29c6953485b8","app":"default","at":1798507257268,"author":{"id":"key_01a2bf62dd697285aee7ad097340c37d","name":"shop"},"action":"broadcast.send","target":"01a2bf62-dd88-73d2-9a0f-f7f335569b81"}');
INSERT INTO "trail" VALUES('default','01a2bf62de9101a2bf62de91735d9c4d9c5ce5eaa168',1798507257489,'{"id":"01a2bf62de9101a2bf62de91735d9c4d9c5ce5eaa168","app":"default","at":1798507257489,"author":null,"action":"broadcast.retry","target":"01a2bf62-dd88-73d2-9a0f-f7f335569b81"}');
INSERT INTO "trail" VALUES('default','01a2bf62ded001a2bf62ded076f68d0deb12831b93bd',1798507257552,'{"id":"01a2bf62ded001a2bf62ded076f68d0deb12831b93bd","app":"default","at":1798507257552,"author":null,"action":"broadcast.send","target":"01a2bf62-deb3-75a1-98ef-f080ac62bdc5"}');
INSERT INTO "trail" VALUES('default','01a2bf62df4001a2bf62df407314be03c1ac650aaa15',1798507257664,'{"id":"01a2bf62df4001a2bf62df407314be03c1ac650aaa15","app":"default","at":1798507257664,"author":null,"action":"broadcast.pause","target":"01a2bf62-def4-714c-b7c3-dd42f75f80f8"}');
INSERT INTO "trail" VALUES('default','01a2bf62df5301a2bf62df5372fcb2e64520d077d436',1798507257683,'{"id":"01a2bf62df5301a2bf62df5372fcb2e64520d077d436","app":"default","at":1798507257683,"author":null,"action":"destination.hold","target":"fcm"}');
INSERT INTO "trail" VALUES('default','01a2bf62df8d01a2bf62df8d7236abe604ac3a814c2f',1798507257741,'{"id":"01a2bf62df8d01a2bf62df8d7236abe604ac3a814c2f","app":"default","at":1798507257741,"author":null,"action":"broadcast.pause","target":"01a2bf62-df64-7418-a87a-ecdd2d43057d"}');
INSERT INTO "trail" VALUES('default','01a2bf62e3ae01a2bf62e3ae75c09a48f6e3ef94bdc0',1798507258798,'{"id":"01a2bf62e3ae01a2bf62e3ae75c09a48f6e3ef94bdc0","app":"default","at":1798507258798,"author":null,"action":"destination.release","target":"fcm"}');
INSERT INTO "trail" VALUES('default','01a2bf62e3ea01a2bf62e3ea711aaf31c0aed4e8f7d9',1798507258858,'{"id":"01a2bf62e3ea01a2bf62e3ea711aaf31c0aed4e8f7d9","app":"default","at":1798507258858,"author":null,"action":"broadcast.cancel","target":"01a2bf62-e3c4-752c-84de-09114bd4149f"}');
CREATE TABLE users (
    app        TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    revision   INTEGER NOT NULL,
    attributes TEXT    NOT NULL, -- JSON, or empty
    muted      TEXT,             -- JSON
    UNIQUE (app, name)
) STRICT;
INSERT INTO "users" VALUES('default','ada',8525223579085152131,'{"age":36,"plan":"pro"}',NULL);
INSERT INTO "users" VALUES('default','cy',-3732726622092091579,'','["offers"]');
CREATE TABLE variables (
    broadcast TEXT NOT NULL,
    app       TEXT NOT NULL,
    user      TEXT NOT NULL,
    variables TEXT NOT NULL, -- JSON
    UNIQUE (broadcast, user)
) STRICT;
INSERT INTO "variables" VALUES('01a2bf62-def4-714c-b7c3-dd42f75f80f8','default','bo','{"code":"X1"}');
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
