ALTER TABLE runs ADD COLUMN pool TEXT;
ALTER TABLE runs ADD COLUMN posting TEXT;                       -- JSON: the worker that holds its folder
ALTER TABLE runs ADD COLUMN errand TEXT;                        -- JSON: the last step there that must not be made twice
ALTER TABLE runs ADD COLUMN is_away INTEGER NOT NULL DEFAULT 0; -- that step may still be at work

-- The events that wait, summed, so that a webhook need not count them. One that waits is never deleted.
CREATE TABLE backlogs (
    routine TEXT NOT NULL,
    source  TEXT NOT NULL,
    count   INTEGER NOT NULL,
    bytes   INTEGER NOT NULL,
    PRIMARY KEY (routine, source)
) STRICT, WITHOUT ROWID;

INSERT INTO backlogs
SELECT routine, source, sum(state = 'waiting'), sum(size * (state = 'waiting')) FROM events GROUP BY routine, source;

CREATE TRIGGER backlog_on_arrival AFTER INSERT ON events BEGIN
    INSERT INTO backlogs VALUES (new.routine, new.source, new.state = 'waiting', new.size * (new.state = 'waiting'))
    ON CONFLICT DO UPDATE SET count = count + excluded.count, bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER backlog_on_move AFTER UPDATE OF state ON events BEGIN
    UPDATE backlogs
    SET count = count + (new.state = 'waiting') - (old.state = 'waiting'),
        bytes = bytes + new.size * ((new.state = 'waiting') - (old.state = 'waiting'))
    WHERE routine = new.routine AND source = new.source;
END;
