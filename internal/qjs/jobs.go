package qjs

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

type jobFunc = func(tls *libc.TLS, ctx uintptr, argc int32, argv uintptr) lib.TJSValue

// queue returns the address of the head of the circular list of jobs.
func (c *Context) queue() uintptr { return c.rt + unsafe.Offsetof(c.runtime().Fjob_list) }

// HasJobs reports whether a job is queued.
func (c *Context) HasJobs() bool { return c.runtime().Fjob_list.Fnext != c.queue() }

// CountJobs counts the queued jobs, up to limit.
func (c *Context) CountJobs(limit int) (n int) {
	for job := c.runtime().Fjob_list.Fnext; job != c.queue() && n < limit; job = at[lib.Tlist_head](job).Fnext {
		n++
	}
	return n
}

// NextJob returns where the first queued job will run.
func (c *Context) NextJob() Site {
	if !c.HasJobs() {
		return Site{}
	}
	job := c.runtime().Fjob_list.Fnext
	return jobSite(job+unsafe.Sizeof(lib.TJSJobEntry{}), at[lib.TJSJobEntry](job).Fargc)
}

// jobSite tells the engine's kinds of job apart by their arguments.
func jobSite(argv uintptr, argc int32) Site {
	switch argc {
	case 5, // A reaction: resolve, reject, handler, whether rejected, value.
		3: // A thenable's adoption: promise, thenable, its then.
		return SiteOf(at[[3]Value](argv)[2])
	case 0:
		return Site{}
	}
	return SiteOf(*at[Value](argv)) // A microtask, or a FinalizationRegistry's callback.
}

// RunJob runs the first queued job. If it threw, see [Context.Catch].
func (c *Context) RunJob() (threw bool) { return lib.XJS_ExecutePendingJob(c.tls, c.rt, 0) < 0 }

// QueueJob queues a job that calls fn.
func (c *Context) QueueJob(fn Value) {
	job := callJob
	args := []Value{fn}
	lib.XJS_EnqueueJob(c.tls, c.ctx, *(*uintptr)(unsafe.Pointer(&job)), 1, c.push(args))
	c.pop(args)
}

func callJob(tls *libc.TLS, ctx uintptr, _ int32, argv uintptr) lib.TJSValue {
	return lib.XJS_Call(tls, ctx, at[Value](argv).raw(), Undefined.raw(), 0, 0)
}
