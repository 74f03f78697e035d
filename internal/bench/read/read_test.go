//go:build unix

// Package read compares looptrace analyze with the Collector's reader, pdata.
package read

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/analyze/report"
	"github.com/looptrace/looptrace/exporters/otlpfile"
	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/internal/bench/side"
	"github.com/looptrace/looptrace/internal/stitch"
)

// workload describes a trace of turns of three spans each.
type workload struct {
	turns, functions, loops int
	// slowEvery makes each turn of that number a long task, with a deep stack.
	slowEvery int
	// sampled gives each turn a sample, as a loop that is never idle gets.
	sampled bool
}

func (w workload) write(tb testing.TB) (path string, spans int) {
	path = filepath.Join(tb.TempDir(), "trace.json")
	x, err := otlpfile.Create(path, 1<<40)
	if err != nil {
		tb.Fatal(err)
	}
	loops := make([]*stitch.Stitcher, w.loops)
	for i := range loops {
		info := &event.Loop{ID: fmt.Sprint(i), Name: fmt.Sprint("tenant-", i), Service: "shop", Host: "looptrace", Engine: "quickjs", Sees: ^event.Sight(0)}
		loops[i] = stitch.New(info, stitch.Options{}, func(e *event.Event) {
			spans++
			_ = x.Export(e)
		})
	}
	place := func(n int) event.Place {
		n %= w.functions
		return event.Place{Function: fmt.Sprint("handler", n), File: fmt.Sprintf("src/routes%d.js", n/20), Line: n%400 + 1}
	}
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	for i := range w.turns {
		l, id, length := loops[i%w.loops], int64(i/w.loops+1), int64(20_000+i%977)
		task := event.Event{
			Kind: event.Task, Task: id, Source: event.SourceTimer, Callback: place(i * 7), ScheduledAt: place(i * 3), ScheduledBy: id - 1,
			HasWait: true, Wait: time.Duration(i % 9000), Delay: time.Millisecond, Drains: 1, Jobs: 2, DrainTime: 3000, LongestJob: 1700, LongestAt: place(i),
		}
		if w.slowEvery > 0 && i%w.slowEvery == 0 {
			length = int64(80 * time.Millisecond)
			for depth := range 20 {
				task.Stack = append(task.Stack, place(i+depth))
			}
		}
		task.Start, task.End = now, now+length
		now += length + 10_000
		if w.sampled {
			stack := event.Stack{place(i), place(i / 2), place(i / 3), place(i / 5), task.Callback}
			l.Add(&event.Event{Kind: event.Samples, Task: id, Start: task.Start, End: task.End, Samples: []event.Sample{{Stack: stack, Time: task.Duration()}}})
		}
		l.Add(&event.Event{Kind: event.Drain, Task: id, Start: task.End - 3100, End: task.End - 100, Jobs: 2, LongestJob: 1700, LongestAt: place(i)})
		l.Add(&event.Event{Kind: event.RejectionCheck, Task: id, Start: task.End - 100, End: task.End})
		l.Add(&task)
	}
	for _, l := range loops {
		l.Add(&event.Event{Kind: event.Stop, Reason: event.ReasonDone, Start: now, End: now})
		l.Close()
	}
	if err := x.Close(); err != nil {
		tb.Fatal(err)
	}
	return path, spans
}

// decode has pdata decode each line of a file, and calls f with the result.
func decode(tb testing.TB, path string, f func(ptrace.Traces)) {
	file, err := os.Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	for lines.Scan() {
		traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(lines.Bytes())
		if err != nil || traces.SpanCount() == 0 {
			tb.Fatalf("pdata read %d spans (%v) from %.200s", traces.SpanCount(), err, lines.Bytes())
		}
		f(traces)
	}
	if err := lines.Err(); err != nil {
		tb.Fatal(err)
	}
}

