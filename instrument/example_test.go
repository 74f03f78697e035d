package instrument_test

import (
	"fmt"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// printer is an exporter. A real host would use exporters/otlpfile or exporters/otlp.
type printer struct{}

func (printer) Export(e *event.Event) error { _, err := fmt.Println(e.Name()); return err }
func (printer) Flush() error                { return nil }
func (printer) Close() error                { return nil }

// A host records one turn: a timer's callback, then the job that it queued.
func Example() {
	rec := instrument.New(instrument.WithExporter(printer{}))
	defer rec.Close()
	l := rec.NewLoop(instrument.LoopOptions{Name: "main", Sees: event.SeesDrains | event.SeesJobs | event.SeesJobTimes})
	defer l.Stop(event.ReasonDone)

	onTimer := &event.Place{Function: "onTimer", File: "app.js", Line: 3}
	l.Run(&instrument.Task{Source: event.SourceTimer, Callback: onTimer}, func() {
		// Run the callback here.
		l.BeginDrain()
		l.Job(nil) // Run each job after its call.
		l.EndDrain()
		l.RejectionCheck(nil)
	})
	// Output:
	// eventloop.drain
	// eventloop.rejection_check
	// eventloop.task onTimer
	// eventloop.stop
	// eventloop.segment
}
