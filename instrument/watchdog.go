package instrument

import (
	"runtime"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

const (
	watchEvery = 10 * time.Millisecond
	// A look at the goroutines stops the world for about dumpCost each. Looks
	// may take a fiftieth of the time, and one look a tenth of the turn so far.
	dumpCost = int64(5 * time.Microsecond)
	dumpDuty = 50
)

// watchdog is the goroutine that looks at running turns. It never waits for an
// exporter, so that when it oversleeps, the process stood still.
type watchdog struct {
	rec      *Recorder
	nextDump int64
	suspects []*Loop
}

// sighting is the watchdog's memory of a loop's running turn.
type sighting struct {
	turn, nextLook int64
	block          block
}

// block is where a turn's goroutine was seen blocked.
type block struct {
	turn  int64
	stack event.Stack
	state string
	times int
	// missed is set if a look was due and could not be afforded.
	missed bool
}

func (w *watchdog) run() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for n := 0; ; n++ {
		select {
		case <-w.rec.closing:
			return
		case <-ticker.C:
		}
		if busy := w.look(); busy || n%int(flushEvery/int64(watchEvery)) == 0 {
			w.rec.wakeEncoder()
		}
	}
}

// look visits every running turn, and reports whether any is long.
func (w *watchdog) look() (long bool) {
	spell := w.rec.weather.observe(w.rec.now)
	now := spell.end
	short := spell.cpu < spell.length()/2 || spell.wanted > spell.cpus
	var oldest int64
	for _, l := range w.rec.allLoops() {
		began := l.live.began.Load()
		if began == 0 {
			continue
		}
		if l.opts.Watch != nil && (w.rec.profiling || now-l.live.busySince.Load() >= sampleAfter) {
			l.opts.Watch(Turn(began))
		}
		age := now - began
		if age < suspectTurn {
			continue
		}
		long = true
		if l.seen.turn != began {
			l.seen = sighting{turn: began, block: block{turn: began}}
		}
		// Look early if the turn may not be running: even a drain that gets on may
		// block in every job. Otherwise look before each stall, if it is stuck.
		stuck := now-l.live.jobBegan.Load() >= int64(watchEvery) && age >= firstStall-2*int64(watchEvery)
		if age >= l.seen.nextLook && !l.live.waiting.Load() && (short || stuck) {
			w.suspects, oldest = append(w.suspects, l), max(oldest, age)
		}
	}
	if len(w.suspects) > 0 {
		w.inspect(now, oldest)
		clear(w.suspects)
		w.suspects = w.suspects[:0]
	}
	return long
}

// inspect finds out which of the suspects are blocked in Go code.
func (w *watchdog) inspect(now, oldest int64) {
	cost := int64(runtime.NumGoroutine()) * dumpCost
	var dump goroutineDump
	if now >= w.nextDump && cost <= oldest/10 {
		dump = dumpGoroutines()
		w.nextDump = now + cost*dumpDuty
	}
	for _, l := range w.suspects {
		b := &l.seen.block
		if b.missed = dump == nil; !b.missed {
			age := now - b.turn
			l.seen.nextLook = age + age/2
			if state, stack := dump.blocked(l); state != "" && l.live.began.Load() == b.turn && !l.live.waiting.Load() {
				b.state, b.stack = state, stack
				b.times++
			}
		}
		l.side.addBlock(*b)
	}
}

// addBlock keeps each turn's latest block, since the encoder may be turns behind.
func (s *side) addBlock(b block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.blocks); n > 0 && s.blocks[n-1].turn == b.turn {
		s.blocks = s.blocks[:n-1]
	}
	s.blocks = append(s.blocks, b)
	s.pending.Store(true)
}
