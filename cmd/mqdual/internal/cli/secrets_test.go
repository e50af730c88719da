package cli_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

// planted matches any part of a secret that secretWith made.
var planted = regexp.MustCompile(`(?i)zq|qx`)

// secretWith has one or two of the marks that mean something to YAML, to a URL or to a variable.
func secretWith(random *rand.Rand) string {
	marks := []string{
		",", ", ", ":", ": ", "{", "}", "[", "]", "'", `"`, "#", " #", " ", "*",
		"!", "&", "@", "/", "?", "=", "%", ";", `\`, "${", "|", "，",
	}
	mark := func() string { return marks[random.IntN(len(marks))] }
	switch random.IntN(4) {
	case 0:
		return mark() + "Zq7qx"
	case 1:
		return "Zq1qx" + mark() + "Zq2qx" + mark() + "Zq3qx"
	}
	return "Zq1qx" + mark() + "Zq2qx"
}

// The places of a secret, S. Two consumers share a group, so that lint cites their lines.
var (
	clusterSecrets = []string{
		"a: {name-server: 'NS', access-key: k, secret-key: S}", "a: {secret-key: S, access-key: k, name-server: 'NS'}",
		"a: {name-server: 'NS', access-key: k, secret-key: 'S'}", `a: {name-server: 'NS', security-token: "S"}`,
		"a: {name-server: 'NS', secrte-key: S}", "a: {name-server: 'NS', password: S}", "a: {name-server: 'NS', secret-key:S}",
		"a: {name-server: 'NS', secret-key S}", "a: {name-server: 'NS', secret-key=S}", "a: {name-server: 'NS', secret-key：S}",
		"a: {name-server: 'NS', timeout: 5s secret-key:S}",
		"a: {name-server: 'NS'}\n  secret-key: S",
		"a: {name-server: 'NS', access-key: k, secret-key: '${UNSET:S}'}",
		"a:\n    name-server: NS\n    access-key: k\n    secret-key: S", "a:\n    name-server: NS\n      secret-key:S",
		"a:\n    name-server: NS\n    env: prod\n      secret-key:S", "a:\n    name-server: NS\n    env: \"prod\n    secret-key: S\"",
		"a:\n    name-server: NS\n    tls:\n      secret-key: S", "a:\n    name-server: NS\n    tls: {cert: secrets_test.go, key: S}",
		"a:\n    name-server: NS\n    timeout: ${DB_PASSWORD}", "a: {name-server: 'me:S@NS'}", "a: {name-server: 'http://me:S@NS'}",
	}
	consumerSecrets = []string{
		"sink: {sql: {url: postgres://u:S@db.example/shop, table: t}}", `sink: {sql: {table: t, url: "postgres://u:S@db.example/shop"}}`,
		"sink: {sql: {table: t, url: 'mysql://u:S@db.example/shop'}}",
		"sink: {sql: {table: t, url: 'mysql://db.example/shop?user=u&password=S'}}",
		"sink: {sql: {table: t, url: 'postgres://db.example/shop?password=S'}}",
		"sink: {sql: {table: t url:postgres://u:S@db.example/shop}}",
		"sink: {sql: {postgres://u:S@db.example/shop}}", "sink: {sql: {url: 'sqlite:a.db', table: 'postgres://u:S@db.example/shop'}}",
		"sink: {http: {url: https://u:S@in.example/events}}",
		"sink: {http: {url: 'https://u:S@in.example/events'}}",
		"sink: {http: {url: https://in.example/S}}",
		"sink: {http: {url: 'https://in.example', headers: {Authorization: Bearer S}}}",
		"sink: {http: {url: 'https://in.example', headers: {X-Key:S}}}",
		"sink: {http: {url: 'https://in.example', headers: {A: b,\n      X-Key: 'S'}}}",
		"sink: {http: {url: 'https://in.example', X-Key: S}}",
		"sink: {exec: {env: {DB: S}, command: sh}}", "sink: {exec: {command: [sh, --pw=S]}}", "sink: {exec: {command: ['DB=S', sh]}}",
		"dedupe: {redis: redis://:S@cache.example}",
		"dedupe: {redis: 'redis://:S@cache.example/0'}",
		"dedupe: {dir: d, scope: 'redis://:S@cache.example'}",
	}
	blockSecrets = []string{
		"    sink:\n      sql:\n        table: t\n        url: postgres://u:S@db.example/shop",
		"    dedupe:\n      redis: redis://:S@cache.example",
		"      url: https://in.example/S",
		"      secret-key: S",
		"      Authorization: Bearer S",
		"    retries: 3\n      redis:redis://:S@cache.example",
	}
)

func configsWith(secret, nameServer string) (configs []string) {
	plant := strings.NewReplacer("UNSET", "UNSET", "DB_PASSWORD", "DB_PASSWORD", "NS", nameServer, "S", secret).Replace
	const cluster, other = "clusters:\n  a: {name-server: 'NS'}\n", "consumers:\n  d: {cluster: a, group: G, topics: {T: A}}\n"
	for _, text := range clusterSecrets {
		configs = append(configs, plant("clusters:\n  "+text+"\n"+other+"  c: {cluster: a, group: G, topics: {T: B}}\n"))
	}
	for _, text := range consumerSecrets {
		configs = append(configs, plant(cluster+other+"  c: {"+text+", cluster: a, group: G, topics: {T: B}}\n"))
		configs = append(configs, plant(cluster+"consumers:\n  c: {cluster: a, group: G, topics: {T: B}, "+text+"}\n"))
	}
	for _, text := range blockSecrets {
		configs = append(configs, plant(cluster+other+"  c:\n    cluster: a\n    group: G\n    topics:\n      T: B\n"+text+"\n"))
	}
	return configs
}

// outputOf runs a command that is stopped before it can connect to anything.
func outputOf(t *testing.T, secret string, args ...string) string {
	ctx, cancel := context.WithCancel(t.Context())
	if args[0] != "lint" {
		cancel()
	}
	defer cancel()
	variables := map[string]string{"DB_PASSWORD": secret}
	var output testbed.Output
	cli.Run(ctx, args, base.System{Out: &output, Err: &output, LookupEnv: func(name string) (string, bool) {
		value, set := variables[name]
		return value, set
	}})
	return output.String()
}

func TestNoOutputHoldsAPartOfASecret(t *testing.T) {
	t.Parallel()
	random, nameServer, file := rand.New(rand.NewPCG(15, 60)), testbed.FreeAddress(t), filepath.Join(t.TempDir(), "mqdual.yaml")
	for round := range 80 {
		secret := secretWith(random)
		for i, text := range configsWith(secret, nameServer) {
			shown := shownOf(text, secret)
			// The commands are slower than reading the config, so they take turns.
			if (round+i)%60 == 0 {
				if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
				shown += outputOf(t, secret, "lint", file, "--config", file)
				shown += outputOf(t, secret, "run", "--config", file, "--control", "off")
			}
			if planted.MatchString(shown) {
				t.Errorf("%s\ngave\n%s", text, shown)
			}
		}
	}
}

// shownOf is what any command, reload or log line may show of a config.
func shownOf(text, secret string) string {
	cfg, err := config.Parse("mqdual.yaml", []byte(text), func(name string) (string, bool) { return secret, name == "DB_PASSWORD" })
	if err != nil {
		return err.Error()
	}
	shown := fmt.Sprint(cfg.ClusterNames(), cfg.ConsumerNames())
	for _, name := range cfg.ClusterNames() {
		cluster, err := cfg.Cluster(name)
		shown += fmt.Sprintln(cluster.Env, err)
	}
	for _, name := range cfg.ConsumerNames() {
		consumer, err := cfg.Consumer(name)
		resource, _ := consumer.Sink.Resource()
		shown += fmt.Sprintln(consumer.Topics, resource, err)
	}
	return shown
}

func TestFlagsDoNotEchoPasswords(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"Zq1qx", "Zq1qx,Zq2qx", "Zq1qx=Zq2qx", "Zq1qx;Zq2qx/Zq3qx", "Zq1qx@Zq2qx"} {
		for _, line := range []string{
			"lag -n me:S@ns.example:9876",
			"lag -n a=me:S@ns.example:9876",
			"lag --secret-key=S",
			"lag --config https://me:S@in.example/c.yaml",
			"run postgres://u:S@db.example/shop", "lag --tz redis://:S@cache.example",
		} {
			output := outputOf(t, "", strings.Fields(strings.Replace(line, "S", secret, 1))...)
			if planted.MatchString(output) || output == "" {
				t.Errorf("%s with %s gave %q", line, secret, output)
			}
		}
	}
}
