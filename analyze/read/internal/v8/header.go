package v8

import (
	"cmp"
	"errors"

	"github.com/go-faster/jx"
)

// A batch of headers is handed on when it is full, or holds batchBytes of arguments.
const (
	batchHeaders = 512
	batchBytes   = 256 << 10
)

// readEvents decodes headers, while another goroutine decodes and keeps the
// events that matter. Two batches go back and forth between them.
func (t *trace) readEvents(d *jx.Decoder, in *meter) error {
	full, free := make(chan []header, 2), make(chan []header, 2)
	free <- make([]header, 0, batchHeaders)
	var addErr error // set before free is closed
	go func() {
		defer close(free)
		for batch := range full {
			for i := range batch {
				if addErr = t.add(&batch[i]); addErr != nil {
					return
				}
			}
			free <- batch[:0]
		}
	}()

	batch, size := make([]header, 0, batchHeaders), 0
	var h *header
	field := func(d *jx.Decoder, key []byte) error { return h.readField(d, key) }
	err := d.Arr(func(d *jx.Decoder) error {
		in.reset()
		if next := d.Next(); next != jx.Object && next != jx.Invalid {
			return errors.New("a trace event is not an object")
		}
		h = &batch[:len(batch)+1][len(batch)]
		if cap(h.id)+cap(h.args) > batchBytes/16 {
			h.id, h.args = nil, nil
		}
		*h = header{tdur: -1, id: h.id[:0], args: h.args[:0]}
		if err := d.ObjBytes(field); err != nil {
			return err
		}
		if t.count++; h.kind != ignored {
			batch, size = batch[:len(batch)+1], size+len(h.id)+len(h.args)
		}
		if len(batch) < batchHeaders && size < batchBytes {
			return nil
		}
		next, ok := <-free
		if !ok {
			batch = nil
			return addErr
		}
		full <- batch
		batch, size = next, 0
		return nil
	})
	full <- batch
	close(full)
	for range free { // This waits for the goroutine.
	}
	t.failed = addErr != nil
	return cmp.Or(addErr, err)
}

// header is a trace event whose arguments are not decoded yet.
type header struct {
	threadID
	kind      kind
	named     bool
	phase     byte
	ts, dur   instant
	tts, tdur instant // on the thread's CPU clock
	id, args  []byte
}

func (h *header) readField(d *jx.Decoder, key []byte) (err error) {
	if h.named && h.kind == ignored {
		return d.Skip()
	}
	var s []byte
	switch string(key) {
	case "name":
		s, err = d.StrBytes()
		h.kind, h.named = kindOf(s), true
	case "ph":
		if s, err = d.StrBytes(); len(s) > 0 {
			h.phase = s[0]
		}
	case "pid":
		h.pid, err = integer(d)
	case "tid":
		h.tid, err = integer(d)
	case "ts":
		h.ts, err = micros(d)
	case "dur":
		h.dur, err = micros(d)
	case "tts":
		h.tts, err = micros(d)
	case "tdur":
		h.tdur, err = micros(d)
	case "id":
		h.id, err = d.RawAppend(h.id)
	case "args":
		h.args, err = d.RawAppend(h.args)
	default:
		err = d.Skip()
	}
	return err
}
