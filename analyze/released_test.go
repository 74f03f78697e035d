package analyze_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/looptrace/looptrace/analyze"
)

// The traces are as a release wrote them, and never change.
func TestReleasedTracesOpenWhole(t *testing.T) {
	for name, want := range map[string]string{
		"format1/demo.json.zst":                  "5 tasks, 34335 jobs; long-task demo.js:8; microtask-starvation demo.js:20; unhandled-rejection demo.js:21",
		"format1/early-rejection-check.json.zst": "1 tasks, 3 jobs; rejection-boundary early-rejection-check.js:7",
		"format1/open-handle.json.zst":           "4 tasks, 0 jobs; open-handle open-handle.js:5",
		"format1/task-backlog.json.zst":          "153 tasks, 0 jobs; task-backlog task-backlog.js:2",
		"format1/unrooted-timers.json.zst":       "2 tasks, 0 jobs; missing-root unrooted-timers.js:5",
	} {
		r, err := analyze.Files(t.Context(), analyze.Options{}, filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		var findings []string
		for _, f := range r.Findings {
			findings = append(findings, fmt.Sprintf("; %s %s", f.Check, f.Culprit.Position()))
		}
		slices.Sort(findings)
		if got := fmt.Sprintf("%d tasks, %d jobs%s", *r.Summary.Tasks, *r.Summary.Jobs, strings.Join(findings, "")); got != want || !r.Summary.Complete {
			t.Errorf("%s (complete %v):\n got %s\nwant %s", name, r.Summary.Complete, got, want)
		}
	}
}
