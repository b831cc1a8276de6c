-- Every key starts with the workspace, so the tables can be sharded by it.
-- Text is kept as bytes, since PostgreSQL's text cannot hold U+0000.
CREATE TABLE chap_format (version integer PRIMARY KEY);

CREATE TABLE chap_workspaces (
  name bytea PRIMARY KEY,
  number bigint GENERATED ALWAYS AS IDENTITY,
  revision bigint NOT NULL,
  length bigint NOT NULL,
  link bytea NOT NULL,
  tasks bigint NOT NULL,
  overrides bigint NOT NULL,
  next_due bigint
) WITH (fillfactor = 50);

CREATE TABLE chap_entries (
  workspace bigint,
  seq bigint,
  arrived bigint NOT NULL,
  refused integer,
  prev_hash bytea,
  assigned bytea,
  call bytea NOT NULL,
  PRIMARY KEY (workspace, seq)
);

-- An id or key that is too long to index is truncated and hashed; `whole_*` has the full value.
CREATE TABLE chap_objects (
  workspace bigint,
  kind smallint,
  id bytea,
  whole_id bytea,
  body bytea NOT NULL,
  PRIMARY KEY (workspace, kind, id)
) WITH (fillfactor = 80);

CREATE TABLE chap_lists (
  workspace bigint,
  family smallint,
  key bytea,
  position bigint,
  id bytea,
  whole_key bytea,
  whole_id bytea,
  PRIMARY KEY (workspace, family, key, position, id)
);
