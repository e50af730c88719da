package lag_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/test/testbed"
)

func prometheusTool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(name, args...)
	testbed.Require(t, cmd.Err)
	return cmd
}

func TestLagAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	if out, err := prometheusTool(t, "promtool", "test", "rules", testbed.Source("deploy/prometheus/lag-alerts.test.yml")).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLagDashboardAndAlertsFindTheirSeriesInPrometheus(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	broker, _, yaml := lagShop(t)
	for _, topic := range []string{"%RETRY%payments", "%DLQ%payments"} {
		broker.CreateTopic(topic, 1)
		storeAged(broker, topic, 0, 2, time.Hour)
	}
	exporter, _ := lagScraper(t, yaml, "--max-lag", "10")

	// Prometheus does not tell which port it was given, so one is picked for it.
	address, dir := testbed.FreeAddress(t), t.TempDir()
	settings := fmt.Sprintf("scrape_configs: [{job_name: lag, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", exporter)
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	prometheus := testbed.Spawn(t, prometheusTool(t, "prometheus",
		"--config.file", filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address))
	await := func(query, value string) {
		prometheus.Until(t, query, func() bool {
			found := gjson.Get(httpText(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query)), "data.result.0.value.1")
			return found.Exists() && (value == "" || found.String() == value)
		})
	}

	// This is how the dashboards and rules written for rocketmq-exporter compute lag.
	await("sum(rocketmq_producer_offset) by (topic) - on(topic) group_right sum(rocketmq_consumer_offset) by (group, topic)", "1200")
	dashboard, rules := deployed(t, "grafana/lag-dashboard.json"), deployed(t, "prometheus/lag-alerts.yml")
	queries := gjson.Get(dashboard, "panels.#.targets|@flatten|#.expr").Array()
	if len(queries) < 10 {
		t.Fatalf("the dashboard has only %d queries", len(queries))
	}
	for _, query := range queries {
		await(strings.NewReplacer("$cluster", "v4", "$group", ".*").Replace(query.String()), "")
	}
	for _, series := range regexp.MustCompile(`\b(mqdual|rocketmq)_\w+`).FindAllString(dashboard+rules, -1) {
		await(series, "")
	}
}

func deployed(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(testbed.Source("deploy/" + name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
