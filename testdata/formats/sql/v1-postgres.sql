CREATE TABLE messages (
  unique_key text COLLATE "C" NOT NULL,
  id text NOT NULL,
  tag text NOT NULL,
  message_keys text NOT NULL,
  properties text NOT NULL,
  body text,
  body_base64 text,
  attempt bigint NOT NULL,
  format_version bigint NOT NULL,
  queue_offset bigint NOT NULL,
  cluster text NOT NULL,
  topic text NOT NULL,
  broker text NOT NULL,
  queue bigint NOT NULL,
  stored_at timestamptz NOT NULL,
  PRIMARY KEY (unique_key)
);
INSERT INTO messages VALUES ('orders:7F00000100002A9F0000000000000000', 'shared', '', '', '{}', 'stored by format 1', NULL, 1, 1, 0, 'orders', 'T', 'broker-a', 0, '2027-01-02 10:00:00+00');
