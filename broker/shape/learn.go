package shape

import (
	"bytes"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Of learns the shape of an empty request of kmsg's, at the version that it is set to.
// It changes one field at a time and sees what that does to the encoding.
func Of(request kmsg.Request) *Shape {
	version := request.GetVersion()
	root := reflect.ValueOf(request).Elem()
	setDefault(root)
	request.SetVersion(version)
	return &Shape{learner{request}.record(root), request.IsFlexible()}
}

func setDefault(v reflect.Value) {
	if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
		d.Default()
	}
}

type learner struct{ request kmsg.Request }

func (l learner) size() int { return len(l.request.AppendTo(nil)) }

func (l learner) record(v reflect.Value) field {
	f := field{kind: record}
	for i := range v.NumField() {
		if name := v.Type().Field(i).Name; name == "Version" || name == "UnknownTags" {
			continue
		}
		if part := l.field(v.Field(i)); part.kind != absent {
			f.parts = append(f.parts, part)
		}
	}
	return f
}

// field leaves v as it found it. A tagged field is not sent while it has its
// default, so changing it adds more bytes than the change itself explains.
func (l learner) field(v reflect.Value) field {
	saved := reflect.New(v.Type()).Elem()
	saved.Set(v)
	defer v.Set(saved)
	switch value := v.Addr().Interface().(type) {
	case *string:
		return l.sized(text, func() { *value += "a" })
	case **string:
		return l.sized(text, func() { *value = new("a") })
	case *[]byte:
		return l.sized(blob, func() { *value = []byte{0} })
	}
	switch v.Kind() {
	case reflect.Slice:
		return l.array(v)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setDefault(v.Elem())
		if inner := l.field(v.Elem()); inner.kind != absent {
			return field{kind: optional, parts: []field{inner}}
		}
	case reflect.Struct:
		if f := l.record(v); len(f.parts) > 0 {
			return f
		}
	default:
		return l.fixed(v)
	}
	return field{}
}

func (l learner) sized(k kind, addByte func()) field {
	before := l.size()
	if addByte(); l.size() != before+1 {
		return field{}
	}
	return field{kind: k}
}

func (l learner) array(v reflect.Value) field {
	var sizes [3]int
	for n := range sizes {
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			setDefault(v.Index(i))
		}
		sizes[n] = l.size()
	}
	if each := sizes[2] - sizes[1]; each == 0 || sizes[1]-sizes[0] != each {
		return field{}
	}
	return field{kind: array, parts: []field{l.field(v.Index(0))}}
}

func (l learner) fixed(v reflect.Value) field {
	before := l.request.AppendTo(nil)
	switch {
	case v.CanInt():
		v.SetInt(v.Int() ^ 1)
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.Array: // an id
		v.Index(0).SetUint(1)
	case v.CanUint():
		v.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	}
	if after := l.request.AppendTo(nil); len(after) != len(before) || bytes.Equal(after, before) {
		return field{}
	}
	return field{kind: fixed, size: int(v.Type().Size())}
}
