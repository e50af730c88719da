package discover_test

import (
	"slices"
	"testing"

	"github.com/mqdual/mqdual/pkg/discover"
	"github.com/mqdual/mqdual/pkg/lint"
)

func TestMergeJoinsByAddressAndNamesTheRestApart(t *testing.T) {
	t.Parallel()
	deployment := func(env, namespace, address string) lint.Deployment {
		return lint.Deployment{Env: env, Namespace: namespace, Addresses: []string{address}}
	}
	asked := &discover.Cluster{Name: "orders", Deployment: deployment("", "", "ns1.example:9876")}
	var got []string
	for _, c := range discover.Merge([]*discover.Cluster{asked}, []lint.Deployment{
		deployment("prod", "", "ns1.example:9876"),
		deployment("prod", "shop", "ns1.example:9876"),
		deployment("test", "", "east.example:9876"),
		deployment("test", "", "192.0.2.7:9876"),
		deployment("", "", "orders.example:9876"),
	}) {
		got = append(got, c.Name+" in "+c.Env)
	}
	want := []string{"orders in prod", "prod-shop in prod", "test-east in test", "test-192-0-2-7 in test", "orders-2 in "}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
