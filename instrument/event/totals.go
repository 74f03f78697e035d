package event

import (
	"maps"
	"math/bits"
	"slices"
	"time"
)

// Totals counts what ran.
type Totals struct {
	Tasks      int64         `json:"tasks,omitempty"`
	Drains     int64         `json:"drains,omitempty"`
	Jobs       int64         `json:"jobs,omitempty"`
	Reentrants int64         `json:"reentrant_drains,omitempty"`
	Checks     int64         `json:"rejection_checks,omitempty"`
	Busy       time.Duration `json:"busy_ns,omitempty"`
}

// Count adds one event. Jobs and busy time are counted from tasks alone.
func (t *Totals) Count(e *Event) {
	switch e.Kind {
	case Task:
		t.Tasks++
		t.Jobs += e.Jobs
		t.Busy += e.Duration()
	case Drain:
		t.Drains++
	case Reentrant:
		t.Reentrants++
	case RejectionCheck:
		t.Checks++
	default:
	}
}

// Add adds other totals.
func (t *Totals) Add(u Totals) {
	t.Tasks += u.Tasks
	t.Drains += u.Drains
	t.Jobs += u.Jobs
	t.Reentrants += u.Reentrants
	t.Checks += u.Checks
	t.Busy += u.Busy
}

// Folded stands for the healthy spans that were left out of a segment. What
// ran is the spans that are present, plus Folded.
type Folded struct {
	Totals
	Turns Histogram `json:"turns,omitempty"`
	Waits Histogram `json:"waits,omitempty"`
}

// Histogram counts durations by [Bucket].
type Histogram map[int]int64

// Buckets is the number of histogram buckets.
const Buckets = 61 << 3

// Bucket returns the histogram bucket of d. There are eight to each doubling,
// so a bucket's middle is within 7% of all that it holds.
func Bucket(d time.Duration) int {
	if d < 8 {
		return int(max(d, 0))
	}
	shift := bits.Len64(uint64(d)) - 4
	return shift<<3 + int(d>>shift)
}

// BucketStart returns the shortest duration in a bucket.
func BucketStart(bucket int) time.Duration {
	bucket = min(max(bucket, 0), Buckets-1)
	if bucket < 8 {
		return time.Duration(bucket)
	}
	return time.Duration(8+bucket&7) << (bucket>>3 - 1)
}

// Quantile returns the middle of the bucket that holds quantile q, from 0 to 1.
func (h Histogram) Quantile(q float64) time.Duration {
	var total, seen int64
	for _, n := range h {
		total += n
	}
	for _, b := range slices.Sorted(maps.Keys(h)) {
		if seen += h[b]; float64(seen) >= q*float64(total) {
			return BucketStart(b) + (BucketStart(b+1)-BucketStart(b))/2
		}
	}
	return 0
}
