package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// IsScalar reports whether a value of type t is written as one piece of text.
func IsScalar(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		t.Kind() == reflect.String || t.Kind() == reflect.Bool || zero.CanInt() || zero.CanUint() || zero.CanFloat()
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at place) {
	if n.Kind != yaml.ScalarNode {
		d.failf(n, at, "want a single value, not a list or a map; text that starts with { or [ needs quotes")
		return
	}
	text, err := d.expanded(n.Value)
	if err != nil {
		d.failf(n, at, "%w", err)
		return
	}
	if text, err = d.applyTags(text, at.Field); err == nil {
		err = setScalar(v, text)
	}
	switch {
	case err == nil:
	case at.Secret:
		d.failf(n, at, "the value is not valid")
	case text != n.Value && text != "":
		d.failf(n, at, "%.80q: %s", n.Value, strings.ReplaceAll(err.Error(), strconv.Quote(text), "its value"))
	default:
		d.failf(n, at, "%.80q: %w", n.Value, err)
	}
}

func (d *decoder) applyTags(text string, f Field) (string, error) {
	if len(f.Enum) > 0 {
		i := slices.IndexFunc(f.Enum, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return text, errors.New(Suggest(text, f.Enum))
		}
		return f.Enum[i], nil
	}
	if names, checked := d.known[f.Ref]; checked && !slices.Contains(names, text) {
		return text, fmt.Errorf("no such name is under `%ss`; %s", f.Ref, Suggest(text, names))
	}
	if f.Path && text != "" && text != "-" && !filepath.IsAbs(text) {
		return filepath.Abs(filepath.Join(d.dir, text))
	}
	return text, nil
}

func setScalar(v reflect.Value, text string) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = ParseDuration(text)
	case *time.Time:
		if *target, err = time.Parse(time.RFC3339, text); err != nil {
			err = errors.New("want a time with a zone, such as 2026-03-01T02:00:00Z")
		}
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	default:
		err = setBasic(v, text)
	}
	return err
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setBasic(v reflect.Value, text string) error {
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		if !ok {
			return errors.New("want true or false")
		}
		v.SetBool(b)
	case v.CanInt():
		n, err := strconv.ParseInt(digits, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("want a whole number up to %d", int64(math.MaxInt64)>>(64-v.Type().Bits()))
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(digits, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("want a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-v.Type().Bits()))
		}
		v.SetUint(n)
	case v.CanFloat():
		n, err := strconv.ParseFloat(digits, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("want a number")
		}
		v.SetFloat(n)
	default:
		return fmt.Errorf("a %s cannot be set from text", v.Type())
	}
	return nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// ParseDuration reads a length of time that is not negative, such as 90s or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	var days time.Duration
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1])
		days, text = time.Duration(n)*24*time.Hour, "0s"+m[2]
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || days+rest < 0 {
		return 0, errors.New("want a duration with a unit, such as 500ms, 30s, 5m, 12h or 7d")
	}
	return days + rest, nil
}
