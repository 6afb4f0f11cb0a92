package connectors

import (
	"cmp"
	"fmt"
	"slices"
)

// A Role is the place of a connector in a pipeline.
type Role string

// The roles.
const (
	SourceRole    Role = "source"
	ProcessorRole Role = "processor"
	SinkRole      Role = "sink"
)

// Info describes a connector to its users.
type Info struct {
	// Name is what a config gives as `type`.
	Name string
	// Summary is one sentence on what it does.
	Summary string
	// Guarantee says what happens to records after a crash.
	Guarantee string
}

// A Spec is a registered connector.
type Spec struct {
	Info
	Role Role
	// Config returns a pointer to a fresh config struct that holds the defaults.
	Config func() any
	// New builds the connector from a value that Config returned. The result is
	// a [Source], [Processor] or [Sink], as Role says.
	New func(config any, env *Env) (any, error)
}

var registry []Spec

// RegisterSource adds a source type. Call it from an init function.
//
// The config struct C is the connector's whole definition. Each field has a
// `yaml` and a `doc` tag, and may have `required:"true"`, `enum:"a,b"`, or
// `ref:"cluster"` when it names a cluster. If *C has a method Defaults(), it is
// called before decoding; a method Validate() error is called after. The
// constructor does no I/O.
func RegisterSource[C any](info Info, build func(C, *Env) (Source, error)) {
	register(SourceRole, info, build)
}

// RegisterProcessor adds a processor type, as [RegisterSource] does a source.
func RegisterProcessor[C any](info Info, build func(C, *Env) (Processor, error)) {
	register(ProcessorRole, info, build)
}

// RegisterSink adds a sink type, as [RegisterSource] does a source.
func RegisterSink[C any](info Info, build func(C, *Env) (Sink, error)) {
	register(SinkRole, info, build)
}

func register[C, T any](role Role, info Info, build func(C, *Env) (T, error)) {
	if _, taken := Lookup(role, info.Name); taken {
		panic(fmt.Sprintf("connectors: the %s %q is registered twice", role, info.Name))
	}
	registry = append(registry, Spec{
		Info: info,
		Role: role,
		Config: func() any {
			config := new(C)
			if d, ok := any(config).(interface{ Defaults() }); ok {
				d.Defaults()
			}
			return config
		},
		New: func(config any, env *Env) (any, error) { return build(*config.(*C), env) },
	})
}

// Lookup finds a registered connector.
func Lookup(role Role, name string) (Spec, bool) {
	i := slices.IndexFunc(registry, func(s Spec) bool { return s.Role == role && s.Name == name })
	if i < 0 {
		return Spec{}, false
	}
	return registry[i], true
}

// Registered returns every connector, sorted by name and role.
func Registered() []Spec {
	return slices.SortedFunc(slices.Values(registry), func(a, b Spec) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Role, b.Role))
	})
}
