package stitch

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"

	"github.com/looptrace/looptrace/instrument/event"
)

// IDs is a seed from which one loop's ids are counted, so that a child knows
// its task's id before the task has ended.
type IDs uint64

func derivedIDs(loop *event.Loop, start int64) IDs {
	h := fnv.New64a()
	fmt.Fprint(h, loop.Instance, "\x00", loop.ID, "\x00", start)
	return IDs(h.Sum64() | 1)
}

// The streams of ids that one seed gives.
const (
	taskStream = iota
	spanStream
	traceHighStream
	traceLowStream
	streams
)

// nth is SplitMix64's finalizer, which never maps two inputs to one output.
func (ids IDs) nth(n int64, stream uint64) uint64 {
	x := uint64(ids) + uint64(n)*streams + stream
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Task returns the span id of a turn.
func (ids IDs) Task(task int64) (id event.SpanID) {
	binary.BigEndian.PutUint64(id[:], ids.nth(task, taskStream))
	return id
}

func (ids IDs) span(n int64) (id event.SpanID) {
	binary.BigEndian.PutUint64(id[:], ids.nth(n, spanStream))
	return id
}

// Trace returns the nth trace id. A Stitcher's first segment has number 0, and
// it never uses a negative number.
func (ids IDs) Trace(n int64) (id event.TraceID) {
	binary.BigEndian.PutUint64(id[:8], ids.nth(n, traceHighStream))
	binary.BigEndian.PutUint64(id[8:], ids.nth(n, traceLowStream))
	return id
}
