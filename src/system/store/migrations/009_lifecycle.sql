-- The brake is one fact, with the routines that `resume NAME` has freed from it. No routine's phase copies it.
CREATE TABLE freed (
    routine TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

INSERT INTO freed SELECT name FROM routines WHERE phase = 'active' AND EXISTS (SELECT 1 FROM brake);
UPDATE routines SET phase = 'active', reason = NULL WHERE phase = 'braked' AND EXISTS (SELECT 1 FROM brake);
UPDATE routines SET phase = 'paused' WHERE phase = 'braked';

-- With `state`, `parked_on`, `outcome` and `skip`, the first two are a run's state.
ALTER TABLE runs RENAME COLUMN awaits TO wait;                        -- what it waits for, if queued or waiting
ALTER TABLE runs ADD COLUMN keeps_place INTEGER NOT NULL DEFAULT 0;  -- it has lent its slot between two passes
ALTER TABLE runs ADD COLUMN queued_at INTEGER;                       -- when it last joined the queue, if not `due_at`
ALTER TABLE runs ADD COLUMN is_wait_told INTEGER NOT NULL DEFAULT 0;

-- A run by hand that a pause had caught stayed with it.
UPDATE runs INDEXED BY runs_open SET by_hand = 0
WHERE state <> 'ended' AND state = 'waiting' AND wait IS NULL AND parked_on IS NULL AND parallel IS NULL
    AND routine IN (SELECT name FROM routines WHERE phase = 'paused');

-- `loopctl run` went on from a reply, or from its provider's wait, while its row still said `waiting`.
UPDATE runs INDEXED BY runs_open SET parked_on = NULL WHERE state <> 'ended' AND (state <> 'waiting' OR wait IS NOT NULL);
UPDATE runs INDEXED BY runs_open SET wait = CASE
    WHEN state = 'running' THEN NULL
    WHEN state = 'queued' THEN 'slot'
    WHEN wait IS NOT NULL THEN wait
    WHEN parked_on IS NOT NULL THEN 'provider'
    WHEN parallel IS NOT NULL THEN 'children'
    WHEN EXISTS (SELECT 1 FROM brake) AND routine NOT IN (SELECT routine FROM freed) THEN 'brake'
    ELSE 'pause'
END WHERE state <> 'ended';

CREATE INDEX runs_owned ON runs (id) WHERE state = 'running' OR (cause = 'foreground' AND state <> 'ended');

-- The rest of a payload's `data`, so that a large one is never whole in the database's own memory.
CREATE TABLE payload_parts (
    event    INTEGER NOT NULL REFERENCES payloads ON DELETE CASCADE,
    position INTEGER NOT NULL,
    data     TEXT NOT NULL,
    PRIMARY KEY (event, position)
) STRICT;

ALTER TABLE runs ADD COLUMN proof TEXT;          -- JSON
ALTER TABLE passes ADD COLUMN checkpoint TEXT;   -- a commit
ALTER TABLE passes ADD COLUMN session TEXT;

ALTER TABLE runs ADD COLUMN held TEXT;                               -- JSON, while its owner holds this one run
ALTER TABLE runs ADD COLUMN is_complete INTEGER NOT NULL DEFAULT 0;  -- its `history` is kept only for `tell`
CREATE INDEX runs_by_outcome ON runs (outcome, ended_at) WHERE outcome IS NOT NULL;

-- What its owner has told a run, or done to it. The run's `history` has the last id that it has taken in.
CREATE TABLE orders (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    run  INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    what TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX orders_by_run ON orders (run, id);

-- What a message's buttons carry. `item` is the inbox's, for a question or a request for approval.
CREATE TABLE codes (
    code       TEXT PRIMARY KEY,
    channel    TEXT NOT NULL,
    run        INTEGER,
    item       INTEGER,
    made_at    INTEGER NOT NULL,
    has_braked INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- The service's own id of each message with a code, which a typed reply names.
CREATE TABLE chat_posts (
    channel TEXT NOT NULL,
    post    TEXT NOT NULL,
    code    TEXT NOT NULL REFERENCES codes ON DELETE CASCADE,
    PRIMARY KEY (channel, post)
) STRICT, WITHOUT ROWID;
CREATE INDEX chat_posts_by_code ON chat_posts (code);

-- What has come from a chat and been acted on, so that it is not acted on again.
CREATE TABLE chat_heard (
    channel TEXT NOT NULL,
    id      TEXT NOT NULL,
    at      INTEGER NOT NULL,
    UNIQUE (channel, id)
) STRICT;

-- One row: up to when the daily digest has told.
CREATE TABLE digest (
    told_to INTEGER NOT NULL
) STRICT;
