package instrument_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

const ms = time.Millisecond

// memory is an exporter that keeps every event.
type memory struct {
	mu      sync.Mutex
	events  []event.Event
	flushed int
	delay   time.Duration
}

func (m *memory) Export(e *event.Event) error {
	time.Sleep(m.delay)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, *e)
	return nil
}

func (m *memory) Flush() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.flushed = len(m.events)
	return nil
}

func (m *memory) Close() error { return m.Flush() }

// of returns the flushed events of one kind.
func (m *memory) of(kind event.Kind) []event.Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.events[:m.flushed]), func(e event.Event) bool { return e.Kind != kind })
}

func at(function string, line int) *event.Place {
	return &event.Place{Function: function, File: "app.js", Line: line}
}

const seesAll = event.SeesDrains | event.SeesJobs | event.SeesJobTimes | event.SeesWaits | event.SeesTimers

// record runs a host on a new loop, and returns its trace.
func record(t *testing.T, host func(*instrument.Loop), options ...instrument.Option) *memory {
	t.Helper()
	m := &memory{}
	rec := instrument.New(append(options, instrument.WithExporter(m))...)
	l := rec.NewLoop(instrument.LoopOptions{Sees: seesAll})
	host(l)
	l.Stop(event.ReasonDone)
	if err := rec.Close(); err != nil {
		t.Fatal(err)
	}
	return m
}

// turn runs a turn whose callback takes a while, and whose drain is empty.
func turn(l *instrument.Loop, task instrument.Task, takes time.Duration) {
	l.Begin(&task)
	if takes > 0 {
		time.Sleep(takes)
	}
	l.BeginDrain()
	l.EndDrain()
	l.RejectionCheck(nil)
	l.End()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
