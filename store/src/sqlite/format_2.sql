-- A format 1 build checks the version only when it opens the store. Each of its commits either
-- writes a slot of 4000 bytes or updates slot 0 in place, and a format 2 build does neither.
CREATE TRIGGER IF NOT EXISTS refuse_format_1_slot BEFORE INSERT ON journal
WHEN length(new.body) = 4000
BEGIN
    SELECT RAISE(ABORT, 'the store has the newer format version 2; upgrade chap');
END;

CREATE TRIGGER IF NOT EXISTS refuse_format_1_flush BEFORE UPDATE OF generation ON journal
WHEN old.slot = 0
BEGIN
    SELECT RAISE(ABORT, 'the store has the newer format version 2; upgrade chap');
END;

PRAGMA user_version = 2;
