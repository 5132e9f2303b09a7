-- What the agent said of its progress, in a <status> tag.
ALTER TABLE passes ADD COLUMN status TEXT;

-- The tasks of checklists.
CREATE TABLE tasks (
    routine    TEXT NOT NULL,
    name       TEXT NOT NULL,
    timing     TEXT NOT NULL, -- JSON: its cadence and its active hours
    in_file    INTEGER NOT NULL,
    since      INTEGER NOT NULL,
    done       INTEGER,
    failures   INTEGER NOT NULL,
    not_before INTEGER,
    forced     INTEGER NOT NULL,
    PRIMARY KEY (routine, name)
) STRICT, WITHOUT ROWID;

-- A row for each alert, which its repeats add to.
CREATE TABLE inbox (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    routine   TEXT NOT NULL,
    key       TEXT NOT NULL,
    kind      TEXT NOT NULL,
    run       INTEGER,
    outcome   TEXT,
    text      TEXT NOT NULL,
    about     TEXT NOT NULL, -- JSON: for a finding, the tasks that have not been all clear since
    count     INTEGER NOT NULL,
    first_at  INTEGER NOT NULL,
    last_at   INTEGER NOT NULL,
    raised_at INTEGER NOT NULL,
    read      INTEGER NOT NULL,
    sent      INTEGER NOT NULL,
    cleared   INTEGER NOT NULL
) STRICT;
CREATE INDEX inbox_by_key ON inbox (routine, key) WHERE NOT cleared;
CREATE INDEX inbox_by_kind ON inbox (routine, kind) WHERE NOT cleared;
CREATE INDEX inbox_unread ON inbox (routine) WHERE NOT read;

-- Messages that a channel has not yet taken.
CREATE TABLE outbox (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    channel  TEXT NOT NULL,
    message  TEXT NOT NULL,    -- JSON
    due_at   INTEGER NOT NULL, -- when it was posted, or when its quiet hours end
    attempts INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER,
    holds_up INTEGER NOT NULL DEFAULT 0, -- the channel's other messages wait for retry_at too
    is_limit INTEGER NOT NULL DEFAULT 0, -- the service itself asked for the wait
    error    TEXT
) STRICT;
CREATE INDEX outbox_by_channel ON outbox (channel, id);
