package event

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"strconv"
	"time"
)

// Type is the type of an attribute's value. Lists and records travel as JSON
// in a string, because every backend keeps strings whole.
type Type uint8

// The types.
const (
	Int Type = iota + 1
	String
	Bool
)

// Key is a span attribute that the model knows. Keys count from 1 up to
// [KeyCount], so an exporter can prepare a table of them.
type Key uint8

// KeyCount is the highest Key.
func KeyCount() int { return len(fields) - 1 }

// KeyOf returns the key with this name, or 0.
func KeyOf(name string) Key { return keys[name] }

// String returns the attribute's name.
func (k Key) String() string { return fields[k].name }

// Type returns the type of the attribute's value.
func (k Key) Type() Type { return fields[k].typ }

// Attr is an attribute. Its value is Str for a String, and otherwise Int,
// which is 1 for a Bool: false is left out, as are all zero values.
type Attr struct {
	Key Key
	Int int64
	Str string
}

// field ties an attribute to its place in an Event. Exactly one accessor is set.
type field struct {
	name   string
	typ    Type
	kinds  kindSet
	int64  func(*Event) *int64
	int    func(*Event) *int
	bool   func(*Event) *bool
	string func(*Event) *string
	json   *jsonAccessor
	// known, if set, tells a zero from an absent value.
	known func(*Event) *bool
}

type jsonAccessor struct {
	encode func(*Event) string
	decode func(*Event, string) error
}

type kindSet uint16

func on(kinds ...Kind) (set kindSet) {
	for _, k := range kinds {
		set |= 1 << k
	}
	return set
}

var keys, keysByKind = indexFields()

func indexFields() (byName map[string]Key, byKind [kindCount][len(parts)][]Key) {
	byName = make(map[string]Key, len(fields))
	key := Key(0)
	for i, part := range parts {
		for _, f := range part {
			key++
			byName[f.name] = key
			for k := range kindCount {
				if f.kinds&on(k) != 0 {
					byKind[k][i] = append(byKind[k][i], key)
				}
			}
		}
	}
	return byName, byKind
}

// AppendAttrs appends the span's attributes to dst, in the order of their keys.
func (e *Event) AppendAttrs(dst []Attr) []Attr {
	for left := e.parts(); left != 0; left &= left - 1 {
		dst = e.appendKeys(dst, keysByKind[e.Kind][bits.TrailingZeros8(left)])
	}
	return dst
}

func (e *Event) appendKeys(dst []Attr, keys []Key) []Attr {
	for _, key := range keys {
		f := &fields[key]
		var n int64
		var s string
		switch {
		case f.int64 != nil:
			n = *f.int64(e)
		case f.string != nil:
			s = *f.string(e)
		case f.int != nil:
			n = int64(*f.int(e))
		case f.bool != nil:
			if *f.bool(e) {
				n = 1
			}
		default:
			s = f.json.encode(e)
		}
		if n != 0 || s != "" || f.known != nil && *f.known(e) {
			dst = append(dst, Attr{Key: key, Int: n, Str: s})
		}
	}
	return dst
}

// SetInt sets an attribute from an integer, or from a Bool as 0 or 1. It does
// nothing for a key of type String.
func (e *Event) SetInt(key Key, n int64) {
	f := &fields[key]
	switch {
	case f.int64 != nil:
		*f.int64(e) = n
	case f.int != nil:
		*f.int(e) = int(n)
	case f.bool != nil:
		*f.bool(e) = n != 0
	}
	if f.known != nil {
		*f.known(e) = true
	}
}

// SetString sets an attribute from text. It takes keys of any type, because
// some backends return numbers and booleans as strings.
func (e *Event) SetString(key Key, s string) error {
	f := &fields[key]
	var err error
	switch {
	case f.string != nil:
		*f.string(e) = s
	case f.json != nil:
		err = f.json.decode(e, s)
	case f.typ == Bool:
		*f.bool(e), err = strconv.ParseBool(s)
	case f.typ == Int:
		var n int64
		n, err = strconv.ParseInt(s, 10, 64)
		e.SetInt(key, n)
	}
	if err != nil {
		return fmt.Errorf("attribute %s: %w", f.name, err)
	}
	return nil
}

func integer(name string, kinds kindSet, at func(*Event) *int64) field {
	return field{name: name, typ: Int, kinds: kinds, int64: at}
}

func flag(name string, kinds kindSet, at func(*Event) *bool) field {
	return field{name: name, typ: Bool, kinds: kinds, bool: at}
}

func text(name string, kinds kindSet, at func(*Event) *string) field {
	return field{name: name, typ: String, kinds: kinds, string: at}
}

func ns(d *time.Duration) *int64 { return (*int64)(d) }

// record maps a value that travels as JSON. The accessor also reports whether
// there is a value.
func record[T any](name string, kinds kindSet, at func(*Event) (*T, bool)) field {
	return field{name: name, typ: String, kinds: kinds, json: &jsonAccessor{
		encode: func(e *Event) string {
			if p, ok := at(e); ok {
				return marshal(p)
			}
			return ""
		},
		decode: func(e *Event, s string) error {
			var v T
			err := json.Unmarshal([]byte(s), &v)
			p, _ := at(e)
			*p = v
			return err
		},
	}}
}

func marshal[T any](v T) string {
	b, _ := json.Marshal(v) //nolint:errchkjson // The model holds only strings, integers and lists of them.
	return string(b)
}
