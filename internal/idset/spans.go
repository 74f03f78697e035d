package idset

import (
	"hash/maphash"

	"github.com/looptrace/looptrace/instrument/event"
)

// MaxUnnumbered is how many spans with no number a [Spans] remembers.
const MaxUnnumbered = 400_000

var seed = maphash.MakeSeed()

// Spans tells the first delivery of a span from its repeats. Its zero value has
// seen none.
type Spans struct {
	// ids holds a hash for each span that its producer did not number.
	ids map[uint64]struct{}
	// Overflowed is set once such a span could not be remembered.
	Overflowed bool
}

// Add reports whether e is new. numbers holds the numbers seen in its loop.
func (s *Spans) Add(numbers *Set, e *event.Event) bool {
	if e.Seq != 0 {
		return numbers.Add(e.Seq)
	}
	if e.SpanID == (event.SpanID{}) {
		return true
	}
	// Jaeger cuts times to microseconds, and its copy is the same span.
	id := maphash.Comparable(seed, struct {
		trace event.TraceID
		span  event.SpanID
		start int64
	}{e.TraceID, e.SpanID, e.Start / 1000})
	if _, seen := s.ids[id]; seen {
		return false
	}
	if s.ids == nil {
		s.ids = map[uint64]struct{}{}
	}
	if s.Overflowed = len(s.ids) == MaxUnnumbered; !s.Overflowed {
		s.ids[id] = struct{}{}
	}
	return true
}
