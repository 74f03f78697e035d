package spans

import (
	"bytes"

	"github.com/go-faster/jx"
)

// otlpMember reads a member of an OTLP message. Names with underscores are
// what protojson writes when it is asked for the names of the .proto files.
func (d *decoder) otlpMember(key string) error {
	if key != "resourceSpans" && key != "resource_spans" {
		return d.in.skip()
	}
	return d.in.array(d.resourceSpans)
}

func (d *decoder) resourceSpans() error {
	r := resource{decode: otlpResource}
	var early waiting
	span := func() error {
		if r.text == nil {
			return early.add(&d.in)
		}
		if n := d.compactSpan(d.in.ahead(4 << 10)); n > 0 {
			d.in.pos += n
			return d.finish(&r)
		}
		raw, err := d.in.value()
		if err != nil {
			return err
		}
		return d.otlpSpan(raw, &r)
	}
	err := d.in.object(func(key string) error {
		switch key {
		case "resource":
			raw, err := d.in.value()
			r.text = bytes.Clone(raw)
			return err
		case "scopeSpans", "scope_spans":
			return d.in.array(func() error {
				return d.in.object(func(key string) error {
					if key != "spans" {
						return d.in.skip()
					}
					return d.in.array(span)
				})
			})
		}
		return d.in.skip()
	})
	return early.release(err, func(raw []byte) error { return d.otlpSpan(raw, &r) })
}

func otlpResource(text []byte, add func(key, value []byte)) error {
	j := jx.DecodeBytes(text)
	return members(j, func(key []byte) error {
		if string(key) != "attributes" {
			return j.Skip()
		}
		return pairs(j, "key", "value", add)
	})
}

func (d *decoder) otlpSpan(raw []byte, r *resource) error {
	d.start()
	e, j := d.e, d.parse(raw)
	err := members(j, func(key []byte) error {
		switch string(key) {
		case "attributes":
			return pairs(j, "key", "value", d.setAttr)
		case "events":
			return items(j, func() error { return d.otlpEvent(j) })
		}
		text, err := scalar(j)
		switch string(key) {
		case "name":
			d.setName(d.intern(text))
		case "traceId", "trace_id":
			d.setID(e.TraceID[:], text)
		case "spanId", "span_id":
			d.setID(e.SpanID[:], text)
		case "parentSpanId", "parent_span_id":
			d.setID(e.ParentID[:], text)
		case "startTimeUnixNano", "start_time_unix_nano":
			e.Start = d.integer("its start time", text)
		case "endTimeUnixNano", "end_time_unix_nano":
			e.End = d.integer("its end time", text)
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.finish(r)
}

func (d *decoder) otlpEvent(j *jx.Decoder) error {
	var x spanEvent
	err := members(j, func(key []byte) error {
		if string(key) == "attributes" {
			return pairs(j, "key", "value", collect(&x.attrs))
		}
		text, err := scalar(j)
		switch string(key) {
		case "name":
			x.name = d.intern(text)
		case "timeUnixNano", "time_unix_nano":
			x.time = d.integer("an event's time", text)
		}
		return err
	})
	d.addEvent(x)
	return err
}
