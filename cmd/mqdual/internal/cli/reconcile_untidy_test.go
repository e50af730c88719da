package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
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
	p.reconcile().ends(t, 3, "raise readQueueNums to 2")
}

func TestReconcileNamesAMissingBrokerAndCoversTheOthers(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	messages := identified("a", "b", "c", "d")
	p.v4.Send(t, p.topic, messages...)
	p.v5.Send(t, p.topic, messages...)
	pinned := strings.Replace(patientYAML(p.v4, p.v5), "v5: {", fmt.Sprintf("v5: {expect-brokers: 'broker-a=%s,broker-b=%s', ",
		p.sim5.Brokers[0].Address, p.sim5.Brokers[1].Address), 1)
	p.sim5.Brokers[1].SetDown(true)
	args := []string{"reconcile", "v4/" + p.topic, "v5/" + p.topic, "--grace", "0s"}
	startReading(t, pinned, args...).ends(t, 3, "broker broker-b", "is missing", "? ? ? broker-a", "1 message could not be judged")
	report := startReading(t, pinned, append(args, "-o", "json")...).ends(t, 3).stdout.String()
	if got := gjson.Get(report, "[complete,equal,sides.1.brokers]").Raw; got != `[false,null,["broker-a"]]` {
		t.Errorf("the verdict is %s", got)
	}
}
