package reconcile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/clitest"
)

func TestReconcileNeverCallsAShrunkTopicEqual(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	messages := identified("a", "b")
	p.v4.Send(t, p.topic, messages...)
	p.v5.Send(t, p.topic, messages[0])
	p.v4.CreateTopic(t, p.topic, 1)
	if got := p.finds(3, nil).Get("[complete,equal]").Raw; got != "[false,null]" {
		t.Errorf("the verdict is %s", got)
	}
	p.reconcile().Ends(t, 3, "raise readQueueNums to 2")
}

func TestReconcileNamesAMissingBrokerAndCoversTheOthers(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	messages := identified("a", "b", "c", "d")
	p.v4.Send(t, p.topic, messages...)
	p.v5.Send(t, p.topic, messages...)
	pinned := strings.Replace(clitest.PatientYAML(p.v4, p.v5), "v5: {", fmt.Sprintf("v5: {expect-brokers: 'broker-a=%s,broker-b=%s', ",
		p.sim5.Brokers[0].Address, p.sim5.Brokers[1].Address), 1)
	p.sim5.Brokers[1].SetDown(true)
	args := []string{"reconcile", "v4/" + p.topic, "v5/" + p.topic, "--grace", "0s"}
	clitest.Start(t, pinned, args...).Ends(t, 3, "broker broker-b", "is missing", "? ? ? broker-a", "1 message could not be judged")
	report := clitest.Start(t, pinned, append(args, "-o", "json")...).Ends(t, 3).Stdout.String()
	if got := gjson.Get(report, "[complete,equal,sides.1.brokers]").Raw; got != `[false,null,["broker-a"]]` {
		t.Errorf("the verdict is %s", got)
	}
}
