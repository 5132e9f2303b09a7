ALTER TABLE runs ADD COLUMN pull TEXT; -- the pull request that it works on, as owner/repo#123

-- A row for each entry of a routine's `on`.
CREATE TABLE sources (
    routine   TEXT NOT NULL,
    source    TEXT NOT NULL,
    since     INTEGER NOT NULL,
    starts    TEXT NOT NULL DEFAULT '[]', -- JSON: when its runs of the last hour began
    warned_at INTEGER,                    -- when its owner was last told of a flood
    trouble   TEXT,
    is_over   INTEGER NOT NULL DEFAULT 0, -- a pull request of it has been closed
    memory    TEXT,                       -- JSON: the last outcome that it follows, or GitHub's replies with their ETags
    PRIMARY KEY (routine, source)
) STRICT;
CREATE INDEX sources_by_name ON sources (source);

-- Watched files, as they were last taken in.
CREATE TABLE files (
    routine TEXT NOT NULL,
    source  TEXT NOT NULL,
    path    TEXT NOT NULL,
    known   TEXT NOT NULL, -- JSON
    PRIMARY KEY (routine, source, path),
    FOREIGN KEY (routine, source) REFERENCES sources ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- Watched pull requests that are open.
CREATE TABLE pulls (
    routine TEXT NOT NULL,
    pull    TEXT NOT NULL,
    source  TEXT NOT NULL,
    about   TEXT NOT NULL, -- JSON
    PRIMARY KEY (routine, pull),
    FOREIGN KEY (routine, source) REFERENCES sources ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    routine       TEXT NOT NULL,
    source        TEXT NOT NULL,
    key           TEXT,
    pull          TEXT,
    at            INTEGER NOT NULL,
    summary       TEXT NOT NULL,
    detail        TEXT NOT NULL, -- JSON
    size          INTEGER NOT NULL,
    state         TEXT NOT NULL,
    reason        TEXT,
    run           INTEGER,
    failures      INTEGER NOT NULL DEFAULT 0,
    interruptions INTEGER NOT NULL DEFAULT 0,
    not_before    INTEGER NOT NULL,
    decision      TEXT -- JSON
) STRICT;
CREATE UNIQUE INDEX events_by_key ON events (routine, key) WHERE key IS NOT NULL;
CREATE INDEX events_by_routine ON events (routine, id);
CREATE INDEX events_waiting ON events (routine, source, pull, not_before, size) WHERE state = 'waiting';
CREATE INDEX events_by_run ON events (run) WHERE run IS NOT NULL;
CREATE INDEX events_by_pull ON events (routine, pull) WHERE pull IS NOT NULL;

-- Kept until the event is handled, and after that in its run's folder.
CREATE TABLE payloads (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    text  TEXT NOT NULL,
    data  TEXT NOT NULL -- JSON
) STRICT;
