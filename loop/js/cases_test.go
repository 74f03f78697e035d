package js_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/looptrace/looptrace/loop/js"
)

// caseOutputs are patterns for what Node prints.
var caseOutputs = map[string]string{
	"turn-order.js":                  `executor async end tick then1 resumed then2 timer1 timer1-job timer2`,
	"promise-rules.js":               `end first thenable adopted late fulfilled\+rejected`,
	"await-loop-starves-timer.js":    `gave up, still open: true \| over 1000 tries: (true|false) timer ran, late: true`,
	"await-is-not-a-yield.js":        `probe ran after slices: 100`,
	"long-task-late-heartbeat.js":    `20 ms heartbeat over 200 ms late: true`,
	"host-function-as-job.js":        `first second third`,
	"rejection-handled-same-task.js": `caught early`,
	"rejection-missed.js":            `UNHANDLED direct UNHANDLED undefined UNHANDLED from-then next task`,
	"timer-handle-in-dead-cycle.js":  `callback survived`,
	"host-never-drains.js":           `timer continuation`,
	"interval-backlog.js":            `ticks in the 3 ms after the stall: [01]`,
	"equal-delay-order.js":           `in order: true`,
	"clear-fired-timer.js":           `rounds: 6`,
	"forgotten-interval.js":          `work done`,
}

func TestCasesPrintWhatNodePrints(t *testing.T) {
	onEachEngine(t, func(t *testing.T, run runner) {
		for name, want := range caseOutputs {
			source, err := os.ReadFile(filepath.Join("../../fixtures/testdata/cases", name))
			if err != nil {
				t.Fatal(err)
			}
			limit, status := time.Minute, 0
			if name == "forgotten-interval.js" {
				limit, status = time.Second, 124
			}
			got := run.within(t, limit, js.Script{Name: name, Source: string(source)}, js.Options{})
			if !regexp.MustCompile("^"+want+"$").MatchString(got.stdout) || got.Status != status {
				t.Errorf("%s: got %+v, want %q and status %d", name, got, want, status)
			}
		}
	})
}
