package process

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

const order = `{"id":12345678901234567890,"total":10.50,"status":"paid","user":{"email":"a@b.c","vip":true},"items":[{"sku":"x","n":2},{"sku":"y"}]}`

func build(t testing.TB, settings string, env *connectors.Env) (connectors.Processor, error) {
	var given map[string]any
	if err := yaml.Unmarshal([]byte(settings), &given); err != nil {
		t.Fatal(err)
	}
	c, err := config.NewConnector(connectors.ProcessorRole, given, ".")
	if err != nil {
		return nil, err
	}
	p, err := c.Build(env)
	if err != nil {
		return nil, err
	}
	return p.(connectors.Processor), nil
}

// apply describes what a processor makes of a record with the given value, where "" is a tombstone.
func apply(t testing.TB, settings, value string) string {
	p, err := build(t, settings, &connectors.Env{Report: new(connectors.Report)})
	if err != nil {
		return "refused: " + err.Error()
	}
	r := &connectors.Record{Topic: "orders", Partition: connectors.Partition{Topic: "orders", Index: 2}, Record: connectors.Message{
		Offset: 7, Timestamp: 1772323200000, Key: []byte("k1"), Headers: []connectors.Header{{Key: "raw", Value: []byte{0xff}}, {Key: "h", Value: []byte("v")}},
	}}
	if value != "" {
		r.Value = []byte(value)
	}
	before := fmt.Sprint(r.Record)
	original := r.Record
	keep, err := p.Process(t.Context(), r)
	switch {
	case fmt.Sprint(original) != before:
		return "wrote into the original"
	case err != nil:
		return "bad: " + err.Error()
	case !keep:
		return "dropped"
	case r.Value == nil:
		r.Value = []byte("tombstone")
	}
	return fmt.Sprintf("kept %s key=%s %q %s", r.Topic, r.Key, r.Headers, r.Value)
}

func TestProcessors(t *testing.T) {
	for _, c := range []struct{ settings, value, want string }{
		{`{type: filter, when: 'value.status == "paid" && value.total > 10 && value.items[1].sku == "y"'}`, order, "kept"},
		{`{type: filter, when: 'value.status == "new"'}`, order, "dropped"},
		{`{type: filter, when: 'value.absent?.deep == nil && value["user"].vip'}`, order, "kept"},
		{`{type: filter, when: 'any(value.items, .n == 2) && value[headers.h] == nil'}`, order, "kept"},
		{`{type: filter, when: 'key == "k1" && headers.h == "v" && partition == 2 && offset == 7 && timestamp == date("2026-03-01")'}`, "x", "kept"},
		{`{type: filter, when: 'value.id == 9007199254740993'}`, `{"id":9007199254740992}`, "dropped"},
		{`{type: filter, when: 'value contains "ERROR"'}`, "an ERROR line", "kept"},
		{`{type: filter, when: 'value.total > 10'}`, "", "kept"},
		{`{type: filter, when: 'value != nil && value.total > 10'}`, "", "dropped"},
		{`{type: filter, when: 'value.status == "paid"'}`, `{"status":"paid",`, "bad: value.status == \"paid\": the value is invalid JSON"},
		{`{type: filter, when: 'value.status'}`, order, "bad: value.status: the result is not true or false"},
		{`{type: filter, when: 'vlaue.status == 1'}`, order, "unknown name vlaue, at column 1"},
		{`{type: filter, when: 'offset + 1'}`, order, "when must be a condition"},

		{`{type: route, topic: 'topic + "-" + value.status'}`, order, "kept orders-paid "},
		{`{type: route, topic: 'value.region'}`, order, "kept orders "},
		{`{type: route, topic: 'value.user.email'}`, order, `bad: "a@b.c" is not a topic name`},

		{`{type: set, key: value.id}`, order, "key=12345678901234567890 "},
		{`{type: set, key: '"id-" + string(value.id)'}`, order, "key=id-12345678901234567890 "},
		{`{type: set, key: headers.raw, headers: {h: topic, new: key}}`, "x", "key=\xff " + `[{"raw" "\xff"} {"h" "orders"} {"new" "k1"}] x`},
		{`{type: set, value: '{"n": value.id, "t": value.none ?? value.total}'}`, order, `{"n":12345678901234567890,"t":10.50}`},
		{`{type: set, fields: {a.b: value.n + 1, n: '"<new>"', list.x: key}}`, `{"n":1,"d":1.10,"list":[{},{}]}`, `{"n":"<new>","d":1.10,"list":[{"x":"k1"},{"x":"k1"}],"a":{"b":2}}`},
		{`{type: set, fields: {a: key}}`, "", "tombstone"},
		{`{type: set, fields: {status.x: key}}`, order, "bad: status.x cannot be set"},
		{`{type: set, fields: {a: headers.raw}}`, order, "wrap them in toBase64()"},
		{`{type: set}`, order, "give at least one"},

		{`{type: drop, fields: [user, items.sku, status], headers: [raw]}`, order, `[{"h" "v"}] {"id":12345678901234567890,"total":10.50,"items":[{"n":2},{}]}`},
		{`{type: drop, fields: ['a\.b', l.0]}`, `{"a.b":1,"a":{"b":2},"l":[1,2]}`, ` {"a":{"b":2},"l":[2]}`},
		{`{type: drop, fields: [absent]}`, `{ "a" : 1 }`, ` { "a" : 1 }`},
		{`{type: drop, fields: ['items[0]']}`, order, "want a field of the value"},

		{`{type: mask, fields: [user, total, '*.sku']}`, order, `"total":0,"status":"paid","user":{"email":"***","vip":false},"items":[{"sku":"***","n":2},{"sku":"***"}]}`},
		{`{type: mask, fields: [email]}`, `{"email":"a","em\u0061il":"b"}`, `{"email":"***","email":"***"}`},
		{`{type: mask, fields: [email]}`, `email=a`, "bad: mask: the value is invalid JSON"},
		{`{type: mask, key: true}`, order, "needs hash_key"},
		// The digest is the second test case of RFC 4231.
		{`{type: mask, fields: [a], hash_key: Jefe}`, `{"a":"what do ya want for nothing?"}`, `{"a":"5bdcc146bf60754e6a042426089575c7"}`},
		{`{type: mask, headers: [h], with: x}`, "text", `{"h" "x"}] text`},
	} {
		if got := apply(t, c.settings, c.value); !strings.Contains(got, c.want) {
			t.Errorf("%s on %s\ngives %s\nwant  %s", c.settings, c.value, got, c.want)
		}
	}
}

