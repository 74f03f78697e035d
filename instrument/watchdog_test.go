package instrument_test

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

func queryDatabase(mu *sync.Mutex) {
	mu.Lock()
	defer mu.Unlock()
}

func TestBlockedTurnIsGuiltyAndShowsItsGoStack(t *testing.T) {
	var mu sync.Mutex
	mu.Lock()
	time.AfterFunc(600*ms, mu.Unlock)
	task := record(t, func(l *instrument.Loop) {
		l.Run(&instrument.Task{}, func() { queryDatabase(&mu) })
	}).of(event.Task)[0]
	equal(t, "state", task.GoState, "sync.Mutex.Lock")
	equal(t, "wait for a CPU", task.Excused.CPUWait, 0)
	if !slices.ContainsFunc(task.GoStack, func(p event.Place) bool {
		return strings.HasSuffix(p.Function, ".queryDatabase") && strings.HasSuffix(p.File, "watchdog_test.go") && p.Line > 0
	}) {
		t.Errorf("the Go stack is\n%v", task.GoStack)
	}
}

func TestTurnThatWaitsForTheCPUIsExcused(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	var hogs sync.WaitGroup
	for range 6 {
		hogs.Go(func() {
			for !stop.Load() {
				_ = time.Now()
			}
		})
	}
	task := record(t, func(l *instrument.Loop) {
		l.Run(&instrument.Task{}, func() {
			for start := time.Now(); time.Since(start) < 500*ms; {
				runtime.Gosched()
			}
		})
		stop.Store(true)
	}).of(event.Task)[0]
	hogs.Wait()
	if task.Own() > task.Duration()/2 || task.GoState != "" {
		t.Errorf("of %v spent in line, %v is blamed on the turn (state %q, %d rivals)", task.Duration(), task.Own(), task.GoState, task.Rivals)
	}
}

func TestDrainWhoseJobsEachBlockBrieflyIsGuilty(t *testing.T) {
	task := record(t, func(l *instrument.Loop) {
		l.Run(&instrument.Task{}, func() {
			l.BeginDrain()
			for range 150 {
				l.Job(at("query", 1))
				time.Sleep(2 * ms)
			}
			l.EndDrain()
		})
	}).of(event.Task)[0]
	equal(t, "state", task.GoState, "sleep")
	equal(t, "wait for a CPU", task.Excused.CPUWait, 0)
}

func TestTurnsThatBlockBetweenTwoLooksAreGuilty(t *testing.T) {
	var excused int
	for _, task := range record(t, func(l *instrument.Loop) {
		l.Run(&instrument.Task{}, func() { time.Sleep(200 * ms) })
		for range 30 {
			l.Run(&instrument.Task{}, func() { time.Sleep(12 * ms) })
			time.Sleep(ms / 2)
		}
	}).of(event.Task)[1:] {
		if task.Excused.CPUWait > 5*ms {
			excused++
		}
	}
	if excused > 3 { // On a busy machine a few may really wait.
		t.Errorf("%d of 30 turns that slept are said to have waited for a CPU", excused)
	}
}

// gated is an exporter that takes nothing until it is opened.
type gated struct {
	memory
	open chan struct{}
}

func (g *gated) Export(e *event.Event) error {
	<-g.open
	return g.memory.Export(e)
}

func TestBlockedTurnsStayGuiltyBehindASlowExporter(t *testing.T) {
	x := &gated{open: make(chan struct{})}
	rec := instrument.New(instrument.WithExporter(x))
	l := rec.NewLoop(instrument.LoopOptions{})
	l.Run(&instrument.Task{}, func() {})
	for range 3 {
		l.Run(&instrument.Task{}, func() { time.Sleep(200 * ms) })
	}
	close(x.open)
	equal(t, "error", rec.Close(), nil)
	for _, task := range x.of(event.Task)[1:] {
		equal(t, "state", task.GoState, "sleep")
		equal(t, "wait for a CPU", task.Excused.CPUWait, 0)
	}
}

func TestGoroutinesThatOnlyWakeForAMomentExcuseNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	var pollers sync.WaitGroup
	for range 3 {
		pollers.Go(func() {
			for !stop.Load() {
				time.Sleep(ms)
			}
		})
	}
	task := record(t, func(l *instrument.Loop) {
		l.Begin(&instrument.Task{}) // Unlike Run, it leaves out what other processes take.
		for start := time.Now(); time.Since(start) < 500*ms; {
		}
		l.End()
		stop.Store(true)
	}).of(event.Task)[0]
	pollers.Wait()
	if task.Excused.CPUWait > task.Duration()/4 {
		t.Errorf("of %v spent computing, %v is excused", task.Duration(), task.Excused.CPUWait)
	}
}
