package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkLint times lint beside grep -r over generated repositories of growing size.
func BenchmarkLint(b *testing.B) {
	for _, size := range []struct{ files, consumers int }{{80, 10}, {5_000, 125}, {20_000, 500}} {
		dir := b.TempDir()
		generateRepository(b, dir, size.files, size.consumers)
		results := Interleave(
			Contender[Usage]{"grep", func() Usage { return Measure(b, exec.Command("grep", "-r", "RocketMQMessageListener", dir)) }},
			Contender[Usage]{"lint", func() Usage {
				usage := Measure(b, testbed.Command(b, "lint", dir))
				if want := fmt.Sprint(size.consumers, " consumers in 3 environments"); usage.Code != 0 ||
					!strings.HasPrefix(usage.Stderr, want) || !strings.Contains(usage.Stderr, " 0 unresolved") {
					b.Fatalf("exit %d: %s", usage.Code, usage.Stderr)
				}
				return usage
			}},
		)
		exit := func(usage Usage) time.Duration { return usage.Exit }
		cpu := func(usage Usage) time.Duration { return usage.CPU }
		grep, lint := Median(results["grep"], exit), Median(results["lint"], exit)
		b.Logf("%6d files, %4d consumers: lint %v in %.0f MB, grep -r %v, ratio %.1f; CPU %v and %v", size.files, size.consumers,
			lint.Round(time.Millisecond), Median(results["lint"], func(usage Usage) float64 { return usage.PeakMB }),
			grep.Round(time.Millisecond), float64(lint)/float64(grep),
			Median(results["lint"], cpu).Round(time.Millisecond), Median(results["grep"], cpu).Round(time.Millisecond))
	}
}

// generateRepository writes Maven modules of ten listeners and three profiles each. Listeners take
// their topics from constants and their groups from properties. The other files have 3 KiB.
func generateRepository(b *testing.B, dir string, files, consumers int) {
	write := func(name, text string) {
		name = filepath.Join(dir, name)
		must(b, os.MkdirAll(filepath.Dir(name), 0o755))
		must(b, os.WriteFile(name, []byte(text), 0o644))
	}
	methods := strings.Repeat("    /** Finds an order. */\n    public Order find(long id) {\n        return repository.findById(id).orElseThrow();\n    }\n\n", 25)
	modules := (consumers + 9) / 10
	for m := range modules {
		write(fmt.Sprintf("service%d/pom.xml", m), fmt.Sprintf("<project><artifactId>service%d</artifactId></project>", m))
		write(fmt.Sprintf("service%d/src/main/resources/application.yml", m), fmt.Sprintf("mq:\n  prefix: service%d\n", m))
		write(fmt.Sprintf("service%d/src/main/java/shop/s%[1]d/Topics.java", m),
			fmt.Sprintf("package shop.s%d;\npublic interface Topics { String PREFIX = \"SHOP_\"; }\n", m))
		for _, env := range []string{"dev", "test", "prod"} {
			write(fmt.Sprintf("service%d/src/main/resources/application-%s.yml", m, env),
				fmt.Sprintf("rocketmq:\n  name-server: %s1.example:9876;%[1]s2.example:9876\n", env))
		}
	}
	for i := range files - modules {
		m, annotation := i%modules, "@Service"
		if i < consumers {
			annotation = fmt.Sprintf(`@RocketMQMessageListener(topic = Topics.PREFIX + "%d", consumerGroup = "${mq.prefix}_%[1]d")`, i)
		}
		write(fmt.Sprintf("service%d/src/main/java/shop/s%[1]d/p%d/Class%d.java", m, i/modules/20, i),
			fmt.Sprintf("package shop.s%d.p%d;\n\nimport shop.s%[1]d.Topics;\n\n%[3]s\npublic class Class%d {\n%s}\n", m, i/modules/20, annotation, i, methods))
	}
}
