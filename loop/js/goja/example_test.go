package goja_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/loop/js"
	jsgoja "github.com/looptrace/looptrace/loop/js/goja"
)

// Embed the loop with goja, give it two Go functions, and diagnose the run.
func Example() {
	analyzer := analyze.New(analyze.Options{}) // Or otlpfile.New(file), for `looptrace analyze`.
	rec := instrument.New(instrument.WithExporter(analyzer))
	engine := jsgoja.New()
	host, err := js.New(engine, js.Options{Recorder: rec})
	if err != nil {
		log.Fatal(err)
	}

	if err := engine.Runtime().Set("shout", strings.ToUpper); err != nil {
		log.Fatal(err)
	}
	err = js.DefineAsync(host, "userName", func(_ context.Context, id int) (string, error) {
		return fmt.Sprint("user ", id), nil
	})
	if err != nil {
		log.Fatal(err)
	}

	script := js.Script{Name: "app.js", Source: `userName(7).then(shout).then(console.log)`}
	if _, err := host.Run(context.Background(), script); err != nil {
		log.Fatal(err)
	}
	if err := rec.Close(); err != nil {
		log.Fatal(err)
	}
	report, err := analyzer.Report()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(*report.Summary.Tasks, "tasks")
	// Output:
	// USER 7
	// 2 tasks
}
