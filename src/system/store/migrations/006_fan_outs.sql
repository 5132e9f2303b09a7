ALTER TABLE runs ADD COLUMN parent INTEGER;
ALTER TABLE runs ADD COLUMN item TEXT;
ALTER TABLE runs ADD COLUMN parallel INTEGER; -- set once a parent has its items
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;

-- A child's run is made only when its turn comes.
CREATE TABLE items (
    parent    INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position  INTEGER NOT NULL,
    item      TEXT NOT NULL,
    remembers INTEGER NOT NULL, -- its success goes to done_items
    run       INTEGER,
    PRIMARY KEY (parent, position)
) STRICT;

-- Tasks that a child has done, for as long as their list has them open.
CREATE TABLE done_items (
    routine TEXT NOT NULL,
    item    TEXT NOT NULL,
    PRIMARY KEY (routine, item)
) STRICT;
