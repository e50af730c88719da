package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
)

func TestMistakesBesideSecretsStillNameTheirLineAndFix(t *testing.T) {
	for _, c := range [][2]string{
		{`sink: {sql: {url: "sqlite:a.db", tabel: t}}`, `unknown key "tabel"; did you mean "table"?`},
		{`sink: {sql: {URI: "sqlite:a.db"}}`, `unknown key "URI"; did you mean "url"?`},
		{`sink: {sql: {database: shop}}`, `unknown key "database"; did you mean`},
		{`sink: {sql: {url: "sqlite:a.db", table:t}}`, `starts with "table"; write a colon and a space`},
		{`sink: {sql: {url: postgres://u:ab,s3cret@db.example/shop}}`, "column 39, not shown as it may be the rest of a secret; put a secret in quotes"},
		{`sink: {http: {url: "https://a.example", headers: {A: ab,s3cret}}}`, "may be the rest of a secret"},
		{`sink: {http: {url: "https://a.example", headers: {A: !s3cret b}}}`, "a tag, an anchor or a comment"},
		{`sink: {http: {url: "https://a.example", headers: {A: *s3cret}}}`, "starts with * but names no anchor"},
		{`sink: {http: {url: "https://u:${PASSWORD}@a.example"}}`, "${PASSWORD} is not set"},
		{`sink: {http: {url: "https://u:ab${s3cret}@a.example"}}`, "${...} is not set"},
	} {
		cfg, err := withDelivery(c[0])
		if err == nil {
			_, err = cfg.Consumer("c")
		}
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "mqdual.yaml:7: ") || !strings.Contains(text, c[1]) || strings.Contains(text, "s3cret") {
			t.Errorf("%s\n gave %v\n want %q", c[0], err, c[1])
		}
	}
}

func TestValuesThatOnlyLookLikeMistakesAreTaken(t *testing.T) {
	for _, line := range []string{
		`sink: {http: {url: "https://a.example/users/me@a.example?cc=you@a.example"}}`,
		`sink: {http: {url: "http://billing:8080/events?from=me@a.example",headers: {A: b,C: d,E: ""}}}`,
		`sink: {http: {url: &hook "https://a.example", headers: {Referer: *hook, A: !!str 1}}}`,
		`sink: {sql: {url: "postgres://db.example/shop?user=me@shop&password=a@b", table: t}}`,
		`sink: {exec: {command: [worker, "--password=a", "postgres://u:p@db.example/shop"]}}`,
		`key: property:password`,
		`sink: {http: {url: "https://u:p@a.example/events?from=me@a.example"}}`,
		`sink: {sql: {url: "postgres://db.example/shop?sslrootcert=/home/me@corp/ca.pem&password=a@b/c", table: t}}`,
	} {
		cfg, err := withDelivery(line)
		if err == nil {
			_, err = cfg.Consumer("c")
		}
		if err != nil {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestTopicsThatOnlyLookLikeMistakesAreTaken(t *testing.T) {
	for _, topics := range []string{`{T: "password:reset || authorization:granted"}`, `{T: }`} {
		text := "clusters: {a: {name-server: 'ns.example:9876'}}\n" +
			"consumers: {c: {cluster: a, group: G, sink: {http: {url: 'https://a.example'}}, topics: " + topics + "}}\n"
		cfg, err := config.Parse("mqdual.yaml", []byte(text), func(string) (string, bool) { return "", false })
		if err == nil {
			_, err = cfg.Consumer("c")
		}
		if err != nil {
			t.Errorf("%s gave %v", topics, err)
		}
	}
}
