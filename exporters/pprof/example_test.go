package pprof_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/google/pprof/profile"

	"github.com/looptrace/looptrace/exporters/pprof"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// A host profiles its loop. It would write to a file, for go tool pprof to open.
func Example() {
	var file bytes.Buffer
	rec := instrument.New(instrument.WithObserver(pprof.New(&file)), instrument.WithProfiling())
	l := rec.NewLoop(instrument.LoopOptions{Name: "main"})
	l.Run(&instrument.Task{Source: event.SourceTimer, Callback: &event.Place{Function: "onTimer"}}, func() {})
	l.Stop(event.ReasonDone)
	if err := rec.Close(); err != nil {
		log.Fatal(err)
	}

	p, err := profile.Parse(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Sample[0].Location[0].Line[0].Function.Name, p.Sample[0].Label)
	// Output: onTimer map[loop:[main] phase:[callback] source:[timer]]
}
