// Package chaos runs mqdual on real clusters under seeded faults. Its checker shares no code with
// the consumer: it knows only what the brokers confirmed, what the sinks took and what is committed.
package chaos
