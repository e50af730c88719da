package service

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
)

func TestOwnConfigStopsOnlyForFaultsThatLoseMessages(t *testing.T) {
	const clusters = "clusters:\n  a: {name-server: 'n1:1;n2:1', env: prod}\n  b: {name-server: 'n2:1', env: dev}\nconsumers:\n" +
		"  one: {cluster: a, group: billing, topics: {T: A || B}}\n  two: "
	for second, want := range map[string]struct{ refusal, log string }{
		"{cluster: a, group: billing, topics: {U: A}}":      {refusal: "subscription-topics-differ"},
		"{cluster: a, group: billing, topics: {T: A}}":      {refusal: "subscription-filter-differs"},
		"{cluster: b, group: billing, topics: {T: A || B}}": {refusal: "group-shared-across-envs"},
		"{cluster: a, group: bill.ing, topics: {T: A}}":     {refusal: "group-name-invalid"},
		"{cluster: a, group: billing, topics: {T: B || A}}": {log: "subscription-tag-order"},
	} {
		parsed, err := config.Parse("own.yaml", []byte(clusters+second), func(string) (string, bool) { return "", false })
		if err != nil {
			t.Fatal(err)
		}
		for _, cfg := range []*config.Config{parsed, {Clusters: parsed.Clusters, Consumers: parsed.Consumers}} {
			var log bytes.Buffer
			err := lintConsumers(cfg, slog.New(slog.NewTextHandler(&log, nil)))
			if (err != nil) != (want.refusal != "") || !strings.Contains(log.String(), want.log) ||
				err != nil && (!errors.As(err, new(*config.Error)) || !strings.Contains(err.Error(), want.refusal) || !strings.HasPrefix(err.Error(), cfg.File)) {
				t.Errorf("%s from %q: %v\n%s", second, cfg.File, err, &log)
			}
		}
	}
}
