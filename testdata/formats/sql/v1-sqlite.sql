CREATE TABLE messages (
  unique_key TEXT NOT NULL,
  id TEXT NOT NULL,
  tag TEXT NOT NULL,
  message_keys TEXT NOT NULL,
  properties TEXT NOT NULL,
  body TEXT,
  body_base64 TEXT,
  attempt INTEGER NOT NULL,
  format_version INTEGER NOT NULL,
  queue_offset INTEGER NOT NULL,
  cluster TEXT NOT NULL,
  topic TEXT NOT NULL,
  broker TEXT NOT NULL,
  queue INTEGER NOT NULL,
  stored_at TEXT NOT NULL,
  PRIMARY KEY (unique_key)
);
INSERT INTO messages VALUES ('orders:7F00000100002A9F0000000000000000', 'shared', '', '', '{}', 'stored by format 1', NULL, 1, 1, 0, 'orders', 'T', 'broker-a', 0, '2027-01-02T10:00:00.000Z');
