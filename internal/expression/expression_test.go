package expression

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"lifeboat/connectors"
)

func evaluate(text, value string) string {
	var e Expression
	if err := e.UnmarshalText([]byte(text)); err != nil {
		return "refused: " + err.Error()
	}
	result, err := e.JSON(&connectors.Record{Record: connectors.Message{Value: []byte(value)}})
	if err != nil {
		return "bad: " + strings.TrimPrefix(err.Error(), text+": ")
	}
	return string(result)
}

func TestResults(t *testing.T) {
	const doc = `{"n":3,"o":{"n":4},"ids":[1,12345678901234567890],"prices":[0.1,2.50],"half":"\ud800","m":{"c":1,"a":2,"d":3,"b":4}}`
	for text, want := range map[string]string{
		`1 < value.n < 5`:                   "true",
		`1 < value.o.n < 4`:                 "false",
		`1 < len(map(value.ids, #)) < 5`:    "true",
		`value.n in 1..5`:                   "true",
		`value.o?.n`:                        "4",
		`value.ids[1]`:                      "12345678901234567890",
		`value.ids[-1] > 1`:                 "true",
		`value.ids[-1]`:                     "bad: the result holds a number with more digits",
		`filter(value.ids, # > 1)`:          "bad: the result holds a number with more digits",
		`let id = value.ids[1]; string(id)`: "bad: the result holds a number with more digits",
		`map(value.prices, # * 2)`:          "[0.2,5]",
		`sum(value.prices, #)`:              "2.6",
		`value.half`:                        "bad: invalid JSON: a string holds half",
		`[keys(value.m), values(value.m)]`:  `[["a","b","c","d"],[2,4,1,3]]`,
		`fromPairs(toPairs(value.o)).n`:     "4",
		`$env.value`:                        "refused: $env",
	} {
		if got := evaluate(text, doc); !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestACostlyExpressionIsCutOff(t *testing.T) {
	doc := fmt.Sprintf(`{"n":1000000000000,"list":[0%s]}`, strings.Repeat(",0", 100_000))
	for _, text := range []string{
		`any(value.list, any(value.list, # > 0))`,
		`let list = value.list; any(list, any(list, # > 0))`,
		`let list = value.list; map(list, list)`,
		`let list = value.list; toJSON(map(list, list))`,
		`reduce(value.list, #acc + #acc, "x")`,
		`replace(value, "0", value)`,
		`map(1..value.n, #)`,
	} {
		if got := evaluate(text, doc); !strings.Contains(got, "steps on this record") && !strings.Contains(got, "budget exceeded") {
			t.Errorf("%s gives %.100s", text, got)
		}
	}
}

func TestALargeRecordIsWithinTheLimits(t *testing.T) {
	doc := fmt.Sprintf(`{"o":{"text":%q}}`, strings.Repeat("x", 7<<20))
	if got := evaluate(`len(toBase64(value)) > len(string(value.o))`, doc); got != "true" {
		t.Error(got)
	}
}

func FuzzExpression(f *testing.F) {
	f.Add(`{a: value.a[0] ?? key, b: map(value.a, string(#))}`, `{"a":[1.5,"x"]}`)
	f.Add(`1 < value.n <= 2 ? keys(value.o) : headers.x`, `{"n":2,"o":{"b":1,"a":2}}`)
	f.Fuzz(func(t *testing.T, text, value string) {
		got := evaluate(text, value)
		if strings.HasPrefix(got, "refused: ") || strings.HasPrefix(got, "bad: ") || strings.Contains(text, "now") || strings.Contains(text, "_") {
			return
		}
		if again := evaluate(text, value); !json.Valid([]byte(got)) || again != got {
			t.Fatalf("%s on %s gives %s, and then %s", text, value, got, again)
		}
	})
}
