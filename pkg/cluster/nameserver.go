package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// otherServersWait is how long the other name servers get once one has answered, if that answer
// has every broker that is expected.
const otherServersWait = 300 * time.Millisecond

// listReuse is how long a name server's list of brokers, and the state folder's, serve further calls.
const listReuse = time.Second

// nameServers is what a reader has learned of its name servers so far.
type nameServers struct {
	mu sync.Mutex
	// silentFor is the longest that each has been waited for in vain since it last answered.
	silentFor map[string]time.Duration
	// listed are the broker addresses that each last knew. They are kept while it is silent or empty, so
	// that a list of two clusters' name servers still fails while one of the clusters restarts.
	listed map[string][]string
	// lists are their latest lists of brokers.
	lists map[string]brokerList
	// silenceAllowed is set by AllowSilentNameServers.
	silenceAllowed atomic.Bool
	// latest is the view that they gave last.
	latest atomic.Pointer[View]
}

// brokerList is a name server's brokers at one time.
type brokerList struct {
	brokers []Broker
	asked   time.Time
}

func newNameServers() *nameServers {
	return &nameServers{silentFor: map[string]time.Duration{}, listed: map[string][]string{}, lists: map[string]brokerList{}}
}

func nameServerLabel(addresses []string) string { return "name server " + strings.Join(addresses, ";") }

func brokerTableRequest() request { return request{code: wire.ClusterInfo, action: "list the brokers"} }

// question is what the name servers are asked besides their brokers.
type question struct {
	request
	// agrees, if set, reports whether an answer names exactly those brokers.
	agrees func(body []byte, brokers []Broker) bool
}

// nameServerReply is all that one name server said.
type nameServerReply struct {
	Answer
	// body answers the further question. It is nil where that was about an unknown topic.
	body []byte
	// proxy is set where the server answered that question but lists no brokers, as a 5.x proxy does.
	proxy bool
	err   error
}

// askNameServers asks every name server side by side for its brokers, and a further question
// unless that is nil. It returns the view, and the bodies of the answers to that question.
func (r *Reader) askNameServers(ctx context.Context, q *question) (View, [][]byte, error) {
	addresses := r.config.NameServers
	arrivals := make(chan nameServerReply, len(addresses))
	for _, address := range addresses {
		// The call outlasts this one, so that a late answer still shows that the server is back.
		go func() { arrivals <- r.askNameServer(context.WithoutCancel(ctx), address, q) }()
	}
	seen := r.seen.load()
	answered, failures := r.awaitReplies(ctx, arrivals, seen)
	if ctx.Err() != nil {
		asked := cmp.Or(q, &question{request: brokerTableRequest()})
		return View{}, nil, r.failure(nameServerLabel(addresses), asked.request, nil, context.Cause(ctx))
	}
	if len(answered) == 0 {
		return View{Silent: addresses}, nil, failures[addresses[0]]
	}

	view, bodies, err := r.combine(answered, seen)
	// Another cluster's brokers would be missed once the address leads to the right one again.
	if !errors.Is(err, ErrOtherCluster) {
		r.seen.save(view, seen)
	}
	if Usable(err) {
		view.Unheard = r.doubtSilent(view, failures, seen)
		for _, silent := range view.Unheard {
			err = JoinFailures(err, silent)
		}
	}
	r.nameServers.latest.Store(&view)
	return view, bodies, err
}

// awaitReplies returns the answers in the order of the configuration, and the errors by address.
// Once one name server has answered, the others get the time of waitForOthers.
func (r *Reader) awaitReplies(
	ctx context.Context, arrivals <-chan nameServerReply, seen seenBrokers,
) ([]nameServerReply, map[string]error) {
	addresses := r.config.NameServers
	var answered []nameServerReply
	var firstAnswer time.Time
	failures := map[string]error{}
	for pending := slices.Clone(addresses); len(pending) > 0; {
		var enough <-chan time.Time
		var wait time.Duration
		if len(answered) > 0 {
			_, _, soFar := r.combine(answered, seen)
			wait = r.waitForOthers(soFar, seen)
			enough = time.After(time.Until(firstAnswer.Add(r.nameServers.worthWaiting(pending, wait))))
		}
		select {
		case <-ctx.Done():
			return nil, nil
		case <-enough:
			r.nameServers.waitedInVain(pending, wait)
			return answered, failures
		case reply := <-arrivals:
			pending = slices.DeleteFunc(pending, func(address string) bool { return address == reply.NameServer })
			if reply.err != nil {
				failures[reply.NameServer] = reply.err
				continue
			}
			firstAnswer = cmp.Or(firstAnswer, time.Now())
			answered = append(answered, reply)
			slices.SortFunc(answered, func(a, b nameServerReply) int {
				return slices.Index(addresses, a.NameServer) - slices.Index(addresses, b.NameServer)
			})
		}
	}
	return answered, failures
}

// waitForOthers is how long further name servers get after the first answer. soFar is the error of
// the view that the answers so far give.
func (r *Reader) waitForOthers(soFar error, seen seenBrokers) time.Duration {
	switch {
	case soFar != nil:
		return r.config.Timeout // They may know the broker that is missing.
	case len(r.config.ExpectBrokers) == 0 && !seen.knowsAll(r.config.NameServers):
		return r.config.Timeout / 2 // Nothing else says which brokers to expect of them.
	}
	return min(otherServersWait, r.config.Timeout)
}

