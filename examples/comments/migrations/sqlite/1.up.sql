CREATE TABLE comments (
    -- Without AUTOINCREMENT, SQLite would give the id of the newest comment out again once it is deleted.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    content TEXT NOT NULL,
    created_at INTEGER NOT NULL -- Milliseconds since 1970, UTC.
) STRICT;

-- Moves the counter past the ids that were given out before a rollback.
INSERT INTO sqlite_sequence SELECT 'comments', retired_id FROM comments_format;
