package quickjs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/looptrace/looptrace/analyze"
	"github.com/looptrace/looptrace/exporters/otlpfile"
	"github.com/looptrace/looptrace/instrument"
	probe "github.com/looptrace/looptrace/instrument/quickjs"
	"modernc.org/quickjs"
)

type entry struct {
	fn     quickjs.Value
	ticket instrument.Ticket
}

func TestHostThatSharesOneRootIsCorrect(t *testing.T) {
	h := newHost(t)
	var queue []entry
	users := map[probe.Value]int{}
	h.define("later", func(fn quickjs.Value) {
		queue = append(queue, entry{fn, h.hold(fn, func() {
			if users[probe.ValueOf(fn)]++; users[probe.ValueOf(fn)] == 1 {
				fn.Dup()
			}
		})})
	})
	h.run(`var calls = 0; { const f = () => { calls++ }; later(f); later(f); later(() => {}); later(f) }`)
	for _, e := range queue {
		h.turn(func() {
			if h.Alive(e.ticket) {
				_, _ = e.fn.Call(quickjs.UndefinedValue)
			}
			v := probe.ValueOf(e.fn)
			h.Release(v, e.ticket, func() {
				if users[v]--; users[v] == 0 {
					e.fn.Free()
				}
			})
		})
	}
	if calls := h.eval("calls"); calls != 3 || h.Held() != 0 {
		t.Errorf("%v calls, and %d values are still held", calls, h.Held())
	}
	h.want()
}

func TestHostThatOverwritesASlotIsCorrect(t *testing.T) {
	for _, oldFirst := range []bool{false, true} {
		h := newHost(t)
		var slot *entry
		h.define("listen", func(fn quickjs.Value) {
			switch old := slot; {
			case old == nil:
				slot = &entry{fn, h.hold(fn, func() { fn.Dup() })}
			case oldFirst: // The root passes from one entry to the next.
				h.Release(probe.ValueOf(fn), old.ticket, func() {})
				slot = &entry{fn, h.hold(fn, func() {})}
			default:
				slot = &entry{fn, h.hold(fn, func() { fn.Dup(); old.fn.Free() })}
				h.Release(probe.ValueOf(fn), old.ticket, func() {})
			}
		})
		h.run(`{ const f = () => {}; listen(f); listen(f); listen(f) }`)
		h.turn(func() { h.Release(probe.ValueOf(slot.fn), slot.ticket, slot.fn.Free) })
		if h.Held() != 0 {
			t.Errorf("%d values are still held", h.Held())
		}
		h.want()
	}
}

func TestMissingRootThatAGlobalHides(t *testing.T) {
	h := newHost(t)
	var e entry
	h.define("later", func(fn quickjs.Value) { e = entry{fn, h.hold(fn, func() {})} })
	h.run("function save() {}\nlater(save)")
	if !h.Alive(e.ticket) {
		t.Error("a global function is freed")
	}
	if f := h.want("missing-root save:1").Findings[0]; f.ScheduledAt.Line != 2 || !strings.Contains(f.Message, "Nothing was freed") {
		t.Errorf("got %+v", f)
	}
}

const crashTrace = "LOOPTRACE_TEST_CRASH_TRACE"

func TestHostThatCrashesLeavesATrace(t *testing.T) {
	if path := os.Getenv(crashTrace); path != "" {
		crash(t, path)
		return
	}
	path := filepath.Join(t.TempDir(), "trace.json")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), crashTrace+"="+path)
	if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), "modernc.org/libquickjs.") {
		t.Fatalf("the host did not crash in the engine: %v\n%s", err, out)
	}
	r, err := analyze.Files(t.Context(), analyze.Options{}, path)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range r.Findings {
		if f.Check == "missing-root" && f.Culprit.Function == "doomed" && f.ScheduledAt.Line == 2 && strings.Contains(f.Message, "freed while still queued") {
			return
		}
	}
	t.Errorf("the findings do not name the callback: %+v", r.Findings)
}

// crash is a host that takes no root, and never asks whether a value is alive.
func crash(t *testing.T, path string) {
	file, err := otlpfile.Create(path, 0)
	if err != nil {
		t.Fatal(err)
	}
	h := newHost(t, instrument.WithExporter(file))
	var callback quickjs.Value
	h.define("later", func(fn quickjs.Value) { h.hold(fn, func() { callback = fn }) })
	h.run("// The line that queues it:\nlater(function doomed() {})")
	held := callback.Dup()
	_, _ = held.Call(quickjs.UndefinedValue)
	held.Free()
}
