package expression

import (
	"errors"
	"slices"
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// The names that only a rewriter may write.
const (
	recordName    = "_record"
	readFunction  = "_read"
	stepFunction  = "_step"
	speltFunction = "_spelt"
)

// A rewriter turns key, value and headers, with the fixed steps that follow
// them, into calls of read. It sees each node after the nodes within it, and
// some twice: 1 < value.n < 5 has one node for value.n in two places.
type rewriter struct {
	usesClock bool
	hidden    error // about a name that is not for users
}

func call(function string, argument ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: []ast.Node{&ast.IdentifierNode{Value: recordName}, argument}}
}

func (r *rewriter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		switch n.Value {
		case "key", "value", "headers":
			ast.Patch(node, call(readFunction, &ast.ConstantNode{Value: &field{root: n.Value}}))
		case "$env": // in which those three are nil
			r.hidden = errors.New("$env cannot be used; write key, value or headers")
		}
	case *ast.MemberNode:
		if f := fieldOf(n.Node); f != nil && !n.Method {
			if longer := f.extend(n.Property); longer != nil {
				ast.Patch(node, call(readFunction, &ast.ConstantNode{Value: longer}))
			}
		}
	case *ast.ChainNode:
		if fieldOf(n.Node) != nil {
			*node = n.Node
		}
	case *ast.PredicateNode:
		n.Node = call(stepFunction, n.Node)
	case *ast.BuiltinNode:
		r.usesClock = r.usesClock || n.Name == "now"
		if (n.Name == "string" || n.Name == "toJSON") && len(n.Arguments) == 1 {
			markExact(n.Arguments[0])
			n.Arguments[0] = call(speltFunction, n.Arguments[0])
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

// extend returns the field that is one step further, if the step is known before there is a record.
func (f *field) extend(property ast.Node) *field {
	var step string
	switch p := property.(type) {
	case *ast.StringNode:
		step = p.Value
	case *ast.IntegerNode:
		step = strconv.Itoa(p.Value)
	}
	if f.asJSON = true; step == "" || f.root == "headers" && len(f.steps) > 0 {
		return nil
	}
	return &field{root: f.root, steps: append(slices.Clip(f.steps), step), asJSON: true}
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