// BenchmarkAnalyze times all of an analysis, down to its text, beside pdata
// only decoding the same file. Both are by the wall clock.
func BenchmarkAnalyze(b *testing.B) {
	for _, c := range []struct {
		name string
		workload
	}{
		{"usual", workload{turns: 100_000, functions: 20, loops: 1, slowEvery: 10_000}},
		{"sampled", workload{turns: 50_000, functions: 200, loops: 1, sampled: true}},
		{"many-functions", workload{turns: 100_000, functions: 50_000, loops: 1}},
		{"many-loops", workload{turns: 100_000, functions: 20, loops: 500}},
		{"all-findings", workload{turns: 30_000, functions: 1000, loops: 1, slowEvery: 1}},
	} {
		b.Run(c.name, func(b *testing.B) {
			path, spans := c.write(b)
			ours := func() {
				r, err := analyze.Files(b.Context(), analyze.Options{}, path)
				if err != nil || *r.Summary.Tasks != int64(c.turns) {
					b.Fatal(r, err)
				}
				if err := r.WriteText(io.Discard, report.TextOptions{}); err != nil {
					b.Fatal(err)
				}
			}
			peer := func() { decode(b, path, func(ptrace.Traces) {}) }
			for _, cores := range []int{1, 2} {
				b.Run(fmt.Sprint("cores=", cores), func(b *testing.B) {
					defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
					side.Compare(b, spans, func() time.Duration { return side.Wall(ours) }, func() time.Duration { return side.Wall(peer) })
				})
			}
		})
	}
}

// everyField returns an event of each kind with all its attributes set, in
// texts that are hard to write.
func everyField() (events []event.Event) {
	const hard = "quote \" slash \\ line \n nul \x00 bad \xff wide \U0001F600 \u2028"
	at := event.Place{Function: hard, File: hard, Line: 1}
	loop := &event.Loop{ID: "1", Name: hard, Attributes: map[string]string{hard: hard}, Sees: ^event.Sight(0)}
	for kind := event.Task; kind <= event.Stop; kind++ {
		e := event.Event{Kind: kind, Loop: loop, TraceID: event.TraceID{1}, SpanID: event.SpanID{byte(kind)}, Start: 1, End: 2}
		for i := range event.KeyCount() {
			_ = e.SetString(event.Key(i+1), hard) // It fails for all but plain strings.
			e.SetInt(event.Key(i+1), -1<<62)
		}
		e.Stack, e.Top, e.Samples = event.Stack{at}, []event.Tally{{Place: at}}, []event.Sample{{Stack: event.Stack{at}}}
		e.Errors = []event.Error{{Kind: event.Uncaught, Type: hard, Message: hard, Stack: e.Stack}}
		events = append(events, e)
	}
	return events
}

func TestPdataAcceptsEveryLine(t *testing.T) {
	usual, usualSpans := workload{turns: 2000, functions: 50, loops: 3, slowEvery: 100}.write(t)
	var text bytes.Buffer
	x, events := otlpfile.New(&text), everyField()
	for i := range events {
		_ = x.Export(&events[i])
	}
	hard := filepath.Join(t.TempDir(), "hard.json")
	if err := x.Close(); err != nil || os.WriteFile(hard, text.Bytes(), 0o600) != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]int{usual: usualSpans, hard: len(events)} {
		got := 0
		decode(t, path, func(traces ptrace.Traces) {
			for _, span := range traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
				if got++; event.KindOf(span.Name()) == 0 || span.TraceID().IsEmpty() || span.SpanID().IsEmpty() || span.Attributes().Len() == 0 {
					t.Fatalf("pdata misread the span %q", span.Name())
				}
			}
		})
		if got != want {
			t.Errorf("%s: pdata read %d spans of %d", path, got, want)
		}
	}
}

// The Collector's file exporter writes what pdata marshals.
func TestReportSurvivesTheCollector(t *testing.T) {
	path, _ := workload{turns: 2000, functions: 50, loops: 3, slowEvery: 100}.write(t)
	reportOf := func(path string) string {
		r, err := analyze.Files(t.Context(), analyze.Options{}, path)
		var text bytes.Buffer
		if err != nil || len(r.Findings) == 0 || r.WriteJSON(&text) != nil {
			t.Fatal(r, err)
		}
		return text.String()
	}
	for separator, marshaler := range map[string]ptrace.Marshaler{"\n": &ptrace.JSONMarshaler{}, "": &ptrace.ProtoMarshaler{}} {
		var data []byte
		decode(t, path, func(traces ptrace.Traces) {
			message, _ := marshaler.MarshalTraces(traces)
			data = append(append(data, message...), separator...)
		})
		copied := filepath.Join(t.TempDir(), "copy")
		if err := os.WriteFile(copied, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if reportOf(copied) != reportOf(path) {
			t.Errorf("%T changed the report", marshaler)
		}
	}
}