// combine gives the view and the bodies of some replies. Proxies show no brokers to compare.
func (r *Reader) combine(replies []nameServerReply, seen seenBrokers) (view View, bodies [][]byte, err error) {
	var answers []Answer
	for _, reply := range replies {
		if reply.body != nil {
			bodies = append(bodies, reply.body)
		}
		if !reply.proxy {
			answers = append(answers, reply.Answer)
		}
	}
	if len(answers) > 0 {
		view, err = r.viewOf(answers, seen)
	}
	return view, bodies, err
}

// askNameServer sends both requests at once, unless it has a recent list of brokers. If that list
// and the answer do not agree, it lists the brokers again. One that died in between then counts as
// missing, and not as one that lacks the topic.
func (r *Reader) askNameServer(ctx context.Context, address string, q *question) (reply nameServerReply) {
	reply.NameServer = address
	if q == nil {
		reply.Brokers, reply.err = r.brokersAt(ctx, address)
		return reply
	}
	var listing sync.WaitGroup
	reply.Brokers = r.nameServers.recentList(address)
	if reply.Brokers == nil {
		listing.Go(func() { reply.Brokers, reply.err = r.brokersAt(ctx, address) })
	}
	body, err := r.callNameServer(ctx, address, q.request)
	listing.Wait()
	reply.body = body
	switch {
	case err != nil && !errors.Is(err, ErrNoTopic):
		reply.err = err
	case IsWithheld(reply.err):
		reply.proxy = true
		reply.err = nil
	case reply.err == nil && (q.agrees == nil || !q.agrees(body, reply.Brokers)):
		reply.Brokers, reply.err = r.brokersAt(ctx, address)
	}
	return reply
}

func (r *Reader) brokersAt(ctx context.Context, address string) ([]Broker, error) {
	asked := time.Now()
	body, err := r.callNameServer(ctx, address, brokerTableRequest())
	if err != nil {
		return nil, err
	}
	var table struct {
		Brokers map[string]brokerData `json:"brokerAddrTable"`
	}
	if err := wire.Unmarshal(body, &table); err != nil {
		return nil, r.failure(nameServerLabel([]string{address}), brokerTableRequest(), nil, err)
	}
	var brokers []Broker
	for _, name := range slices.Sorted(maps.Keys(table.Brokers)) {
		broker := table.Brokers[name].broker()
		broker.Name = name
		if len(broker.Addresses()) > 0 {
			brokers = append(brokers, broker)
		}
	}
	r.nameServers.keepList(address, brokerList{brokers, asked})
	return brokers, nil
}

func (r *Reader) callNameServer(ctx context.Context, address string, q request) ([]byte, error) {
	// A name server ignores the remark. A web server at that address answers at a line's end, and
	// would otherwise stay silent until the timeout.
	frame := q.frame()
	frame.Remark = "\r\n\r\n"
	reply, err := r.pool.Call(ctx, address, frame)
	if err == nil || isDown(err) {
		r.nameServers.heardFrom(address)
	}
	if err != nil || reply.Code != wire.OK {
		return nil, r.failure(nameServerLabel([]string{address}), q, reply, err)
	}
	return reply.Body, nil
}

// recentList is nil unless the name server has listed some brokers within listReuse.
func (n *nameServers) recentList(address string) []Broker {
	n.mu.Lock()
	defer n.mu.Unlock()
	if list := n.lists[address]; time.Since(list.asked) < listReuse {
		return list.brokers
	}
	return nil
}

func (n *nameServers) keepList(address string, list brokerList) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if list.asked.After(n.lists[address].asked) {
		n.lists[address] = list
	}
}

// worthWaiting returns wait, or 0 if all of the servers have already been silent for that long.
func (n *nameServers) worthWaiting(addresses []string, wait time.Duration) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.ContainsFunc(addresses, func(address string) bool { return n.silentFor[address] < wait }) {
		return wait
	}
	return 0
}

func (n *nameServers) waitedInVain(addresses []string, wait time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, address := range addresses {
		n.silentFor[address] = max(n.silentFor[address], wait)
	}
}

func (n *nameServers) heardFrom(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.silentFor, address)
}

// checkOneCluster fails unless the name servers that know brokers are all linked by broker addresses
// that they have, or have had, in common. One that is silent or empty proves nothing.
func (n *nameServers) checkOneCluster(answers []Answer, seen seenBrokers) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, answer := range answers {
		var addresses []string
		for _, broker := range answer.Brokers {
			addresses = append(addresses, broker.Addresses()...)
		}
		if len(addresses) > 0 {
			n.listed[answer.NameServer] = addresses
		}
	}
	servers := slices.Sorted(maps.Keys(n.listed))
	if len(servers) < 2 {
		return nil
	}
	addressesOf := func(server string) []string { return slices.Concat(n.listed[server], seen.addressesAt(server)) }
	first := servers[0]
	unlinked := servers[1:]
	linked := addressesOf(first)
	for len(unlinked) > 0 {
		next := slices.IndexFunc(unlinked, func(server string) bool {
			return slices.ContainsFunc(addressesOf(server), func(address string) bool { return containsAddress(linked, address) })
		})
		if next < 0 {
			return fmt.Errorf("%w, as %s knows the broker at %s, and %s the one at %s; give each cluster its own name and name servers",
				ErrMixed, first, n.listed[first][0], unlinked[0], n.listed[unlinked[0]][0])
		}
		linked = append(linked, addressesOf(unlinked[next])...)
		unlinked = slices.Delete(unlinked, next, next+1)
	}
	return nil
}
