package v8_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/analyze/report"
	"github.com/looptrace/looptrace/instrument/event"
)

// answer is what a report on real recordings must say. The lengths are what
// the programs measured of themselves.
type answer struct {
	check    report.Check
	evidence report.Evidence
	culprit  string
	line     int
	ms       float64
	jobs     int64
	// blind is part of what the report must say that it cannot show.
	blind      string
	incomplete bool
}

func TestRecordingsOfRealHosts(t *testing.T) {
	const long, starved, seen, guessed = report.LongTask, report.Starvation, report.Observed, report.Suspected
	const trace, profile = ".trace.json", ".cpuprofile"
	both := func(run string) string { return run + trace + " " + run + profile }
	answers := map[string]answer{
		"chromium_p1_block.json":    {check: long, evidence: seen, culprit: "blockFor300ms", line: 2, ms: 303},
		"bun_p1_block" + profile:    {check: long, evidence: guessed, culprit: "blockFor300ms", line: 2, ms: 301},
		"deno_p1_block" + profile:   {check: long, evidence: guessed, culprit: "blockFor300ms", line: 2, ms: 301},
		"node20_p1_block" + profile: {check: long, evidence: guessed, culprit: "blockFor300ms", line: 2, ms: 302},
		"node20_p1_block" + trace:   {check: long, evidence: seen, ms: 303},
		both("node20_p1_block"):     {check: long, evidence: seen, culprit: "blockFor300ms", line: 2, ms: 303},

		"node20_p2_chain" + profile: {check: starved, evidence: guessed, culprit: "spinPromise", line: 6, ms: 139},
		"node20_p2_chain" + trace:   {check: starved, evidence: seen, ms: 139, jobs: 2e6},
		both("node20_p2_chain"):     {check: starved, evidence: seen, culprit: "spinPromise", line: 6, ms: 139, jobs: 2e6},

		"node20_p3_nexttick" + profile: {check: starved, evidence: guessed, culprit: "spinTick", line: 6, ms: 271},
		"node20_p3_nexttick" + trace:   {check: long, evidence: seen, ms: 271},
		both("node20_p3_nexttick"):     {check: starved, evidence: guessed, culprit: "spinTick", line: 6, ms: 271},

		"chromium_p4_healthy.json":    {},
		"bun_p4_healthy" + profile:    {blind: "inferred from samples"},
		"node20_p4_healthy" + profile: {blind: "inferred from samples"},
		"node20_p4_healthy" + trace:   {blind: "I/O callbacks"},
		both("node20_p4_healthy"):     {},

		"node20_p5_http" + trace:            {blind: "I/O callbacks are not in this trace"},
		"node20_p5_http.asynchooks" + trace: {check: long, evidence: seen, ms: 120},
		// Samples alone cannot tell the jobs of the next requests from this one's.
		"node20_p5_http" + profile: {check: long, evidence: guessed, culprit: "slowHandler", line: 5, ms: 138},
		both("node20_p5_http"):     {check: long, evidence: guessed, culprit: "slowHandler", line: 5, ms: 120},

		"node20_p6_infinite_forcedexit" + profile: {check: starved, evidence: guessed, culprit: "spinForever", line: 3, ms: 560, incomplete: true},
		"node20_p6_infinite_forcedexit" + trace:   {check: starved, evidence: guessed, ms: 560, incomplete: true},
		both("node20_p6_infinite_forcedexit"):     {check: starved, evidence: seen, culprit: "spinForever", line: 3, ms: 560, incomplete: true},

		"node20_p8_await" + profile: {check: long, evidence: guessed, culprit: "afterAwait", line: 2, ms: 200},
		"node20_p8_await" + trace:   {check: long, evidence: seen, ms: 200},
		both("node20_p8_await"):     {check: long, evidence: seen, culprit: "afterAwait", line: 2, ms: 200},
	}
	for names, want := range answers {
		t.Run(names, func(t *testing.T) {
			files := strings.Fields(names)
			for range files { // A profile may come before its trace or after it.
				want.compare(t, analyzeFiles(t, files...))
				slices.Reverse(files)
			}
		})
	}
}

