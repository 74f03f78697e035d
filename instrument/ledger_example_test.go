package instrument_test

import (
	"fmt"
	"log"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// A complete host for a made-up engine. It forgets to root its second timer.
func ExampleLedger() {
	analyzer := analyze.New(analyze.Options{}) // Or otlpfile.New(file), for `looptrace analyze`.
	rec := instrument.New(instrument.WithExporter(analyzer))
	loop := rec.NewLoop(instrument.LoopOptions{Name: "main", Sees: event.SeesDrains | event.SeesRoots})
	ledger := loop.NewLedger(nil)

	type timer struct {
		task     instrument.Task
		callback instrument.Handle
		ticket   instrument.Ticket
	}
	var timers []timer
	setTimeout := func(callback instrument.Handle, place *event.Place) {
		task := instrument.Task{Source: event.SourceTimer, Callback: place, ScheduledAt: place}
		held := instrument.Held{Holder: event.HolderTimer, Role: event.RoleCallback, Callback: place, At: place}
		timers = append(timers, timer{task, callback, ledger.Hold(callback, held)})
	}
	turn := func(task *instrument.Task, callback func()) {
		loop.Run(task, func() {
			callback()
			loop.BeginDrain()
			// Run the engine's jobs here, each after loop.Job.
			loop.EndDrain()
			loop.RejectionCheck(nil)
		})
	}

	turn(&instrument.Task{Source: event.SourceScript}, func() {
		ledger.Rooted(0xA0) // Called by the engine's function that takes a root.
		setTimeout(0xA0, &event.Place{Function: "poll", File: "app.js", Line: 3})
		setTimeout(0xB0, &event.Place{Function: "save", File: "app.js", Line: 9})
		ledger.Freed(0xB0) // Called by the engine's finalizer.
	})
	for _, t := range timers {
		if ledger.Alive(t.ticket) {
			turn(&t.task, func() { fmt.Println("ran", t.task.Callback.Function) })
			ledger.Released(t.callback)
		}
		ledger.Done(t.ticket)
	}

	loop.Stop(event.ReasonDone)
	if err := rec.Close(); err != nil {
		log.Fatal(err)
	}
	report, err := analyzer.Report()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		fmt.Println(f.Check, "in", f.Culprit)
	}
	// Output:
	// ran poll
	// missing-root in save (app.js:9)
}
