-- A format 1 build checks the version only when it opens the store. Each of its commits upserts a
-- head, in a session that lacks the setting `chap.format`. Creating a trigger blocks no reader.
UPDATE chap_format SET version = 2;

CREATE OR REPLACE FUNCTION chap_refuse_older_format() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'the store has the newer format version %; upgrade chap', TG_ARGV[0];
END
$$;

CREATE TRIGGER chap_refuse_older_format BEFORE INSERT ON chap_workspaces FOR EACH STATEMENT
WHEN (coalesce(nullif(current_setting('chap.format', true), ''), '1')::integer < 2)
EXECUTE FUNCTION chap_refuse_older_format(2);
