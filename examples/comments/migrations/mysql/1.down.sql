-- Remembers the counter, which would go with the table. Taking an id is the one exact way to read it.
-- The version changes in the same transaction, so that the row that takes it is never served.
SET autocommit = 0;
INSERT INTO comments (content, created_at) VALUES ('', 0);
UPDATE comments_format SET retired_id = LAST_INSERT_ID(), version = 0;
SET autocommit = 1;

DROP TABLE comments;
