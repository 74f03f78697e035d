package analyze

import (
	"math"
	"math/bits"
	"time"
)

const (
	// stripCells is the length of the summary's activity strip.
	stripCells = 64
	bins       = 2048
)

// activity sums busy time by when it was spent, without knowing how long the
// run is. Its bins are aligned to their own width, which doubles whenever the
// run outgrows them, so the sums come out the same in any order.
type activity struct {
	// busy is a ring: the bin of time t is (t >> shift) % bins.
	busy        [bins]time.Duration
	shift       uint
	first, last int64
	used        bool
}

// add spreads busy time evenly from start to end.
func (a *activity) add(start, end int64, busy time.Duration) {
	if start < 0 || end <= start || busy <= 0 {
		return
	}
	if !a.used {
		a.first, a.last, a.used = start, start, true
	}
	for max(a.last, end)>>a.shift-min(a.first, start)>>a.shift >= bins {
		a.widen()
	}
	a.first, a.last = min(a.first, start), max(a.last, end)

	// Each bin gets the difference of two running totals, so no rounding is lost.
	var spent time.Duration
	for bin := start >> a.shift; bin < end>>a.shift; bin++ {
		hi, lo := bits.Mul64(uint64(busy), uint64((bin+1)<<a.shift-start))
		upTo, _ := bits.Div64(hi, lo, uint64(end-start))
		a.busy[bin%bins] += time.Duration(upTo) - spent
		spent = time.Duration(upTo)
	}
	a.busy[end>>a.shift%bins] += busy - spent
}

func (a *activity) widen() {
	var wider [bins]time.Duration
	for bin := a.first >> a.shift; bin <= a.last>>a.shift; bin++ {
		wider[bin>>1%bins] += a.busy[bin%bins]
	}
	a.busy = wider
	a.shift++
}

// strip divides the time from start to end, and returns the busy share of each
// part, averaged over the loops.
func (a *activity) strip(start, end int64, loops int) []float64 {
	if !a.used || end <= start {
		return nil
	}
	cells := make([]float64, stripCells)
	cell := float64(end-start) / stripCells
	for bin := a.first >> a.shift; bin <= a.last>>a.shift; bin++ {
		binStart := bin << a.shift
		from := float64(max(binStart, a.first) - start)
		to := float64(binStart-start) + float64(min(1<<a.shift, a.last-binStart))
		for i := max(int(from/cell), 0); i < stripCells && float64(i)*cell < to && from < to; i++ {
			overlap := min(to, float64(i+1)*cell) - max(from, float64(i)*cell)
			cells[i] += float64(a.busy[bin%bins]) * overlap / (to - from)
		}
	}
	for i, busy := range cells {
		cells[i] = share(busy, cell*float64(loops))
	}
	return cells
}

// share returns part/whole to three places. A part that is not nothing never
// rounds to nothing.
func share(part, whole float64) float64 {
	if part <= 0 || whole <= 0 {
		return 0
	}
	return min(max(math.Round(part/whole*1000), 1), 1000) / 1000
}
