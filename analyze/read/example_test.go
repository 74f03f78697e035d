package read_test

import (
	"context"
	"log"
	"os"

	"github.com/looptrace/looptrace/analyze/read"
	"github.com/looptrace/looptrace/analyze/read/input"
	"github.com/looptrace/looptrace/exporters/pprof"
)

// Any recording converts to any format, by reading it into an exporter.
func ExampleFiles() {
	out := pprof.New(os.Stdout)
	sink := input.Events(out, func(n read.Note) { log.Print(n) })
	if err := read.Files(context.Background(), sink, []string{"trace.json.gz"}, read.Options{}); err != nil {
		log.Fatal(err)
	}
	if err := out.Close(); err != nil {
		log.Fatal(err)
	}
}
