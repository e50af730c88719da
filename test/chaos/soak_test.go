//go:build linux

package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkSoak watches one copy of each consumer under 1,000 messages a second, while other
// members come and go and connections break.
func BenchmarkSoak(b *testing.B) {
	v4, v5 := testbed.Pair(b)
	w := newWorld(b, v4, v5)
	watched := map[string]string{}
	for _, consumer := range consumers {
		w.addCopy(consumer, "--listen", "127.0.0.1:0")
		p, address := w.copies[consumer][0], regexp.MustCompile(`http://(127\.0\.0\.1:\d+)/metrics`)
		p.Until(b, "its address", func() bool { return address.MatchString(p.Stderr.String()) })
		watched[consumer], w.copies[consumer] = address.FindStringSubmatch(p.Stderr.String())[1], nil
		w.addCopy(consumer)
	}
	w.start(10)

	series := []string{"process_resident_memory_bytes", "go_goroutines", "process_open_fds"}
	samples, random := map[string][]float64{}, rand.New(rand.NewPCG(1, 0))
	for minute := range setting("SOAK_MINUTES", 30) {
		for second := range 60 {
			tick := func() { w.allow(int(w.allowed.Load())+1000, time.Second) }
			switch {
			case second == 5:
				comeAndGo(w, random, tick)
			case second == 10 && minute%2 == 1:
				w.relay.cut()
				tick()
			default:
				tick()
			}
		}
		for consumer, address := range watched {
			page := scrape(b, address)
			for _, name := range series {
				value, err := strconv.ParseFloat(regexp.MustCompile(`\n` + name + ` (\S+)`).FindStringSubmatch(page)[1], 64)
				if err != nil {
					b.Fatal(err)
				}
				samples[consumer+" "+name] = append(samples[consumer+" "+name], value)
			}
		}
	}
	w.settle()
	w.judge()

	for _, consumer := range consumers {
		for _, name := range series {
			all := samples[consumer+" "+name]
			early, late := slices.Max(all[:(len(all)+2)/3]), slices.Max(all[len(all)*2/3:])
			fmt.Printf("%-8s %-30s highest in the first third %.0f, in the last %.0f\n", consumer, name, early, late)
			if late > 1.25*early+10 {
				b.Errorf("%s: %s grew: %v", consumer, name, all)
			}
		}
	}
}

func scrape(b *testing.B, address string) string {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		b.Fatal(err)
	}
	return string(page)
}
