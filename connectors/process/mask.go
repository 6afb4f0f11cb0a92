package process

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"slices"
	"strconv"
	"sync"

	"lifeboat/connectors"
	"lifeboat/internal/jsonedit"
	"lifeboat/internal/jsonscan"
)

func init() {
	connectors.RegisterProcessor(connectors.Info{
		Name:    "mask",
		Summary: "Hides the content of fields, headers or the key, and keeps each field's JSON type.",
	}, newMask)
}

type maskConfig struct {
	Fields  []jsonedit.Path `yaml:"fields" doc:"Fields of the value, named as for drop. Text becomes the with setting, numbers 0 and booleans false; objects and arrays are masked throughout."`
	Headers []string        `yaml:"headers" doc:"Names of headers."`
	Key     bool            `yaml:"key" doc:"Mask the record's key too. It needs hash_key, so that keys stay distinct."`
	With    string          `yaml:"with" doc:"What replaces text."`
	HashKey string          `yaml:"hash_key" secret:"true" doc:"Replace text and numbers by their HMAC-SHA256 under this secret, so that equal values stay equal."`
}

func (c *maskConfig) Defaults() { c.With = "***" }

func (c *maskConfig) Validate() error {
	switch {
	case len(c.Fields)+len(c.Headers) == 0 && !c.Key:
		return errors.New("give fields, headers or key to mask")
	case c.Key && c.HashKey == "":
		return errors.New("masking the key needs hash_key, or every record would get the same key")
	}
	return nil
}

type mask struct {
	*fieldEditor
	config maskConfig
	macs   sync.Pool
}

func newMask(c maskConfig, env *connectors.Env) (connectors.Processor, error) {
	m := &mask{config: c}
	m.macs.New = func() any { return hmac.New(sha256.New, []byte(c.HashKey)) }
	m.fieldEditor = newFieldEditor("mask", c.Fields, jsonedit.Leaves(m.leaf), env)
	return m, nil
}

func (m *mask) Process(_ context.Context, r *connectors.Record) (bool, error) {
	if m.config.Key && r.Key != nil {
		r.Key = m.text(r.Key)
	}
	if len(m.config.Headers) > 0 {
		r.Headers = slices.Clone(r.Headers)
		for i, h := range r.Headers {
			if h.Value != nil && slices.Contains(m.config.Headers, h.Key) {
				r.Headers[i].Value = m.text(h.Value)
			}
		}
	}
	return true, m.edit(r)
}

func (m *mask) leaf(dst, old []byte) []byte {
	switch jsonscan.KindOf(old) {
	case jsonscan.String:
		if text, err := jsonscan.Unquote(old); err == nil {
			old = text
		}
		return jsonscan.AppendString(dst, m.text(old))
	case jsonscan.Number:
		if m.config.HashKey == "" {
			return append(dst, '0')
		}
		return strconv.AppendUint(dst, binary.BigEndian.Uint64(m.sum(old))>>11, 10) // 53 bits survive any JSON reader
	case jsonscan.Bool:
		return append(dst, "false"...)
	default:
		return append(dst, old...)
	}
}

func (m *mask) text(old []byte) []byte {
	if m.config.HashKey == "" {
		return append([]byte{}, m.config.With...)
	}
	return hex.AppendEncode(nil, m.sum(old)[:16])
}

func (m *mask) sum(content []byte) []byte {
	mac := m.macs.Get().(hash.Hash)
	defer m.macs.Put(mac)
	mac.Reset()
	mac.Write(content)
	return mac.Sum(nil)
}
