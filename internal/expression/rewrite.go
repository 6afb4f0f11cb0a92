package expression

import (
	"strconv"

	"github.com/expr-lang/expr/ast"
)

const readFunction = "_read"

// A rewriter turns key, value and headers, with the fixed steps that follow
// them, into calls of read. It sees each node after the nodes within it.
type rewriter struct{ usesClock bool }

func (r *rewriter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if n.Value == "key" || n.Value == "value" || n.Value == "headers" {
			ast.Patch(node, &ast.CallNode{
				Callee:    &ast.IdentifierNode{Value: readFunction},
				Arguments: []ast.Node{&ast.IdentifierNode{Value: "_record"}, &ast.ConstantNode{Value: &field{root: n.Value}}},
			})
		}
	case *ast.MemberNode:
		if f := fieldOf(n.Node); f != nil && !n.Method && f.extend(n.Property) {
			*node = n.Node
		}
	case *ast.ChainNode:
		if fieldOf(n.Node) != nil {
			*node = n.Node
		}
	case *ast.BuiltinNode:
		r.usesClock = r.usesClock || n.Name == "now"
		if (n.Name == "string" || n.Name == "toJSON") && len(n.Arguments) == 1 {
			markExact(n.Arguments[0])
		}
	}
}

func fieldOf(node ast.Node) *field {
	if call, ok := node.(*ast.CallNode); ok && len(call.Arguments) == 2 {
		if constant, ok := call.Arguments[1].(*ast.ConstantNode); ok {
			f, _ := constant.Value.(*field)
			return f
		}
	}
	return nil
}

// extend adds a step to the field, if the step is known before there is a record.
func (f *field) extend(property ast.Node) bool {
	var step string
	switch p := property.(type) {
	case *ast.StringNode:
		step = p.Value
	case *ast.IntegerNode:
		step = strconv.Itoa(p.Value)
	}
	if f.asJSON = true; step == "" || f.root == "headers" && len(f.steps) > 0 {
		return false
	}
	f.steps = append(f.steps, step)
	return true
}

// markExact finds the fields that reach the result with no computing done on them.
func markExact(node ast.Node) {
	var passed []ast.Node
	switch n := node.(type) {
	case *ast.CallNode:
		if f := fieldOf(n); f != nil {
			f.exact = true
		}
	case *ast.ConditionalNode:
		passed = []ast.Node{n.Exp1, n.Exp2}
	case *ast.ArrayNode:
		passed = n.Nodes
	case *ast.MapNode:
		passed = n.Pairs
	case *ast.PairNode:
		passed = []ast.Node{n.Value}
	case *ast.VariableDeclaratorNode:
		passed = []ast.Node{n.Expr}
	case *ast.BinaryNode:
		if n.Operator == "??" {
			passed = []ast.Node{n.Left, n.Right}
		}
	}
	for _, child := range passed {
		markExact(child)
	}
}
