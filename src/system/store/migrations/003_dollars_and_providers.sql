-- Money is millionths of a dollar. A call with no price has NULL.
ALTER TABLE ledger ADD COLUMN usd INTEGER;
ALTER TABLE spend ADD COLUMN usd INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN priced INTEGER NOT NULL DEFAULT 0; -- how many of the calls
DROP INDEX spend_by_day;
CREATE INDEX spend_by_day ON spend (day, tokens, usd);

ALTER TABLE runs ADD COLUMN usd INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN metering TEXT; -- JSON
ALTER TABLE runs ADD COLUMN parked_on TEXT; -- the account whose hold it waits for

-- The worst case of each call in flight. A row becomes one of the ledger, with the true usage or as it is.
CREATE TABLE reservations (
    run     INTEGER NOT NULL REFERENCES runs,
    pass    INTEGER NOT NULL,
    call    TEXT NOT NULL,
    routine TEXT NOT NULL,
    day     TEXT NOT NULL,
    model   TEXT NOT NULL,
    input   INTEGER NOT NULL,
    output  INTEGER NOT NULL,
    tokens  INTEGER NOT NULL,
    usd     INTEGER,
    PRIMARY KEY (run, pass, call)
) STRICT, WITHOUT ROWID;

-- For each limit, the last window in which its owner was told that it is nearly spent.
CREATE TABLE warned (
    routine TEXT NOT NULL, -- empty for a limit over all routines
    key     TEXT NOT NULL,
    since   TEXT NOT NULL,
    amount  INTEGER NOT NULL,
    PRIMARY KEY (routine, key)
) STRICT, WITHOUT ROWID;

-- Agents whose runs wait for their provider.
CREATE TABLE holds (
    account TEXT PRIMARY KEY,
    until   INTEGER NOT NULL,
    reason  TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- What `context = "continue"` takes up. Another agent or another folder starts anew.
CREATE TABLE conversations (
    routine TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    dir     TEXT NOT NULL,
    session TEXT NOT NULL
) STRICT, WITHOUT ROWID;