func analyzeFiles(t *testing.T, names ...string) *report.Report {
	t.Helper()
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join("testdata", name+".gz"))
	}
	r, err := analyze.Files(t.Context(), analyze.Options{}, paths...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (want answer) compare(t *testing.T, r *report.Report) {
	t.Helper()
	if r.Summary.Complete == want.incomplete {
		t.Errorf("complete is %v", r.Summary.Complete)
	}
	if !strings.Contains(fmt.Sprint(r.NotChecked), want.blind) {
		t.Errorf("the report does not say %q in %v", want.blind, r.NotChecked)
	}
	if want.check == "" && len(r.Findings) == 0 {
		return
	}
	if len(r.Findings) != 1 {
		t.Fatalf("got findings %+v, want %+v", r.Findings, want)
	}
	f := r.Findings[0]
	ms := time.Duration(f.Turn.End-f.Turn.Start).Seconds() * 1000
	if f.Check != want.check || f.Evidence != want.evidence || f.Count != 1 || f.Culprit.Function != want.culprit || f.Culprit.Line != want.line ||
		ms < want.ms-5 || ms > want.ms+5 || want.jobs != 0 && f.Jobs != want.jobs || f.Unfinished != want.incomplete {
		t.Errorf("got %+v in a turn of %.0f ms, want %+v", f, ms, want)
	}
}

func TestRejectionsOfRealNode(t *testing.T) {
	var got []string
	for _, f := range analyzeFiles(t, "node20_p7_reject.trace.json").Findings {
		got = append(got, fmt.Sprint(f.Check, " ", f.Severity, " ", f.Count))
	}
	if want := []string{"unhandled-rejection error 1", "unhandled-rejection warning 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPageKeepsToItsOwnWork(t *testing.T) {
	r := analyzeFiles(t, "chromium_p1_block.json")
	if got := r.Summary.TotalBlockingTime.Milliseconds(); got != 253 || r.Summary.Loops != 1 {
		t.Errorf("got %d loops and a Total Blocking Time of %d ms, want 1 and 253", r.Summary.Loops, got)
	}
	f := r.Findings[0]
	if f.Callback.Function != "slowTimer" || len(f.Victims) != 1 || f.Victims[0].Function != "victim" {
		t.Errorf("got callback %v and victims %v", f.Callback, f.Victims)
	}
	if got := *analyzeFiles(t, "chromium_p4_healthy.json").Summary.TotalBlockingTime; got != 0 {
		t.Errorf("the healthy page has a Total Blocking Time of %v", got)
	}
}

func TestWorkerIsALoopOfTheSameProcess(t *testing.T) {
	if s := analyzeFiles(t, "node20_p6_infinite_forcedexit.trace.json", "node20_p6_infinite_forcedexit.cpuprofile").Summary; s.Loops != 2 || s.Instances != 1 {
		t.Errorf("got %d loops in %d processes, want 2 in 1", s.Loops, s.Instances)
	}
}

func TestTicksAreToldFromPromiseJobs(t *testing.T) {
	for name, want := range map[string]bool{"node20_p2_chain.cpuprofile": false, "node20_p3_nexttick.cpuprofile": true} {
		if got := slices.ContainsFunc(mustRead(t, load(t, name)).events, func(e event.Event) bool { return e.Ticks >= 10 }); got != want {
			t.Errorf("%s has a chain of ticks: %v", name, got)
		}
	}
}

func TestProfileOfAnotherRunIsNotJoined(t *testing.T) {
	r := analyzeFiles(t, "node20_p4_healthy.trace.json", "node20_p1_block.cpuprofile")
	if r.Summary.Loops != 2 || !strings.Contains(fmt.Sprint(r.Notes), "not from the same run") {
		t.Errorf("got %d loops and notes %q", r.Summary.Loops, r.Notes)
	}
}
