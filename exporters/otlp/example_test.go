package otlp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/looptrace/looptrace/exporters/otlp"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/loop"
)

func Example() {
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer collector.Close()

	ctx := context.Background()
	x, err := otlp.New(ctx, collector.URL, otlp.WithWarnings(func(err error) { log.Print(err) }))
	if err != nil {
		log.Fatal(err)
	}
	rec := instrument.New(instrument.WithExporter(x), instrument.WithKeepSlow(0))

	l := loop.New(loop.Options{Recorder: rec})
	l.SetImmediate(func() { fmt.Println("working") })
	if err := l.Run(ctx); err != nil {
		log.Print(err)
	}

	if err := rec.Close(); err != nil {
		log.Print(err) // It says how many spans were lost, and why.
	}
	fmt.Println("lost:", x.Counts().Lost)
	// Output:
	// working
	// lost: 0
}
