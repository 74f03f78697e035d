package quickjs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
	probe "github.com/looptrace/looptrace/instrument/quickjs"
	"modernc.org/quickjs"
)

func TestJobsAreCountedAndNamedAtTheirAwait(t *testing.T) {
	h := newHost(t)
	h.run(`const spin = async () => {
		for (let i = 0; i < 5000; i++)
			await null;
	};
	spin()`)
	h.want()
	for _, e := range h.events {
		if e.Kind == event.Drain {
			if top := e.Top[0]; e.Jobs != 5000 || top.Count != 5000 || top.Place.Function != "spin" || top.Place.Line != 3 {
				t.Errorf("%d jobs, led by %+v", e.Jobs, top)
			}
			return
		}
	}
	t.Error("no drain")
}

func TestNestedDrainIsSeenWhetherOrNotTheHostSaysSo(t *testing.T) {
	for _, told := range []bool{false, true} {
		h := newHost(t)
		h.define("flush", func() {
			if told {
				h.Drain(h.runJobs)
			} else {
				h.runJobs()
			}
		})
		h.run(`var order = [];
			Promise.resolve().then(function outer() { flush(); order.push("outer") });
			for (const name of ["a", "b"]) Promise.resolve().then(() => order.push(name));`)
		order := h.eval("order.join()")
		r := h.want("reentrant-drain outer:2")
		if f := r.Findings[0]; order != "a,b,outer" || f.Count != 1 || !strings.Contains(f.Message, "ran 2 jobs") || *r.Summary.Jobs != 3 {
			t.Errorf("told %t: order %v, %d jobs, %d times: %s", told, order, *r.Summary.Jobs, f.Count, f.Message)
		}
	}
}

func TestGoFunctionThatCallsBackIsNoDrain(t *testing.T) {
	h := newHost(t)
	h.define("each", func(fn quickjs.Value) { _, _ = fn.Call(quickjs.UndefinedValue) })
	h.run(`for (let i = 0; i < 3; i++) Promise.resolve(() => { Promise.resolve().then(Math.abs) }).then(each)`)
	h.want()
}

func TestJobsLeftQueued(t *testing.T) {
	h := newHost(t)
	h.Turn(&instrument.Task{}, func() { h.eval("Promise.reject(1);\nPromise.resolve().then(function stranded() {}); 0") })
	h.want("undrained-jobs stranded:2")
}

func TestRejectionsThatTheHostWouldLose(t *testing.T) {
	h := newHost(t)
	h.run(`async function load() { await 0; throw new TypeError("bad") }
		function give() { return Promise.reject("text") }
		var late = Promise.reject(new Error("late"));
		for (let i = 0; i < 100; i++) Promise.reject(i).catch(() => {});
		load(); give().then(() => {}); 0`)
	h.run(`late.catch(() => {}); 0`)
	r := h.want("unhandled-rejection :3", "unhandled-rejection give:2", "unhandled-rejection load:1")
	if last := r.Findings[2]; last.Severity != "warning" || last.Culprit.Line != 3 {
		t.Errorf("the rejection that was handled late gave %+v", last)
	}
}

func TestHarmOfACheckInsideADrain(t *testing.T) {
	for verdict, c := range map[probe.Verdict]struct{ then, harm string }{
		probe.Reported: {"failed.catch(() => {})", "false report"},
		probe.Dropped:  {"", "never reported"},
	} {
		h := newHost(t)
		h.define("check", func() { h.CheckRejections(func(probe.Rejection) probe.Verdict { return verdict }, nil) })
		h.run(`const fail = async () => { throw new Error("lost") }, failed = fail();
			Promise.resolve().then(() => check()).then(() => {` + c.then + `}); 0`)
		if f := h.want("rejection-boundary fail:1").Findings[0]; !strings.Contains(f.Message, c.harm) {
			t.Errorf("%q does not say %q", f.Message, c.harm)
		}
	}
}

func TestHandledRejectionsAreNotKept(t *testing.T) {
	h := newHost(t)
	h.vm.SetMemoryLimit(4 << 20)
	h.run(`var done = false; (async () => {
		for (let i = 0; i < 500; i++) try { await Promise.reject(new ArrayBuffer(3e4)) } catch (e) { if (!e?.byteLength) return }
		done = true })(); 0`)
	if h.eval("done") != true {
		t.Error("the script ran out of memory")
	}
	h.want()
}

func TestProbeWithNoRecorderKeepsNothing(t *testing.T) {
	vm, err := quickjs.NewVM()
	if err != nil {
		t.Fatal(err)
	}
	defer vm.Close()
	p, err := probe.AttachVM(nil, vm, instrument.LoopOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Detach()
	vm.SetMemoryLimit(4 << 20)
	for i := 0; i < 200 && err == nil; i++ {
		p.Turn(&instrument.Task{}, func() { _, err = vm.Eval("Promise.reject(new ArrayBuffer(1e5)); 0", quickjs.EvalGlobal) })
	}
	if err != nil {
		t.Error(err)
	}
}

func TestProbeOnlyObserves(t *testing.T) {
	h := newHost(t)
	h.check(h.vm.SetEvalTimeout(20 * time.Millisecond))
	h.turn(func() {
		if _, err := h.vm.Eval("for (;;);", quickjs.EvalGlobal); err == nil || !strings.Contains(err.Error(), "interrupted") {
			t.Errorf("the host's own timeout gave %v", err)
		}
		h.check(h.vm.SetEvalTimeout(0))
	})
	// Detaching in the middle of a drain leaves the rest to run.
	h.define("detach", h.Detach)
	h.run(`var order = []; Promise.reject(1);
		for (const n of [1, 2, 3]) Promise.resolve().then(() => { order.push(n); if (n == 1) detach() }); 0`)
	h.run(`Promise.resolve().then(() => order.push(4)); 0`)
	if got := h.eval("order.join()"); got != "1,2,3,4" {
		t.Errorf("the jobs ran as %v", got)
	}
	h.want()
}

func TestDetachAfterTheVMIsClosed(t *testing.T) {
	h := newHost(t)
	h.define("keep", func(fn quickjs.Value) { h.hold(fn, func() { fn.Dup() }) })
	h.run(`keep(() => {}); Promise.reject(1); 0`)
	h.check(h.vm.Close())
	h.Detach()
	h.check(h.rec.Close())
	if last := h.events[len(h.events)-2:]; last[0].Kind != event.Stop && last[1].Kind != event.Stop {
		t.Error("the recording did not end")
	}
	if _, err := probe.AttachVM(nil, h.vm, instrument.LoopOptions{}); err == nil {
		t.Error("attached to a closed VM")
	}
}
