package spans

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// Stacks and tallies travel as JSON inside a string, and are most of a busy
// loop's trace. The fast path reads them in place, still escaped, and decodes
// each distinct frame once.

var (
	stackKey   = event.KeyOf("eventloop.stack")
	samplesKey = event.KeyOf("eventloop.samples")
	topKey     = event.KeyOf("eventloop.top")
)

// compactRecord sets an attribute that holds frames, from the string that is
// open at the start of text. It returns nil if it cannot.
func (d *decoder) compactRecord(key event.Key, text []byte) []byte {
	switch e := d.e; key {
	case stackKey:
		e.Stack, text = d.compactStack(text)
	case samplesKey:
		e.Samples, text = list(&d.compact.samples, text, d.compactSample)
	case topKey:
		e.Top, text = list(&d.compact.tallies, text, d.compactTally)
	default:
		return nil
	}
	return after(text, `"`)
}

// list reads a list that is not empty, by way of scratch.
func list[T any](scratch *[]T, text []byte, item func([]byte) (T, []byte)) ([]T, []byte) {
	items := (*scratch)[:0]
	for text = after(text, "["); text != nil && len(items) < maxItems; text = after(text, ",") {
		var x T
		x, text = item(text)
		items = append(items, x)
		if rest := after(text, "]"); rest != nil {
			*scratch = items
			return slices.Clone(items), rest
		}
	}
	return nil, nil
}

func (d *decoder) compactStack(text []byte) (event.Stack, []byte) {
	return list(&d.compact.stack, text, d.compactFrame)
}

func (d *decoder) compactFrame(text []byte) (event.Place, []byte) {
	frame := text[:bytes.IndexByte(text, '}')+1]
	at, ok := d.compact.frames.get(frame)
	if !ok {
		if at, ok = d.decodeFrame(frame); !ok {
			return at, nil
		}
		d.compact.frames.put(string(frame), at)
	}
	return at, text[len(frame):]
}

func (d *decoder) decodeFrame(escaped []byte) (at event.Place, ok bool) {
	if after(escaped, "{") == nil || stringEnd(escaped) != 0 {
		return at, false
	}
	text, err := d.parse(slices.Concat([]byte(`"`), escaped, []byte(`"`))).StrBytes()
	ok = err == nil && json.Unmarshal(text, &at) == nil
	return at, ok
}

func (d *decoder) compactSample(text []byte) (s event.Sample, rest []byte) {
	s.Stack, text = d.compactStack(after(text, `{\"stack\":`))
	ns, text := optionalInt(text, `,\"time_ns\":`)
	if rest = after(text, `,\"in_drain\":true`); rest != nil {
		s.InDrain, text = true, rest
	}
	s.Time = time.Duration(ns)
	return s, after(text, "}")
}

func (d *decoder) compactTally(text []byte) (t event.Tally, rest []byte) {
	t.Place, text = d.compactFrame(after(text, `{\"place\":`))
	t.Count, text = optionalInt(text, `,\"count\":`)
	ns, text := optionalInt(text, `,\"time_ns\":`)
	t.Time = time.Duration(ns)
	return t, after(text, "}")
}

func optionalInt(text []byte, key string) (int64, []byte) {
	if value := after(text, key); value != nil {
		return number(value)
	}
	return 0, text
}
