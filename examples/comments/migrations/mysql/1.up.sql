CREATE TABLE IF NOT EXISTS comments (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    content TEXT NOT NULL,
    created_at BIGINT NOT NULL COMMENT 'milliseconds since 1970, UTC'
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin COMMENT 'made by comments migrate';

-- Moves the counter past the ids that were given out before a rollback.
INSERT IGNORE INTO comments SELECT retired_id, '', 0 FROM comments_format WHERE retired_id > 0;
DELETE FROM comments WHERE id = (SELECT retired_id FROM comments_format);
