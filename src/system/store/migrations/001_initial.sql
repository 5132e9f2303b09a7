-- Instants are milliseconds since 1970 in UTC. Words (states, outcomes) are spelt as in the JSON output.

CREATE TABLE revisions (
    routine     TEXT NOT NULL,
    number      INTEGER NOT NULL,
    accepted_at INTEGER NOT NULL,
    file        TEXT NOT NULL,
    format      TEXT NOT NULL,
    text        TEXT NOT NULL,
    renamed     INTEGER NOT NULL, -- `routine` overrides the name that the file gives
    path        TEXT,
    user_home   TEXT,
    PRIMARY KEY (routine, number)
) STRICT;

CREATE TABLE routines (
    name          TEXT PRIMARY KEY,
    revision      INTEGER NOT NULL,
    origin        TEXT NOT NULL,
    phase         TEXT NOT NULL,
    reason        TEXT,
    anchor        INTEGER NOT NULL,
    cursor        INTEGER,
    expires_at    INTEGER,
    runs          INTEGER NOT NULL,
    failures      INTEGER NOT NULL,
    backoff_until INTEGER,
    FOREIGN KEY (name, revision) REFERENCES revisions (routine, number)
) STRICT, WITHOUT ROWID;

-- Has a row while `pause --all` is in force.
CREATE TABLE brake (
    since INTEGER NOT NULL
) STRICT;

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    routine     TEXT NOT NULL,
    revision    INTEGER NOT NULL,
    cause       TEXT NOT NULL,
    state       TEXT NOT NULL,
    outcome     TEXT,
    skip        TEXT,
    reason      TEXT,
    count       INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    last_due_at INTEGER NOT NULL,
    started_at  INTEGER,
    ended_at    INTEGER,
    tokens      INTEGER NOT NULL DEFAULT 0, -- the sum of its ledger rows
    history     TEXT,                       -- JSON, while a run that has begun waits to go on
    stop_asked  INTEGER NOT NULL DEFAULT 0, -- for a foreground run, which the daemon does not own
    FOREIGN KEY (routine, revision) REFERENCES revisions (routine, number),
    CHECK ((state = 'ended') = (outcome IS NOT NULL AND ended_at IS NOT NULL))
) STRICT;
CREATE INDEX runs_by_routine ON runs (routine, id);
CREATE INDEX runs_by_end ON runs (routine, ended_at);
CREATE INDEX runs_open ON runs (state, routine) WHERE state <> 'ended';

-- The id of a run started by hand still works after its row has folded into an earlier one.
CREATE TABLE folded_runs (
    id  INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE
) STRICT;
CREATE INDEX folded_runs_by_run ON folded_runs (run);

CREATE TABLE passes (
    run        INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    number     INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    outcome    TEXT,
    reason     TEXT,
    checked    TEXT,
    reply      TEXT,
    PRIMARY KEY (run, number)
) STRICT;

-- A row for each model call.
CREATE TABLE ledger (
    run         INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    pass        INTEGER NOT NULL,
    call        TEXT NOT NULL,
    booked_at   INTEGER NOT NULL,
    day         TEXT NOT NULL,
    model       TEXT NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    tokens      INTEGER NOT NULL,
    estimated   INTEGER NOT NULL,
    PRIMARY KEY (run, pass, call)
) STRICT, WITHOUT ROWID;

-- The ledger rolled up by local day. Budgets read this, and it is never pruned.
CREATE TABLE spend (
    routine     TEXT NOT NULL,
    day         TEXT NOT NULL,
    model       TEXT NOT NULL,
    calls       INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    tokens      INTEGER NOT NULL,
    estimated   INTEGER NOT NULL, -- how many of the calls
    PRIMARY KEY (routine, day, model)
) STRICT, WITHOUT ROWID;
CREATE INDEX spend_by_day ON spend (day, tokens);

-- What each `changed` command printed at the routine's last run that succeeded.
CREATE TABLE baselines (
    routine TEXT NOT NULL,
    command TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (routine, command)
) STRICT, WITHOUT ROWID;
