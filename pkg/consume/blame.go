package consume

import "time"

// outagesToBlame is how often a message must meet an unavailable sink alone to count as the cause.
const outagesToBlame = 3

// evidence tells a message that breaks the sink from a sink that is down for all.
type evidence struct {
	// acceptedStart and acceptedEnd are the latest start and end of a call that was accepted.
	acceptedStart, acceptedEnd time.Time
	// newcomerStart is the latest start of a call in which a message met its first outage.
	newcomerStart time.Time
}

func (v *evidence) accepted(j *job, now time.Time) {
	v.acceptedEnd = now
	if j.started.After(v.acceptedStart) {
		v.acceptedStart = j.started
	}
}

// blames records that the sink was unavailable for a message, and reports whether the message
// has shown itself to be the cause.
func (v *evidence) blames(s *failedCalls, j *job, now time.Time) bool {
	if s.firstEnd.IsZero() {
		s.firstStart = j.started
		s.firstEnd = now
		if j.started.After(v.newcomerStart) {
			v.newcomerStart = j.started
		}
	} else {
		s.alone = true
	}
	if len(j.entries) == 1 {
		s.outagesAlone++
	}
	// The sink is up if it has accepted a call that began after this message first failed. A call that only
	// overlapped that failure may have been the last before an outage. It counts while no later message has failed.
	acceptedAfter := v.acceptedStart.After(s.firstEnd)
	acceptedBeside := v.acceptedEnd.After(s.firstStart) && !v.newcomerStart.After(s.firstEnd)
	return s.outagesAlone >= outagesToBlame && (acceptedAfter || acceptedBeside)
}
