package node_test

import (
	"log"
	"os"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/instrument/node"
)

func ExampleRecord() {
	analyzer := analyze.New(analyze.Options{})
	if _, err := node.Record(node.Options{Command: []string{"npm", "test"}, Stderr: os.Stderr, Exporter: analyzer}); err != nil {
		log.Fatal(err)
	}
	report, err := analyzer.Report()
	if err != nil {
		log.Fatal(err)
	}
	log.Print(report.Verdict())
}
