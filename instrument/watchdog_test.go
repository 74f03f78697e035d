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
				time.Now()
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
