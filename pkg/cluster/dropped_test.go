package cluster_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// partial are the calls whose value can lack a part, which only their error tells.
var partial = []string{"Each", "Gather", "View", "Route", "Spans", "Ahead", "SearchBeyond", "Resumptions", "RangesBeyond"}

// The compiler demands that such an error is assigned, and this test that it is not assigned to _.
func TestNoCallerDropsTheErrorOfAPartialResult(t *testing.T) {
	t.Parallel()
	files, calls := token.NewFileSet(), 0
	inspect := func(node ast.Node) bool {
		if function, ok := node.(*ast.FuncDecl); ok && function.Name.Name == "Map" {
			return false
		}
		assignment, ok := node.(*ast.AssignStmt)
		if ok && len(assignment.Lhs) == 2 && slices.Contains(partial, calledName(assignment.Rhs[0])) {
			calls++
			if last, ok := assignment.Lhs[1].(*ast.Ident); ok && last.Name == "_" {
				t.Errorf("%s drops an error; report it, or use Map for calls that cannot fail", files.Position(assignment.Pos()))
			}
		}
		return true
	}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err == nil {
			ast.Inspect(file, inspect)
		}
		return err
	})
	if err != nil || calls == 0 {
		t.Fatalf("found %d calls: %v", calls, err)
	}
}

func calledName(expression ast.Expr) string {
	call, ok := expression.(*ast.CallExpr)
	if !ok {
		return ""
	}
	switch function := call.Fun.(type) {
	case *ast.Ident:
		return function.Name
	case *ast.SelectorExpr:
		return function.Sel.Name
	}
	return ""
}
