package syntax

import (
	"cmp"
	"go/ast"
	gotoken "go/token"
	"strconv"
)

func (g goReader) statements(list []ast.Stmt) []*Node {
	nodes := make([]*Node, len(list))
	for i, statement := range list {
		nodes[i] = g.statement(statement)
	}
	return nodes
}

func (g goReader) statement(statement ast.Stmt) *Node {
	switch s := statement.(type) {
	case *ast.BlockStmt:
		return node(Block, "", 0, g.statements(s.List)...)
	case *ast.ExprStmt:
		return g.expression(s.X)
	case *ast.GoStmt:
		return g.expression(s.Call)
	case *ast.LabeledStmt:
		return g.statement(s.Stmt)
	case *ast.AssignStmt:
		return g.assignment(s.Lhs, s.Tok, s.Rhs)
	case *ast.DeclStmt:
		all := &Node{}
		ast.Inspect(s, func(n ast.Node) bool {
			spec, ok := n.(*ast.ValueSpec)
			for i := 0; ok && i < len(spec.Names); i++ {
				value := &Node{}
				if i < len(spec.Values) {
					value = g.expression(spec.Values[i])
				} else if _, named := spec.Type.(*ast.SelectorExpr); spec.Type != nil && !named && goType(spec.Type) != "string" {
					value = g.composite(&ast.CompositeLit{Type: spec.Type}, nil)
				}
				all.Args = append(all.Args, node(Declare, spec.Names[i].Name, 0, value))
			}
			return !ok
		})
		return all
	case *ast.ReturnStmt:
		if len(s.Results) == 0 {
			return node(Return, "", 0, &Node{Kind: Nil})
		}
		return node(Return, "", 0, g.expression(s.Results[0]))
	case *ast.IfStmt:
		return node(Block, "", 0, g.statement(s.Init), on(If, g.expression(s.Cond), "", g.statement(s.Body), g.statement(s.Else)))
	case *ast.RangeStmt:
		return &Node{Kind: Each, On: g.expression(s.X), Names: []string{goType(s.Key), goType(s.Value)}, Args: g.statements(s.Body.List)}
	case *ast.ForStmt:
		return perhaps(g.statement(s.Body))
	case *ast.SwitchStmt:
		return node(Block, "", 0, g.statement(s.Init), g.statement(s.Body))
	case *ast.TypeSwitchStmt:
		return node(Block, "", 0, g.statement(s.Init), g.statement(s.Body))
	case *ast.SelectStmt:
		return g.statement(s.Body)
	case *ast.CaseClause:
		return perhaps(g.statements(s.Body)...)
	case *ast.CommClause:
		return perhaps(g.statements(s.Body)...)
	}
	return &Node{Kind: Block}
}

// assignment gives a call's first result to the first name. The other results are unknown.
func (g goReader) assignment(targets []ast.Expr, operator gotoken.Token, values []ast.Expr) *Node {
	all := &Node{}
	for i, expression := range targets {
		target := g.expression(expression)
		value := &Node{}
		if i < len(values) {
			value = g.expression(values[i])
		}
		switch operator {
		case gotoken.DEFINE:
			all.Args = append(all.Args, node(Declare, target.Text, target.Offset, value))
		case gotoken.ADD_ASSIGN:
			all.Args = append(all.Args, on(Assign, target, "", node(Operator, "+", target.Offset, target, value)))
		default:
			all.Args = append(all.Args, on(Assign, target, "", value))
		}
	}
	return all
}

func (g goReader) expression(expression ast.Expr) *Node {
	offset := int(expression.Pos()) - g.base
	switch e := expression.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(e.Value)
		if err != nil {
			text = e.Value
		}
		return node(Literal, text, offset)
	case *ast.Ident:
		kinds := map[string]Kind{"nil": Nil, "true": Literal, "false": Literal}
		return node(cmp.Or(kinds[e.Name], Name), e.Name, offset)
	case *ast.SelectorExpr:
		return on(Member, g.expression(e.X), e.Sel.Name)
	case *ast.ParenExpr:
		return g.expression(e.X)
	case *ast.StarExpr:
		return g.expression(e.X)
	case *ast.TypeAssertExpr:
		return g.expression(e.X)
	case *ast.IndexExpr:
		return on(Call, g.expression(e.X), "get", g.expression(e.Index))
	case *ast.UnaryExpr:
		if e.Op == gotoken.AND {
			return g.expression(e.X)
		}
		return node(Operator, e.Op.String(), offset, g.expression(e.X))
	case *ast.BinaryExpr:
		return node(Operator, e.Op.String(), offset, g.expression(e.X), g.expression(e.Y))
	case *ast.CompositeLit:
		return g.composite(e, nil)
	case *ast.FuncLit:
		lambda := node(Lambda, "", offset, g.statements(e.Body.List)...)
		for _, parameter := range g.variables(e.Type.Params) {
			lambda.Names = append(lambda.Names, parameter.Name)
		}
		return lambda
	case *ast.CallExpr:
		return g.call(e)
	}
	return node(Other, "", offset)
}

// Invoke is the method through which a function value is called.
const Invoke = "invoke"

// Spread is the function that stands for `list...` among arguments.
const Spread = "..."

func (g goReader) call(e *ast.CallExpr) *Node {
	call := g.expression(e.Fun)
	if call.Kind != Name && call.Kind != Member {
		call = on(Call, call, Invoke)
	}
	if call.Kind == Name && (call.Text == "new" || call.Text == "make") && len(e.Args) > 0 {
		return g.composite(&ast.CompositeLit{Type: e.Args[0]}, nil)
	}
	call.Kind = Call
	for _, argument := range e.Args {
		call.Args = append(call.Args, g.expression(argument))
	}
	if last := len(call.Args) - 1; e.Ellipsis.IsValid() && last >= 0 {
		call.Args[last] = node(Call, Spread, call.Offset, call.Args[last])
	}
	return call
}

// composite reads a literal. implied is its type where it is an element that names none.
func (g goReader) composite(e *ast.CompositeLit, implied ast.Expr) *Node {
	n := node(New, "", int(e.Pos())-g.base)
	element := ast.Expr(nil)
	switch t := cmp.Or(e.Type, implied).(type) {
	case *ast.ArrayType:
		element = t.Elt
	case *ast.MapType:
		element = t.Value
	default:
		n.Text = cmp.Or(goType(t), "struct")
	}
	value := func(expression ast.Expr) *Node {
		if inner, ok := expression.(*ast.CompositeLit); ok {
			return g.composite(inner, element)
		}
		return g.expression(expression)
	}
	for _, item := range e.Elts {
		pair, ok := item.(*ast.KeyValueExpr)
		if !ok {
			n.Args = append(n.Args, value(item))
			continue
		}
		n.Args = append(n.Args, on(Labeled, g.expression(pair.Key), "", value(pair.Value)))
	}
	return n
}
