package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// A setting is one value of a config, with the tags that govern it.
type setting struct {
	Field
	value any
}

// flatten lists the settings within v by their paths.
func flatten(v any) map[string]setting {
	all := map[string]setting{}
	collect(all, reflect.ValueOf(v), place{})
	return all
}

func collect(all map[string]setting, v reflect.Value, at place) {
	if !v.IsValid() {
		return
	}
	if c, ok := v.Interface().(Connector); ok {
		all[at.child("type").path] = setting{value: c.Spec.Name}
		collect(all, reflect.ValueOf(c.Settings), at)
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer || kind == reflect.Interface:
		if !v.IsNil() {
			all[at.path] = setting{value: true} // an empty `tls:` means something
			collect(all, v.Elem(), at)
		}
	case IsScalar(v.Type()):
		all[at.path] = setting{at.Field, v.Interface()}
	case kind == reflect.Struct && len(Fields(v.Type())) > 0:
		for _, f := range Fields(v.Type()) {
			collect(all, v.FieldByIndex(f.Index), place{f, at.path}.child(f.Key))
		}
	case kind == reflect.Slice:
		for i := range v.Len() {
			collect(all, v.Index(i), at.child(fmt.Sprint(i)))
		}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			collect(all, value, at.child(fmt.Sprint(key)))
		}
	default:
		all[at.path] = setting{at.Field, v.Interface()}
	}
}

// Same reports whether two parts of configs hold the same settings.
func Same[T any](a, b T) bool {
	return maps.EqualFunc(flatten(a), flatten(b), func(x, y setting) bool { return reflect.DeepEqual(x.value, y.value) })
}

// SamePipeline reports whether a pipeline, and every cluster that it names, is the same in both configs.
func (c *Config) SamePipeline(other *Config, name string) bool {
	p := c.Pipelines[name]
	return Same(p, other.Pipelines[name]) && !slices.ContainsFunc(p.Clusters(), func(cluster string) bool {
		return !Same(c.Clusters[cluster], other.Clusters[cluster])
	})
}

// CheckReload reports what differs in next that only a restart can change.
func (c *Config) CheckReload(next *Config) error {
	var fixed []string
	was, now := *c.Console(), *next.Console()
	was.Token, now.Token = "", ""
	for what, same := range map[string]bool{"memory": c.Memory == next.Memory, "state_dir": c.StateDir == next.StateDir, "http, other than its token,": was == now} {
		if !same {
			fixed = append(fixed, what)
		}
	}
	for _, name := range slices.Concat(keys(c.Clusters), keys(next.Clusters)) {
		if !Same(cmp.Or(c.Clusters[name], new(Cluster)).Embedded, cmp.Or(next.Clusters[name], new(Cluster)).Embedded) {
			fixed = append(fixed, "the embedded cluster "+name)
		}
	}
	if len(fixed) > 0 {
		return fmt.Errorf("%s can be changed only by a restart", slices.Min(fixed))
	}
	return nil
}

// Clusters returns the names of the clusters that the pipeline uses, sorted.
func (p *Pipeline) Clusters() []string {
	names := map[string]bool{}
	for _, s := range flatten(p) {
		if name, _ := s.value.(string); s.Ref == "cluster" && name != "" {
			names[name] = true
		}
	}
	return keys(names)
}

// Fingerprint is the same for workers that can share the pipeline. It leaves out
// secrets, files' paths and clusters' addresses, which may differ between
// machines, and settings at their zero values, which a release may add.
func (p *Pipeline) Fingerprint() string {
	all, hash := flatten(p), sha256.New()
	for _, path := range keys(all) {
		if s := all[path]; !s.Secret && !s.Path && !reflect.ValueOf(s.value).IsZero() {
			value, _ := json.Marshal(s.value) // one that has no JSON form counts only as present
			if named, ok := s.value.(fmt.Stringer); ok {
				value = []byte(named.String())
			}
			fmt.Fprintf(hash, "%q=%s\n", path, value)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// Digest identifies the values of some of a connector's settings, without revealing them.
func (c *Connector) Digest(keys ...string) string {
	all, hash := flatten(c.Settings), sha256.New()
	for _, key := range keys {
		fmt.Fprintf(hash, "%v\x00", all[key].value)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// Text returns a connector's setting, or "" if it is absent, secret or not text.
func (c *Connector) Text(key string) string {
	s := flatten(c.Settings)[key]
	if text, ok := s.value.(string); ok && !s.Secret {
		return text
	}
	return ""
}
