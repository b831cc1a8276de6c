CREATE TABLE workspaces (
    number    INTEGER PRIMARY KEY,
    name      TEXT NOT NULL UNIQUE,
    revision  INTEGER NOT NULL,
    length    INTEGER NOT NULL,
    link      BLOB NOT NULL,
    tasks     INTEGER NOT NULL,
    overrides INTEGER NOT NULL,
    next_due  INTEGER
);

-- `place` is the row id, (workspace number << 40) | seq, so a log's rows are contiguous.
CREATE TABLE entries (
    place     INTEGER PRIMARY KEY,
    arrived   INTEGER NOT NULL,
    refused   INTEGER,
    prev_hash BLOB,
    assigned  TEXT,
    call      TEXT NOT NULL
);

-- `body` is canonical JSON, compressed by common/codec.rs.
CREATE TABLE objects (
    workspace INTEGER NOT NULL,
    kind      INTEGER NOT NULL,
    id        TEXT NOT NULL,
    body      BLOB NOT NULL,
    UNIQUE (workspace, kind, id)
);

CREATE TABLE lists (
    workspace INTEGER NOT NULL,
    family    INTEGER NOT NULL,
    key       TEXT NOT NULL,
    position  INTEGER NOT NULL,
    id        TEXT NOT NULL,
    PRIMARY KEY (workspace, family, key, position, id)
) WITHOUT ROWID;

-- The latest commits, one per slot, until they are flushed to the tables above. Slot 0 holds the
-- current generation; a slot of an older one is free. A clean close leaves only slot 0.
CREATE TABLE journal (
    slot       INTEGER PRIMARY KEY,
    generation INTEGER NOT NULL,
    body       BLOB NOT NULL
);

INSERT INTO journal VALUES (0, 1, x'');
