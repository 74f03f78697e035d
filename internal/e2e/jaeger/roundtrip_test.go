//go:build e2e

package jaeger_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/looptrace/looptrace/exporters/otlp"
	"github.com/looptrace/looptrace/fixtures"
	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/internal/otlptest"
	"github.com/looptrace/looptrace/internal/testenv"
)

func TestEveryFixtureGivesTheSameFindingsThroughJaeger(t *testing.T) {
	j := startJaeger(t, "local.yaml")
	for _, f := range fixtures.All() {
		for protocol, address := range j.otlp {
			t.Run(f.Name+" over "+protocol, func(t *testing.T) {
				t.Parallel()
				dir, service := t.TempDir(), f.Name+"-"+protocol
				record(t, dir, service, f.Name, address)
				got := analyze(t, dir, "--jaeger", j.ui, "--service", service, "--since", "1h")
				sameReport(t, got, analyze(t, dir, "trace.json"))
				if len(got.Findings) == 0 && len(f.Wants) > 0 {
					t.Errorf("no findings, want %v", f.Wants)
				}
				for _, finding := range got.Findings {
					if !strings.HasPrefix(finding.Link, j.ui+"/trace/"+finding.TraceID) || len(j.uiSpans(t, "/api/traces/"+finding.TraceID)) == 0 {
						t.Errorf("%s links to %q", finding.Check, finding.Link)
					}
				}
				for _, span := range j.uiSpans(t, "/api/traces?service="+service) {
					if len(span.Warnings) > 0 {
						t.Fatalf("%s: %s", span.OperationName, span.Warnings)
					}
				}
			})
		}
	}
}

func TestExportingTwiceCountsOnce(t *testing.T) {
	j, dir := startJaeger(t, "local.yaml"), t.TempDir()
	record(t, dir, "demo", fixtures.Demo, j.otlp["http"])
	if out, err := looptrace(t, dir, "demo", "export", "trace.json", "--otlp", j.otlp["grpc"]).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	sameReport(t, analyze(t, dir, "--jaeger", j.ui, "--service", "demo"), analyze(t, dir, "trace.json"))
}

func TestSearchesPagePastTheLimit(t *testing.T) {
	j := startJaeger(t, "local.yaml")
	x, err := otlp.New(t.Context(), j.otlp["grpc"], otlp.Blocking())
	must(t, err)
	const processes, turns = 1200, 5
	for i := range processes {
		run := otlptest.Run{
			Loop:  &event.Loop{ID: "1", Instance: fmt.Sprint(i), Service: "fleet", Sees: event.SeesTasks | event.SeesExceptions},
			Start: time.Now().Add(-time.Duration(i*i%997) * time.Second), Turns: turns,
		}
		if i%400 == 0 {
			run.SlowEvery = turns
		}
		run.Export(t, x)
	}
	must(t, x.Close())
	r := analyze(t, t.TempDir(), "--jaeger", j.ui, "--service", "fleet")
	if *r.Summary.Tasks != processes*turns || !r.Summary.Complete || len(r.Findings) != 2 || r.Findings[0].Instances != 3 {
		t.Errorf("%d tasks in %+v", *r.Summary.Tasks, r)
	}
}

func TestTagSearchFindsSlowAndFaultySpans(t *testing.T) {
	j := startJaeger(t, "local.yaml")
	for _, fixture := range []string{"starvation", "uncaught-exception", "uncaught-exception-fixed"} {
		record(t, t.TempDir(), fixture, fixture, j.otlp["http"])
	}
	for search, want := range map[[2]string]bool{
		{"starvation", "eventloop.slow"}:                 true,
		{"uncaught-exception", "eventloop.faulty"}:       true,
		{"uncaught-exception", "error"}:                  true,
		{"uncaught-exception-fixed", "eventloop.faulty"}: false,
		{"uncaught-exception-fixed", "error"}:            false,
	} {
		query := url.Values{"service": {search[0]}, "tags": {`{"` + search[1] + `":"true"}`}}
		if found := len(j.uiSpans(t, "/api/traces?"+query.Encode())) > 0; found != want {
			t.Errorf("%s=true in %s: found %v", search[1], search[0], found)
		}
	}
	if r := testenv.Run(t, t.TempDir(), "analyze", "--jaeger", j.ui, "--service", "starve"); r.Status != 2 || !strings.Contains(r.Stderr, "Jaeger has: starvation, ") {
		t.Errorf("a misspelt service gave %+v", r)
	}
}
