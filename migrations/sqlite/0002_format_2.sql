-- A node of format 1 can go on using the store until it holds something that such a node would get wrong: then
-- `oldest_reader` rises to 2. So no table of format 1 changes.

CREATE TABLE users (
    app        TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    revision   INTEGER NOT NULL,
    attributes TEXT    NOT NULL, -- JSON, or empty
    UNIQUE (app, name)
) STRICT;

CREATE TABLE subscription_attributes (
    key        INTEGER PRIMARY KEY,
    attributes TEXT NOT NULL -- JSON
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
