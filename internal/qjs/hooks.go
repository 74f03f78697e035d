package qjs

import (
	"runtime"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// replace stores f in one of the engine's function pointers. Its result puts
// the old one back, unless the host has since stored another.
func (c *Context) replace(slot func() *uintptr, f any) (undo func()) {
	old, ours := *slot(), c.pointerTo(f)
	*slot() = ours
	return func() {
		if *slot() == ours {
			*slot() = old
		}
	}
}

// OnPoll calls f whenever the engine polls for an interrupt, ahead of any
// handler that is already set.
func (c *Context) OnPoll(f func()) (undo func()) {
	type handler = func(tls *libc.TLS, rt, opaque uintptr) int32
	rt := c.runtime()
	next := funcAt[handler](rt.Finterrupt_handler)
	return c.replace(func() *uintptr { return &rt.Finterrupt_handler }, func(tls *libc.TLS, rt, opaque uintptr) int32 {
		f()
		if next == nil {
			return 0
		}
		return next(tls, rt, opaque)
	})
}

// OnRejection calls f when a promise with no handler is rejected, and when such
// a promise gets one, ahead of any tracker that is already set.
func (c *Context) OnRejection(f func(promise Value, handled bool)) (undo func()) {
	type tracker = func(tls *libc.TLS, ctx uintptr, promise, reason lib.TJSValue, handled int32, opaque uintptr)
	rt := c.runtime()
	next := funcAt[tracker](rt.Fhost_promise_rejection_tracker)
	return c.replace(func() *uintptr { return &rt.Fhost_promise_rejection_tracker },
		func(tls *libc.TLS, ctx uintptr, promise, reason lib.TJSValue, handled int32, opaque uintptr) {
			if handled != 0 || !c.isModuleBody() {
				f(Value(promise), handled != 0)
			}
			if next != nil {
				next(tls, ctx, promise, reason, handled, opaque)
			}
		})
}

// isModuleBody reports whether the promise being rejected is the one in which
// the engine runs a module's body. The engine passes that failure on to the
// importer, but never marks its own promise as handled. Nothing but the call
// stack tells that promise from a script's.
func (c *Context) isModuleBody() bool {
	if modules := c.realm().Floaded_modules; modules.Fnext == c.ctx+unsafe.Offsetof(c.realm().Floaded_modules) {
		return false
	}
	var pcs [12]uintptr
	for _, pc := range pcs[:runtime.Callers(3, pcs[:])] {
		switch runtime.FuncForPC(pc - 1).Name() {
		case "modernc.org/libquickjs._js_execute_sync_module":
			return true
		case "modernc.org/libquickjs._async_func_resume": // The body is still running.
			return false
		}
	}
	return false
}

// NativeCall is how the engine calls every built-in and every Go function.
type NativeCall = func(tls *libc.TLS, ctx uintptr, fn, this Value, argc int32, argv uintptr, flags int32) Value

// WrapNative puts what wrap returns in the way of all native calls. The engine
// does not poll during most of them, however long they take.
func (c *Context) WrapNative(wrap func(next NativeCall) NativeCall) (undo func()) {
	slot := func() *uintptr { // The array moves when a class is added.
		return &at[lib.TJSClass](c.runtime().Fclass_array + lib.EJS_CLASS_C_FUNCTION*unsafe.Sizeof(lib.TJSClass{})).Fcall
	}
	return c.replace(slot, wrap(funcAt[NativeCall](*slot())))
}

// JobTap sees jobs run, whoever runs them. The engine has no hook for that, so
// the tap stands in for the function of the first job in the queue, and moves
// on to the next when that has run.
type JobTap struct {
	first *uintptr // the queue's link to its first job
	end   uintptr
	ours  uintptr
	// theirs is the function of the job that is tapped.
	theirs uintptr
}

// JobObserver is told of the jobs that a [JobTap] sees.
type JobObserver interface {
	BeginJob(Site)
	EndJob()
}

// TapJobs returns a tap. It must not be inlined, or nothing would be inlined
// into its closure, which is on the path of every job.
//
//go:noinline
func (c *Context) TapJobs(o JobObserver) *JobTap {
	t := &JobTap{first: &c.runtime().Fjob_list.Fnext, end: c.queue()}
	t.ours = c.pointerTo(func(tls *libc.TLS, ctx uintptr, argc int32, argv uintptr) lib.TJSValue {
		run := funcAt[jobFunc](t.theirs)
		o.BeginJob(jobSite(argv, argc))
		result := run(tls, ctx, argc, argv)
		o.EndJob()
		t.Arm()
		return result
	})
	return t
}

// Arm taps the first job, if there is one. It must be called between the
// queueing of a job into an empty queue, or during a job, and the next drain.
func (t *JobTap) Arm() {
	if first := *t.first; first != t.end {
		if job := at[lib.TJSJobEntry](first); job.Fjob_func != t.ours {
			t.theirs, job.Fjob_func = job.Fjob_func, t.ours
		}
	}
}

// Close leaves the queue as it was, even when called from a tapped job.
func (t *JobTap) Close() {
	if first := *t.first; first != t.end && at[lib.TJSJobEntry](first).Fjob_func == t.ours {
		at[lib.TJSJobEntry](first).Fjob_func = t.theirs
	}
	t.first = &t.end
}
