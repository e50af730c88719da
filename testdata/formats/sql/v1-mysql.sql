CREATE TABLE messages (
  unique_key VARBINARY(255) NOT NULL,
  id LONGTEXT NOT NULL,
  tag LONGTEXT NOT NULL,
  message_keys LONGTEXT NOT NULL,
  properties LONGTEXT NOT NULL,
  body LONGTEXT,
  body_base64 LONGTEXT,
  attempt BIGINT NOT NULL,
  format_version BIGINT NOT NULL,
  queue_offset BIGINT NOT NULL,
  cluster VARCHAR(255) NOT NULL,
  topic VARCHAR(255) NOT NULL,
  broker VARCHAR(255) NOT NULL,
  queue BIGINT NOT NULL,
  stored_at DATETIME(3) NOT NULL,
  PRIMARY KEY (unique_key)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
INSERT INTO messages VALUES ('orders:7F00000100002A9F0000000000000000', 'shared', '', '', '{}', 'stored by format 1', NULL, 1, 1, 0, 'orders', 'T', 'broker-a', 0, '2027-01-02 10:00:00.000');
