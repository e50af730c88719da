package initcmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/clitest"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/initcmd"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestInitLeadsToLagAndLiveLint(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	dir, group := t.TempDir(), v4.Group(t)
	v4.SetOffset(t, group, testbed.Queue(v4.Topic(t, 1), 0), 0)
	expect := func(want int, says string, args ...string) {
		t.Helper()
		if code, stdout, stderr := clitest.InFolder(t, dir, args...); code != want || !strings.Contains(stdout+stderr, says) {
			t.Fatalf("%v: exit %d, want %d and %q:\n%s%s", args, code, want, says, stdout, stderr)
		}
	}
	expect(4, "nothing was written", "init", "-n", "a="+v4.NameServer(), "-n", "b="+v4.NameServer())
	expect(4, "disagree", "init", "-n", v4.NameServer()+";"+v5.NameServer())
	expect(3, "no consumer was found", "init")
	down := testbed.FreeAddress(t)
	expect(0, down+" did not answer", "init", "--stdout", "-n", v4.Flag()+";"+down)
	expect(0, "v5: 1 broker pinned", "init", "-n", v4.Flag(), "-n", v5.Flag())
	expect(2, "never overwrites", "init", "-n", v5.Flag())
	expect(0, group, "lag", "-g", group)
	expect(0, "1 group on 2 clusters", "lint", "--live", "-g", group)
	expect(3, "is not the expected cluster", "lint", "--live", "-n", "v4="+v5.NameServer())
}

func TestInitTakesClustersFromSourceAndNoSecret(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := map[string]string{}
	for name, text := range map[string]string{
		"application-prd.yml":  `rocketmq: {name-server: "me:hunter2@ns1.example:9876;ns2.example:9876", consumer: {access-key: hunter2, secret-key: hunter2}}`,
		"application-dev.yml":  "rocketmq.name-server: ns2.example:9876",
		"application-test.yml": "rocketmq.name-server: test.example:9876",
		"application-uat.yml":  "rocketmq.name-server: ${NAMESRV}",
		"Paid.java":            `@RocketMQMessageListener(topic = "ORDERS", consumerGroup = "billing", selectorExpression = "A||B", consumeMode = ConsumeMode.ORDERLY) class Paid {}`,
	} {
		files[filepath.Join(dir, name)] = text
	}
	clitest.WriteFiles(t, files)
	code, _, stderr := clitest.InFolder(t, dir, "init")
	written, err := os.ReadFile(filepath.Join(dir, "mqdual.yaml"))
	if code != 0 || err != nil || strings.Contains(string(written)+stderr, "hunter2") {
		t.Fatalf("exit %d, %v:\n%s%s", code, err, written, stderr)
	}
	cfg, err := initcmd.ParseDraft(string(written))
	if err != nil || len(cfg.Consumers) > 0 || strings.Join(cfg.ClusterNames(), " ") != "prod test" {
		t.Fatalf("%v:\n%s", err, written)
	}
	if prod, err := cfg.Cluster("prod"); err != nil || prod.Env != "prod" || len(prod.NameServers) != 2 {
		t.Errorf("%v:\n%s", err, written)
	}
	if cfg, err = initcmd.ParseDraft(strings.NewReplacer("\n# consumers:", "\nconsumers:", "\n#   ", "\n  ").Replace(string(written))); err != nil {
		t.Fatalf("with its comments made active: %v\n%s", err, written)
	}
	if c, err := cfg.Consumer("billing-prod"); err != nil || c.Group != "billing" || c.Topics["ORDERS"] != "A || B" || c.Order != config.OrderQueue {
		t.Errorf("%v:\n%s", err, written)
	}
}
