package testbed

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// Election is how a broker's replicas choose their master.
type Election string

const (
	// DLedger is three replicas that vote.
	DLedger Election = "DLedger"
	// Controller is two 5.x replicas, between which a controller in the first name server chooses.
	Controller Election = "controller"
)

// replicas counts the processes of broker-a.
func (l *launcher) replicas() int {
	switch {
	case l.Election == DLedger:
		return 3
	case l.Election == Controller || l.Slave:
		return 2
	}
	return 1
}

func (l *launcher) reserveElectionPorts() error {
	if l.Election == "" {
		return nil
	}
	port, hold, err := reservePorts()
	if err != nil {
		return err
	}
	l.cluster.cleanups = append(l.cluster.cleanups, func() { hold.Close() })
	l.electionPort = port
	return nil
}

// peers lists the members of a vote, as DLedger takes them.
func (l *launcher) peers(count int) string {
	var peers []string
	for i := range count {
		peers = append(peers, fmt.Sprintf("n%d-127.0.0.1:%d", i, l.electionPort-i))
	}
	return strings.Join(peers, ";")
}

// controllerProperties are for the name server that starts next.
func (l *launcher) controllerProperties() map[string]string {
	if l.Election != Controller || len(l.cluster.NameServers) > 0 {
		return map[string]string{}
	}
	return map[string]string{
		"enableControllerInNamesrv": "true", "mappedFileSize": "1048576",
		"controllerDLegerGroup": "controllers", "controllerDLegerPeers": l.peers(1), "controllerDLegerSelfId": "n0",
	}
}

func (l *launcher) electionProperties(replica int) map[string]string {
	switch l.Election {
	case DLedger:
		return map[string]string{
			"enableDLegerCommitLog": "true", "dLegerGroup": BrokerA, "dLegerPeers": l.peers(3), "dLegerSelfId": fmt.Sprintf("n%d", replica),
		}
	case Controller:
		return map[string]string{
			"enableControllerMode": "true", "controllerAddr": fmt.Sprintf("127.0.0.1:%d", l.electionPort),
			// A message is confirmed only once every replica that can be elected has it.
			"allAckInSyncStateSet": "true",
			// A starved machine must not look like a dead master. A killed one is noticed by its socket.
			"controllerHeartBeatTimeoutMills": "60000",
		}
	}
	return nil
}

func (l *launcher) awaitElection() error {
	if l.Election == "" {
		return nil
	}
	return l.cluster.awaitReplicas()
}

// Leader waits until a running replica of broker-a is its master, and returns it.
func (c *Cluster) Leader(t testing.TB) (leader *Server) {
	t.Helper()
	Eventually(t, "a master of "+BrokerA, func() bool {
		leader = c.leader()
		return leader != nil
	})
	return leader
}

func (c *Cluster) leader() *Server {
	masters, _ := c.masters() // Without a name server there is no leader.
	i := slices.IndexFunc(c.Brokers, func(s *Server) bool { return s.Address == masters[BrokerA] && !s.Exited() })
	if i < 0 {
		return nil
	}
	return c.Brokers[i]
}

// FailOver kills the master of broker-a, and returns it once another is elected. Rejoin brings it back.
func (c *Cluster) FailOver(t testing.TB) (killed *Server) {
	t.Helper()
	c.AwaitReplicas(t)
	killed = c.Leader(t)
	killed.Kill()
	c.Leader(t)
	return killed
}

// Rejoin restarts a replica of broker-a, and returns once the broker can fail over again.
func (c *Cluster) Rejoin(t testing.TB, replica *Server) {
	t.Helper()
	replica.Restart(t)
	c.AwaitReplicas(t)
}

// AwaitReplicas waits for a master of broker-a that each other running replica could succeed.
func (c *Cluster) AwaitReplicas(t testing.TB) {
	t.Helper()
	must(t, c.awaitReplicas())
}

func (c *Cluster) awaitReplicas() error {
	ready := poll(func() bool {
		leader := c.leader()
		return leader != nil && c.inSync(leader)
	})
	if !ready {
		return errors.New("waited in vain for the replicas of " + BrokerA + " to be in sync with a master")
	}
	return nil
}

// inSync reports whether all running replicas are registered, and a controller may elect each of them.
func (c *Cluster) inSync(leader *Server) bool {
	const syncStateData = 1006
	running := slices.DeleteFunc(slices.Clone(c.Brokers), func(s *Server) bool { return s.Name != BrokerA || s.Exited() })
	if slices.ContainsFunc(running, func(s *Server) bool { return !c.lists(s.Address) }) {
		return false
	}
	config, err := c.call(leader.Address, wire.Frame{Code: wire.BrokerConfig})
	if err != nil {
		return false
	}
	_, rest, _ := strings.Cut("\n"+string(config.Body), "\ncontrollerAddr=")
	controller, _, _ := strings.Cut(rest, "\n")
	if controller == "" {
		return true
	}
	reply, err := c.call(controller, wire.Frame{Code: syncStateData, Body: wire.Marshal([]string{BrokerA})})
	var state struct {
		ReplicasInfoTable map[string]struct{ InSyncReplicas []struct{} }
	}
	return err == nil && wire.Unmarshal(reply.Body, &state) == nil && len(state.ReplicasInfoTable[BrokerA].InSyncReplicas) == len(running)
}
