package instrument

import (
	"runtime/metrics"
	"slices"
	"sort"
	"sync"
	"time"
)

const (
	// minPause is the shortest standstill that counts as a pause.
	minPause = int64(40 * time.Millisecond)
	// cpuClockSlack is how far the process's CPU clock may lag.
	cpuClockSlack = 4 * time.Millisecond
	maxSpells     = 1024
	// passers is how many goroutines of the recorder and a probe may wake for a
	// moment. On a single CPU they all do so as the running one is preempted,
	// which is just when the line is counted.
	passers = 4
)

// weather is the recent history of the whole process: when it stood still, how
// much CPU it got, and how many goroutines wanted one.
type weather struct {
	mu        sync.Mutex
	at        int64
	cpu       time.Duration
	spells    []spell
	pauses    []spell
	scheduler [3]metrics.Sample
}

// spell is the time between two readings.
type spell struct {
	start, end  int64
	cpu, paused time.Duration
	// wanted goroutines were ready to run on cpus CPUs.
	wanted, cpus int64
}

func (s spell) length() time.Duration { return time.Duration(s.end - s.start) }

// observe takes a reading, and returns the spell that it ends.
func (w *weather) observe(clock func() int64) spell {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.observeLocked(clock)
}

func (w *weather) observeLocked(clock func() int64) spell {
	now, cpu := clock(), processCPU()
	s := spell{start: w.at, end: now, cpu: cpu - w.cpu}
	w.at, w.cpu = now, cpu
	if s.start == 0 {
		return s
	}
	// The watchdog overslept, and nothing else ran meanwhile.
	if still := s.length() - watchEvery - s.cpu; int64(still) >= minPause && s.cpu <= 2*watchEvery+s.length()/20 {
		s.paused = s.length() - min(s.cpu, watchEvery)
		if len(w.pauses) < maxSpells {
			w.pauses = append(w.pauses, spell{start: now - int64(s.paused), end: now})
		}
	}
	if s.paused > 0 || s.cpu >= s.length()/50 { // An idle process has no queue.
		s.wanted, s.cpus = w.demand()
	}
	if len(w.spells) == maxSpells {
		w.spells = slices.Delete(w.spells, 0, maxSpells/4)
	}
	w.spells = append(w.spells, s)
	return s
}

func (w *weather) demand() (wanted, cpus int64) {
	m := &w.scheduler
	m[0].Name, m[1].Name = "/sched/goroutines/running:goroutines", "/sched/goroutines/runnable:goroutines"
	m[2].Name = "/sched/gomaxprocs:threads"
	metrics.Read(m[:])
	return int64(m[0].Value.Uint64()+m[1].Value.Uint64()) - 1, int64(m[2].Value.Uint64()) // Less the reader.
}

func (w *weather) takePauses() []spell {
	w.mu.Lock()
	defer w.mu.Unlock()
	pauses := w.pauses
	w.pauses = nil
	return pauses
}

// climate sums the weather over one turn.
type climate struct {
	until int64 // 0 before the first sum
	// cpu is the most that the process can have used during the turn.
	cpu    time.Duration
	paused time.Duration
	// crowded is the time that a goroutine spent in line, if all got a fair share.
	crowded time.Duration
	// queued is the part of crowded that passers cannot explain.
	queued time.Duration
	rivals int64
	// thronged is set if more were ever in line than the collector and the
	// recorder can account for.
	thronged bool
	counted  int64 // the end of the last spell whose cpu was added
}

// extend carries the sum for a turn that began at began on to now.
func (c *climate) extend(r *Recorder, began, now int64) {
	if c.until == 0 {
		*c = climate{until: began}
	}
	w := &r.weather
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.at < now {
		w.observeLocked(r.now)
	}
	first := sort.Search(len(w.spells), func(i int) bool { return w.spells[i].end > c.until })
	if first == 0 && len(w.spells) > 0 {
		c.cpu += time.Duration(max(min(w.spells[0].start, now)-c.until, 0)) // Forgotten time excuses nothing.
	}
	for _, s := range w.spells[first:] {
		if s.start >= now {
			break
		}
		overlap := time.Duration(min(s.end, now) - max(s.start, c.until))
		if s.end > c.counted {
			c.cpu, c.counted = c.cpu+s.cpu, s.end
		}
		c.paused += max(overlap-(s.length()-s.paused), 0)
		if s.wanted > s.cpus {
			lasting := s.wanted
			if s.cpus == 1 {
				lasting = max(s.wanted-passers, 1)
			}
			c.crowded += overlap * time.Duration(s.wanted-s.cpus) / time.Duration(s.wanted)
			c.queued += overlap * time.Duration(lasting-s.cpus) / time.Duration(lasting)
			c.rivals = max(c.rivals, s.wanted-1)
			c.thronged = c.thronged || s.wanted > 2*s.cpus+2
		}
	}
	c.until = max(c.until, now)
}
