package hints_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/hints"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/offsets"
)

func TestEachOfJoinedErrorsGetsItsOwnNextStep(t *testing.T) {
	limits := &change.LimitError{Needed: change.Limits{AllowSkip: true, MaxReplay: new(int64(41))}}
	err := fmt.Errorf("before: %w (after)", errors.Join(
		fmt.Errorf("cluster a: %w", change.RefuseFor(offsets.ErrLiveMembers, "G has members")),
		change.Refuse("Wait.", "it is busy"),
		config.ErrNoClusters,
		change.RefuseFor(limits, "too much"),
	))
	const want = `before: cluster a: refused: G has members
Stop them first, or add --online to move them while they run.
refused: it is busy
Wait.
no cluster is configured; give -n NAME=HOST:9876, or list clusters in mqdual.yaml
refused: too much
If that is what you mean, run it with --allow-skip --max-replay 41. (after)`
	if got := hints.Text(err); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestALoggedErrorHasItsNextStep(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{ReplaceAttr: hints.InLog}))
	logger.Warn("trouble", "error", change.RefuseFor(consume.ErrForeignMember, "G has a member"))
	if !strings.Contains(log.String(), "add --join") {
		t.Error(log.String())
	}
}

func TestNoErrorUnderPkgNamesAFlag(t *testing.T) {
	flag := regexp.MustCompile(`[ "](--[a-z]{2,}|-[gtno]\b)`)
	// A whole command line may have flags, and is put together from single arguments.
	commandLine := regexp.MustCompile(`(mqdual|mqadmin) [%a-zA-Z]+ -|create it: %s -|^"-[^ ]*"$`)
	// These files word the advice that is part of a result.
	results := regexp.MustCompile(`/(lint/rule_\w+|reconcile/report)\.go$`)
	files := token.NewFileSet()
	err := filepath.WalkDir("../../../../pkg", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || results.MatchString(filepath.ToSlash(path)) {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if text, ok := node.(*ast.BasicLit); ok && flag.MatchString(text.Value) && !commandLine.MatchString(text.Value) {
				t.Errorf("%s: %s names a flag; give the error a cause, and word it in next.go", files.Position(text.Pos()), text.Value)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
