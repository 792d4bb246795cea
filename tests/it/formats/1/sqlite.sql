BEGIN TRANSACTION;
CREATE TABLE addresses (
    recent INTEGER NOT NULL,
    hash   BLOB    NOT NULL,
    key    INTEGER NOT NULL,
    PRIMARY KEY (recent, hash)
) STRICT, WITHOUT ROWID;
INSERT INTO "addresses" VALUES(0,X'43DE98230F778BE2BCF2484BD70A4D5C',1885587913484395933);
INSERT INTO "addresses" VALUES(0,X'79C24C233FA9C501B7FB1EB44FBA3C51',1885587913594800257);
INSERT INTO "addresses" VALUES(0,X'843A777DD11A1B7CE8A7238DB9509109',1885587913560113844);
INSERT INTO "addresses" VALUES(0,X'D031E38CB07F42C61821A3BE3ABF4AB0',1885587913529483579);
INSERT INTO "addresses" VALUES(1,X'532FCC8EA025582FC34D43668CB3516A',1885587913517216696);
INSERT INTO "addresses" VALUES(1,X'669C494D5E65A2FCBD49345143434A46',1885587913571523331);
INSERT INTO "addresses" VALUES(1,X'848DF3337630651AE80C4FEAE6D6BCE9',1885587913546342025);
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
INSERT INTO "batches" VALUES('01a2af43-7979-76b4-b919-7c4ee9866ca9','default/fcm',0,1,1885587913546342025,NULL,NULL,0,1,1,'{"success":2,"cancelled":0,"pending":0,"attempts":4,"failures":{"gone":1,"invalid_address":1}}',X'04BA968F80F28DFAAA34F0CEB59FF28DFAAA34F6848FABF28DFAAA3492FA98BBF28DFAAA34',NULL,X'0402010001C8010002010001C80100030001000194030101030101000190030100024E494E56414C49445F415247554D454E543A2054686520726567697374726174696F6E20746F6B656E206973206E6F7420612076616C69642046434D20726567697374726174696F6E20746F6B656E2D554E524547495354455245443A2052657175657374656420656E7469747920776173206E6F7420666F756E642E');
INSERT INTO "batches" VALUES('01a2af43-7979-76b4-b919-7c4ee9866ca9','default/apns:sandbox',0,1,1885587913560113844,NULL,NULL,0,1,1,'{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}',X'01E88AAAC8F28DFAAA34',NULL,X'0102010001C8010000');
INSERT INTO "batches" VALUES('01a2af43-79ba-70b5-8157-9d5a114ccefe','default/fcm',0,1,1885587913571523331,1798236766673,1798236764620,0,1,1,'{"success":1,"cancelled":0,"pending":1,"attempts":2,"failures":{}}',X'02BA968F80F28DFAAA3486EC9AD3F28DFAAA34',NULL,X'0202010001C8010000A2879CF4D56898E79BF4D5680107010101F70301000109547279206C61746572');
INSERT INTO "batches" VALUES('01a2af43-79c6-77b9-a7c5-042b43f6f7a4','default/fcm',0,1,0,1798236767144,1798236764620,0,1,1,'{"success":0,"cancelled":0,"pending":1,"attempts":1,"failures":{}}',X'0100','[{"position":0,"address":{"token":"inline"}}]',X'0100D08E9CF4D56898E79BF4D5680107010101F7030000');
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
INSERT INTO "broadcasts" VALUES('01a2af43-7979-76b4-b919-7c4ee9866ca9','default',1798236764537,1798236764537,0,0,NULL,0,1885587913594800257,0,1,NULL,1798236764580,'{"fcm":{"success":2,"cancelled":0,"pending":0,"attempts":4,"failures":{"gone":1,"invalid_address":1}},"apns":{"success":1,"cancelled":0,"pending":0,"attempts":1,"failures":{}}}',NULL,NULL,'{"message":{"notification":{"title":"Hello"},"locales":{"ko":{"title":"안녕"}},"data":{"n":1},"ttl":86400,"priority":"high","collapse_key":"k","tag":"k","fcm":{"android":{"ttl":"5s"}},"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798236764537,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"topics":["news"]},"replaces":null}',NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2af43-79ba-70b5-8157-9d5a114ccefe','default',1798236764602,1798236764602,0,1,100.0,0,1885587913594800257,0,1,1798236779609,NULL,NULL,NULL,NULL,'{"message":{"notification":{"title":"Half sent"},"locales":{},"data":null,"ttl":86400,"priority":"high","collapse_key":null,"tag":"01a2af43-79ba-70b5-8157-9d5a114ccefe","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798236764602,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"topics":["late"]},"replaces":null}','{"topics":["late"],"users":null,"subscriptions":null,"channels":null,"except_topics":[]}',NULL);
INSERT INTO "broadcasts" VALUES('01a2af43-79c6-77b9-a7c5-042b43f6f7a4','default',1798236764614,1798236764614,0,1,NULL,0,1885587913594800257,0,1,1798236779618,NULL,NULL,NULL,NULL,'{"message":{"notification":null,"locales":{},"data":{"n":2},"ttl":86400,"priority":"normal","collapse_key":null,"tag":"01a2af43-79c6-77b9-a7c5-042b43f6f7a4","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1798236764614,"expires_at":null,"local_time":null,"default_timezone":null},"delivery":"at_least_once","summary":{"recipient_count":1},"replaces":null}',NULL,NULL);
INSERT INTO "broadcasts" VALUES('01a2af43-7ca1-7724-b861-58db1efd20a5','default',1798236765345,1811808000000,1,0,NULL,0,NULL,0,1,NULL,1798236765355,'{}',NULL,NULL,'{"message":{"notification":null,"locales":{},"data":{"n":3},"ttl":86400,"priority":"normal","collapse_key":null,"tag":"01a2af43-7ca1-7724-b861-58db1efd20a5","fcm":null,"apns":null,"webpush_payload":null},"schedule":{"starts_at":1811808000000,"expires_at":null,"local_time":"09:00:00","default_timezone":null},"delivery":"at_most_once","summary":{"user_count":1},"replaces":null}',NULL,NULL);
CREATE TABLE destinations (
    lane         TEXT PRIMARY KEY,
    rate         REAL,
    held         INTEGER NOT NULL DEFAULT 0,
    released_at  INTEGER NOT NULL DEFAULT 0,
    paused_until INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO "destinations" VALUES('default/apns:sandbox',7.0,1,0,0);
CREATE TABLE format (version INTEGER PRIMARY KEY, oldest_reader INTEGER);
INSERT INTO "format" VALUES(1,1);
CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
INSERT INTO "secrets" VALUES('vapid_key/default','eFCe1Myt-1xshdUPKbk9BVKZVoyX1zISUDDVcErMVx4');
CREATE TABLE subscription_topics (
    app    TEXT    NOT NULL,
    topic  TEXT    NOT NULL,
    key    INTEGER NOT NULL,
    active INTEGER NOT NULL,
    PRIMARY KEY (app, topic, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "subscription_topics" VALUES('default','late',1885587913484395933,1);
INSERT INTO "subscription_topics" VALUES('default','late',1885587913571523331,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885587913484395933,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885587913517216696,1);
INSERT INTO "subscription_topics" VALUES('default','news',1885587913529483579,0);
INSERT INTO "subscription_topics" VALUES('default','news',1885587913546342025,0);
INSERT INTO "subscription_topics" VALUES('default','news',1885587913560113844,1);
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
INSERT INTO "subscriptions" VALUES(1885587913484395933,'default','{"token":"good"}','42','["news","late"]','ko-KR','Asia/Seoul','active',NULL,1798236764416,NULL,0);
INSERT INTO "subscriptions" VALUES(1885587913517216696,'default','{"fid":"installation"}',NULL,'["news"]',NULL,NULL,'active',NULL,1798236764447,NULL,0);
INSERT INTO "subscriptions" VALUES(1885587913529483579,'default','{"token":"gone"}',NULL,'["news"]',NULL,NULL,'gone',1798236764576,1798236764459,NULL,1);
INSERT INTO "subscriptions" VALUES(1885587913546342025,'default','{"token":"malformed"}',NULL,'["news"]',NULL,NULL,'invalid',1798236764576,1798236764475,NULL,1);
INSERT INTO "subscriptions" VALUES(1885587913560113844,'default','{"apns":{"token":"70686f6e65","environment":"sandbox"}}',NULL,'["news"]',NULL,NULL,'active',NULL,1798236764488,NULL,0);
INSERT INTO "subscriptions" VALUES(1885587913571523331,'default','{"token":"retried"}',NULL,'["late"]',NULL,NULL,'active',NULL,1798236764499,NULL,0);
INSERT INTO "subscriptions" VALUES(1885587913594800257,'default','{"browser":{"endpoint":"https://updates.push.services.mozilla.com/wpush/v2/never-called","keys":{"p256dh":"BCWSmKWLbb9hv6IYYjrmGqST9GKMQtBdclyl2Hod72h2XslXL4b5fjqsC83sfGbusbx8TbrW01Kg21MDcKRJJRU","auth":"c2FuZGJveCdzIHNlY3JldA"}}}','43','[]',NULL,NULL,'active',NULL,1798236764521,'BPHDLWrkOuSGXHRU',0);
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
COMMIT;
