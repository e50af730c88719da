INSERT INTO messages (unique_key, id, tag, message_keys, properties, body, body_base64, attempt, format_version, queue_offset, cluster, topic, broker, queue, stored_at)
VALUES ('orders:m01a2d5d781000000390f510e63811cf5', 'shared', '', '', '{"UNIQ_KEY":"shared","KEYS":""}', 'stored by format 2', NULL, 1, 2, 0, 'orders', 'T', 'broker-a', 0, '2027-01-02 10:00:00.000+00');
