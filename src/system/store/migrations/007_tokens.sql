-- What opens the TCP port. The token itself is never stored.
CREATE TABLE tokens (
    digest     TEXT PRIMARY KEY, -- SHA-256
    kind       TEXT NOT NULL,
    expires_at INTEGER
) STRICT, WITHOUT ROWID;
