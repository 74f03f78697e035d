package qjs

import (
	"math"
	"time"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/memory"
)

// firstCollection is the size of heap below which cycles are not worth collecting.
const firstCollection = 2 << 20

// heap is one runtime's own allocator. libc's takes a process-wide lock, and
// could not free a runtime whose reference counts are wrong.
type heap struct {
	memory.Allocator
	size, limit int64
	// collectAt is the size at which the next collection is due.
	collectAt int64
}

func (r *Runtime) mallocFunctions() lib.TJSMallocFunctions {
	return lib.TJSMallocFunctions{
		Fjs_malloc:  r.pointerTo(func(_ *libc.TLS, state uintptr, n lib.Tsize_t) uintptr { return r.resize(state, 0, n) }),
		Fjs_free:    r.pointerTo(func(_ *libc.TLS, state, p uintptr) { r.resize(state, p, 0) }),
		Fjs_realloc: r.pointerTo(func(_ *libc.TLS, state, p uintptr, n lib.Tsize_t) uintptr { return r.resize(state, p, n) }),
		Fjs_malloc_usable_size: r.pointerTo(func(_ *libc.TLS, p uintptr) lib.Tsize_t {
			return lib.Tsize_t(memory.UintptrUsableSize(p))
		}),
	}
}

// resize is C's realloc, within the limit.
func (r *Runtime) resize(state, p uintptr, n lib.Tsize_t) uintptr {
	h := &r.heap
	old := int64(memory.UintptrUsableSize(p))
	if grown := int64(min(n, math.MaxInt64/2)) - old; grown > 0 && grown > h.limit-h.size {
		r.stop(Exhausted)
		// Small requests still succeed, since the script is about to be unwound
		// and the engine needs memory to do that.
		if grown > h.limit-h.size+firstCollection {
			return 0
		}
	}
	p, err := h.UintptrRealloc(p, int(n))
	if err != nil {
		r.stop(Exhausted)
		return 0
	}
	h.size += int64(memory.UintptrUsableSize(p)) - old
	at[lib.TJSMallocState](state).Fmalloc_size = lib.Tsize_t(h.size)
	return p
}

// HeapSize returns the bytes that the runtime holds.
func (r *Runtime) HeapSize() int64 { return r.heap.size }

// Collect frees unreachable cycles.
func (r *Runtime) Collect() {
	start := time.Now()
	lib.XJS_RunGC(r.tls, r.rt)
	r.planCollection()
	if r.Collected != nil {
		r.Collected(time.Since(start))
	}
}

// planCollection decides when poll collects next. The engine's own trigger
// cannot be timed, so it is left only as a backstop, for code that allocates
// much between two polls.
func (r *Runtime) planCollection() {
	h := &r.heap
	// Close to the limit, garbage must not be what exhausts it.
	step := min(max(h.size/2, firstCollection), max((h.limit-h.size)/2, h.limit/16))
	h.collectAt = h.size + step
	r.runtime().Fmalloc_gc_threshold = lib.Tsize_t(h.collectAt + step/2)
}
