ALTER TABLE runs ADD COLUMN loops INTEGER NOT NULL DEFAULT 0;   -- its history is saved at each step, for a restart
ALTER TABLE runs ADD COLUMN awaits TEXT;                        -- what it needs of a person
ALTER TABLE runs ADD COLUMN by_hand INTEGER NOT NULL DEFAULT 0; -- a person has told it to go on
ALTER TABLE runs ADD COLUMN progress TEXT;                      -- JSON
ALTER TABLE runs ADD COLUMN allowance TEXT;                     -- JSON: limits that `continue` has put in place of its routine's

ALTER TABLE passes ADD COLUMN diffstat TEXT; -- JSON

ALTER TABLE conversations ADD COLUMN silent INTEGER NOT NULL DEFAULT 0; -- passes in a row with no <status>

-- Questions, answers, reviews and approvals.
CREATE TABLE story (
    id    INTEGER PRIMARY KEY,
    run   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    entry TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX story_by_run ON story (run, id);

-- A row outlasts its run for as long as its folder or its branch does.
CREATE TABLE worktrees (
    run   INTEGER PRIMARY KEY,
    stage TEXT NOT NULL,
    about TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX worktrees_by_stage ON worktrees (stage);
