package instrument

import (
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

const (
	// sampleAfter is how long a loop is busy before it is sampled.
	sampleAfter = int64(10 * time.Millisecond)
	sampleEvery = int64(time.Millisecond)
	// stretchGap is the longest gap between the turns of one busy stretch.
	stretchGap = int64(time.Millisecond)

	// MaxFrames is how many of a stack's innermost frames a sample keeps.
	MaxFrames = 64
)

// resumeSampling moves the sampling clock past the time between two turns.
func (l *Loop) resumeSampling(now int64) {
	switch gap := now - l.ended; {
	case l.task == 1 || gap >= stretchGap && !l.rec.profiling:
		l.live.busySince.Store(now)
		l.sampled = now
		if !l.rec.profiling {
			l.sampled += sampleAfter
		}
	case l.ended-l.sampled > sampleAfter:
		l.sampled = now // A long time that no sample saw is not this turn's.
	default:
		l.sampled += gap
	}
}

// SampleDue reports whether the host should call [Loop.Sample] now. It reads
// the clock, so ask from an interrupt handler or as a slow call returns.
func (l *Loop) SampleDue() bool {
	return l.InTurn() && l.rec.now()-l.sampled >= sampleEvery
}

// Sample records the running stack, innermost frame first, and weights it by
// the time since the last sample. The host may use the slice again.
func (l *Loop) Sample(stack []*event.Place) {
	if !l.InTurn() {
		return
	}
	now := l.rec.now()
	weight := now - l.sampled
	if weight <= 0 {
		return
	}
	if weight > sampleEvery {
		weight -= weight % sampleEvery // A fixed grid: else a long call would also get the tail of what ran before it.
	}
	l.sampled += weight
	for _, p := range stack[:min(len(stack), MaxFrames)] {
		l.next(frameRecord, now).place = p
	}
	r := l.next(sampleRecord, now)
	r.a = weight
	if l.drain.depth > 0 {
		r.flags |= inDrainFlag
	}
	l.in.publish()
}

// Turn identifies a turn to other goroutines. The zero Turn is none.
type Turn int64

// Running returns the turn that is running and whether it is in a drain, from any goroutine.
func (l *Loop) Running() (turn Turn, draining bool) {
	if l == nil {
		return 0, false
	}
	return Turn(l.live.began.Load()), l.live.drainBegan.Load() != 0
}

// Age returns how long ago a turn began, from any goroutine.
func (l *Loop) Age(turn Turn) time.Duration {
	if l == nil {
		return 0
	}
	return time.Duration(l.rec.now() - int64(turn))
}

type sideSamples struct {
	turn    Turn
	samples []event.Sample
	note    string
}

// AddSamples adds stacks to a turn, from any goroutine, and takes the slice
// over. They can name the turn's culprit only if they come before its End.
// note, if set, says why there are no stacks, or no better ones.
func (l *Loop) AddSamples(turn Turn, samples []event.Sample, note string) {
	if l == nil {
		return
	}
	select {
	case <-l.rec.done:
		return
	default:
	}
	l.side.mu.Lock()
	defer l.side.mu.Unlock()
	l.side.samples = append(l.side.samples, sideSamples{turn, samples, note})
	l.side.pending.Store(true)
}

// maxStackNodes bounds a stackTree. In a recursion nearly every stack is new.
const maxStackNodes = 1 << 14

// stackTree sums the samples of a turn by stack.
type stackTree struct {
	// nodes[0] is unused. A path runs from the innermost frame outwards.
	nodes   []stackNode
	index   map[stackEdge]int32
	current int32
}

type stackEdge struct {
	from  int32
	place *event.Place
}

type stackNode struct {
	stackEdge
	inCallback, inDrain time.Duration
}

func (t *stackTree) frame(p *event.Place) {
	if p == nil {
		return
	}
	if t.nodes == nil {
		t.nodes, t.index = make([]stackNode, 1, 8), map[stackEdge]int32{}
	}
	edge := stackEdge{t.current, p}
	if t.current = t.index[edge]; t.current == 0 {
		t.current = int32(len(t.nodes))
		t.index[edge] = t.current
		t.nodes = append(t.nodes, stackNode{stackEdge: edge})
	}
}

func (t *stackTree) sample(weight time.Duration, inDrain bool) {
	switch {
	case t.current == 0:
	case inDrain:
		t.nodes[t.current].inDrain += weight
	default:
		t.nodes[t.current].inCallback += weight
	}
	t.current = 0
}

// take appends the sums to samples and starts afresh. Not during a sample.
func (t *stackTree) take(samples []event.Sample) []event.Sample {
	for i, n := range t.nodes {
		if n.inCallback+n.inDrain == 0 {
			continue
		}
		depth := 0
		for j := int32(i); j != 0; j = t.nodes[j].from {
			depth++
		}
		stack := make(event.Stack, depth)
		for j := int32(i); j != 0; j = t.nodes[j].from {
			depth--
			stack[depth] = *t.nodes[j].place
		}
		if n.inCallback > 0 {
			samples = append(samples, event.Sample{Stack: stack, Time: n.inCallback})
		}
		if n.inDrain > 0 {
			samples = append(samples, event.Sample{Stack: stack, Time: n.inDrain, InDrain: true})
		}
	}
	*t = stackTree{}
	return samples
}
