-- What the provider has reported of each subscription.
CREATE TABLE logins (
    key         TEXT PRIMARY KEY,  -- a digest
    agent       TEXT NOT NULL,     -- the profile that used it last
    is_certain  INTEGER NOT NULL DEFAULT 0,  -- loopd has seen the login itself
    used_at     INTEGER NOT NULL,
    state       TEXT,              -- JSON
    scout       INTEGER,           -- the run that has gone first to learn its figures
    scout_until INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE login_users (
    login   TEXT NOT NULL REFERENCES logins ON DELETE CASCADE,
    routine TEXT NOT NULL,
    PRIMARY KEY (login, routine)
) STRICT, WITHOUT ROWID;

ALTER TABLE runs ADD COLUMN lineup TEXT;  -- JSON: the agents that it waits for, of which `parked_on` is the first
ALTER TABLE passes ADD COLUMN agent TEXT;
ALTER TABLE passes ADD COLUMN model TEXT;

-- The part of `usd` that a subscription covered.
ALTER TABLE ledger ADD COLUMN plan_usd INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN plan_usd INTEGER NOT NULL DEFAULT 0;

-- A run's way to a pull request. It outlasts its run while that is open.
CREATE TABLE proposals (
    run     INTEGER PRIMARY KEY,
    routine TEXT NOT NULL,
    is_due  INTEGER NOT NULL,
    is_open INTEGER NOT NULL,
    about   TEXT NOT NULL          -- JSON
) STRICT;
CREATE INDEX proposals_live ON proposals (routine) WHERE is_due OR is_open;

-- Each issue that has had a routine's label. It outlasts the routine, so that no labelling counts twice.
CREATE TABLE issues (
    routine TEXT NOT NULL,
    issue   TEXT NOT NULL,
    is_live INTEGER NOT NULL,      -- it has its label, or its comment has yet to say how it ended
    about   TEXT NOT NULL,         -- JSON
    PRIMARY KEY (routine, issue)
) STRICT, WITHOUT ROWID;

ALTER TABLE runs ADD COLUMN issue TEXT;
