package consume

import "time"

// maxRetryAfter bounds how long a sink's RetryAfter can pause a consumer.
const maxRetryAfter = time.Hour

// outage tracks a sink that says it is unavailable. While it is down, one job at a time probes it.
type outage struct {
	since    time.Time
	err      error
	failures int
	probing  bool
	// nextProbe is our own backoff, which a success ends. notBefore is the sink's RetryAfter, which it does not.
	nextProbe, notBefore time.Time
}

func (o *outage) down() bool { return o.err != nil }

func (o *outage) resumeAt() time.Time {
	if o.nextProbe.After(o.notBefore) {
		return o.nextProbe
	}
	return o.notBefore
}

// fail records an unavailable sink. Jobs that were already running do not lengthen the backoff.
func (o *outage) fail(problem *UnavailableError, probe bool, now time.Time) {
	if !o.down() {
		o.since = now
	}
	if !o.down() || probe {
		o.nextProbe = now.Add(backoff(o.failures, 50*time.Millisecond, 10*time.Second))
		o.failures++
	}
	if until := now.Add(min(problem.RetryAfter, maxRetryAfter)); until.After(o.notBefore) {
		o.notBefore = until
	}
	o.err = problem
}

func (o *outage) recover() { *o = outage{notBefore: o.notBefore} }

// backoff doubles first for each earlier failure, up to most.
func backoff(failures int, first, most time.Duration) time.Duration {
	return min(first<<min(failures, 20), most)
}
