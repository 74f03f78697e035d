package quickjs_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/loop/js"
	"github.com/looptrace/looptrace/loop/js/quickjs"
)

// Embed the loop with QuickJS, give it two Go functions, and diagnose the run.
func Example() {
	analyzer := analyze.New(analyze.Options{})
	rec := instrument.New(instrument.WithExporter(analyzer))
	engine := quickjs.New()
	host, err := js.New(engine, js.Options{Recorder: rec})
	if err != nil {
		log.Fatal(err)
	}

	err = host.Define("shout", func(_ quickjs.Value, args []quickjs.Value) (quickjs.Value, error) {
		text, err := engine.ToString(args[0])
		return engine.String(strings.ToUpper(text)), err
	})
	if err != nil {
		log.Fatal(err)
	}
	err = js.DefineAsync(host, "userName", func(_ context.Context, id int) (string, error) {
		return fmt.Sprint("user ", id), nil
	})
	if err != nil {
		log.Fatal(err)
	}

	script := js.Script{Name: "app.mjs", Source: `console.log(shout(await userName(7)))`}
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
