-- Remembers the counter, which would go with the table. Taking an id is the one exact way to read it.
INSERT INTO comments (content, created_at) VALUES ('', 0);
UPDATE comments_format SET retired_id = LAST_INSERT_ID();
DROP TABLE comments;
