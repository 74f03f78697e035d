package instrument

import (
	"errors"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/internal/tee"
)

// flushEvery bounds what a kill -9 can lose.
const flushEvery = int64(50 * time.Millisecond)

// encoder is the goroutine that reads every loop's ring and feeds the exporters.
type encoder struct {
	rec                  *Recorder
	exporters, observers *tee.Tee
	// unix is the recorder's epoch on the events' clock.
	unix    int64
	flushed int64
	urgent  bool
	// scratch holds each inner event in turn.
	scratch event.Event
}

func newEncoder(r *Recorder) *encoder {
	return &encoder{
		rec:       r,
		exporters: tee.New(r.exporters, r.onError),
		observers: tee.New(r.observers, r.onError),
		unix:      r.epoch.UnixNano(),
	}
}

func (c *encoder) run() {
	r := c.rec
	defer close(r.done)
	for {
		select {
		case <-r.wake:
			c.pass()
		case <-r.closing:
			c.pass()
			for _, l := range r.allLoops() {
				l.out.abandon(r.reason)
			}
			r.err = errors.Join(c.exporters.Close(), c.observers.Close())
			return
		}
	}
}

func (c *encoder) pass() {
	loops := c.rec.allLoops()
	var active *assembler
	stopped := false
	for _, l := range loops {
		now := c.rec.now()
		a := &l.out
		a.loop, a.enc = l, c
		a.read()
		a.tick(now)
		stopped = stopped || a.stopped
		if active == nil && a.turn != nil && !a.stopped {
			active = a
		}
	}
	// A pause is the whole process's, so one loop's trace is enough.
	for _, p := range c.rec.weather.takePauses() {
		if active != nil {
			active.turn.stitcher.Add(&event.Event{Kind: event.Pause, Start: c.unix + p.start, End: c.unix + p.end})
		}
	}
	if stopped {
		c.rec.dropStopped()
	}
	if c.urgent || c.rec.now()-c.flushed >= flushEvery {
		c.flush()
	}
}

func (c *encoder) flush() {
	_, _ = c.exporters.Flush(), c.observers.Flush() // They keep their errors for Close.
	c.flushed, c.urgent = c.rec.now(), false
}

// read takes the records that are published, and no more, so that one busy
// loop cannot keep the encoder from the others.
func (a *assembler) read() {
	for !a.stopped {
		q := a.ring
		next := q.next.Load()
		head, tail := q.head.Load(), q.tail.Load()
		for tail < head && !a.stopped {
			for end := min(head, tail+smallRing); tail < end && !a.stopped; tail++ {
				r := &q.records[tail&uint64(len(q.records)-1)]
				a.take(r)
				if r.extra != nil {
					r.extra = nil
				}
			}
			q.tail.Store(tail)
			select {
			case q.room <- struct{}{}:
			default:
			}
		}
		if next != nil || a.stopped {
			a.enc.rec.ringRecords.Add(-q.budgeted())
			a.ring = next
		}
		if next == nil {
			return
		}
	}
}
