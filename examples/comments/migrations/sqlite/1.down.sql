-- Remembers the counter, which would go with the table.
UPDATE comments_format SET retired_id = (SELECT seq FROM sqlite_sequence WHERE name = 'comments');
DROP TABLE comments;
