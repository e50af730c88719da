package main

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// asProgram makes the test binary run the example in place of the tests.
const asProgram = "JOIN_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestAnOrderMeetsItsShipmentAfterARestart(t *testing.T) {
	orders, logistics := testbed.Pair(t)
	orders.CreateTopic(t, "ORDERS", 2)
	logistics.CreateTopic(t, "SHIPMENTS", 2)
	key, folder := testbed.Unique("order"), t.TempDir()
	start := func() *testbed.Process {
		cmd := exec.Command(os.Args[0], orders.NameServer(), logistics.NameServer())
		cmd.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+folder)
		return testbed.Spawn(t, cmd)
	}

	sent := orders.Send(t, "ORDERS", testbed.Message{Body: "two books", Keys: []string{key}})[0]
	first := start()
	first.Until(t, "the order's commit", func() bool { return orders.Offsets(t, "join_example_orders", "ORDERS")[sent.Queue] > sent.Offset })
	if code := first.Stop(t); code != 0 {
		t.Fatal(first)
	}

	logistics.Send(t, "SHIPMENTS", testbed.Message{Body: "by rail", Keys: []string{key}})
	second, want := start(), `"`+key+`"	order "two books"	shipment "by rail"`
	second.Until(t, want, func() bool { return slices.Contains(second.Stdout.Lines(), want) })
}
