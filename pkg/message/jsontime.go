package message

import (
	"sync/atomic"
	"time"
)

const millisPerDay = 24 * 60 * 60 * 1000

// date is one day in UTC: its first millisecond, and its text up to the clock.
type date struct {
	start int64
	text  string
}

// lastDate spares working out the calendar for each message, as nearly all share the day of the one before.
var lastDate atomic.Pointer[date]

// appendTime writes epoch milliseconds as a JSON string in RFC 3339, in UTC and with three decimals.
func appendTime(dst []byte, millis int64) []byte {
	day := lastDate.Load()
	if day == nil || uint64(millis-day.start) >= millisPerDay {
		midnight := time.UnixMilli(millis).UTC().Truncate(24 * time.Hour)
		day = &date{start: midnight.UnixMilli(), text: midnight.Format(`"2006-01-02T`)}
		lastDate.Store(day)
	}
	ms := uint32(millis - day.start)
	hour, minute, second := ms/3_600_000, ms/60_000%60, ms/1000%60
	digit := func(n uint32) byte { return byte('0' + n%10) }
	dst = append(dst, day.text...)
	return append(dst, digit(hour/10), digit(hour), ':', digit(minute/10), digit(minute), ':', digit(second/10), digit(second),
		'.', digit(ms/100), digit(ms/10), digit(ms), 'Z', '"')
}