func TestAFaithfulCopyRefusesWhatItCouldNotRepeat(t *testing.T) {
	for _, settings := range []string{`{type: route, topic: key}`, `{type: filter, when: timestamp < now()}`, `{type: set, headers: {at: now()}}`} {
		if _, err := build(t, settings, &connectors.Env{Faithful: true}); err == nil || !strings.Contains(err.Error(), "backup, restore or mirror") {
			t.Errorf("%s gives %v", settings, err)
		}
	}
}

func TestAMisspeltFieldIsNamed(t *testing.T) {
	report := new(connectors.Report)
	p, _ := build(t, `{type: mask, fields: [user.Email, status]}`, &connectors.Env{Report: report})
	if _, err := p.Process(t.Context(), &connectors.Record{Record: connectors.Message{Value: []byte(order)}}); err != nil || p.(io.Closer).Close() != nil {
		t.Fatal(err)
	}
	if found := report.Findings(); len(found) != 1 || !strings.Contains(found[0].Text, "no field user.Email") {
		t.Errorf("the findings are %v", found)
	}
}

func FuzzEditsKeepJSONValid(f *testing.F) {
	f.Add([]byte(order))
	f.Add([]byte(`[{"a":[[{"b":"secret"}]]},null]`))
	var processors []connectors.Processor
	for _, settings := range []string{`{type: mask, fields: [a.b, user]}`, `{type: drop, fields: ['*.b', a.0]}`, `{type: set, fields: {a.b: 'value.id ?? value[0]'}}`} {
		p, err := build(f, settings, &connectors.Env{Report: new(connectors.Report)})
		if err != nil {
			f.Fatal(err)
		}
		processors = append(processors, p)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, p := range processors {
			r := &connectors.Record{Record: connectors.Message{Value: append([]byte{}, value...)}}
			if _, err := p.Process(t.Context(), r); err == nil && (!json.Valid(r.Value) || !json.Valid(bytes.TrimSpace(value))) {
				t.Fatalf("%q became %q", value, r.Value)
			}
		}
	})
}
