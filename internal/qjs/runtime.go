package qjs

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// MaxDepth is how many frames may be on the stack before a call throws. It is
// close to Node's depth, and far from where Go's own stack would overflow.
const MaxDepth = 10000

// pollEvery is the number of calls and jumps between two polls. The engine's
// own 10,000 can be seconds apart in a loop over big strings or numbers.
const pollEvery = 500

// State tells whether a runtime still runs scripts.
type State int32

// A runtime that has left Running never comes back.
const (
	Running State = iota
	Interrupted
	Exhausted
)

// Runtime is a runtime of our own, with its one context.
type Runtime struct {
	Context
	// Collected, if set, is told how long each collection took.
	Collected func(time.Duration)

	heap    heap
	handles handles
	state   atomic.Int32
	// closing keeps Interrupt from a context that Close has freed.
	closing sync.Mutex
}

// New returns a runtime that may hold limit bytes, or any number if limit is 0.
func New(limit int64) (*Runtime, error) {
	r := &Runtime{Context: Context{tls: libc.NewTLS()}}
	r.heap.limit = math.MaxInt64 / 2

	const size = int(unsafe.Sizeof(lib.TJSMallocFunctions{}))
	functions := r.tls.Alloc(size)
	*at[lib.TJSMallocFunctions](functions) = r.mallocFunctions()
	r.rt = lib.XJS_NewRuntime2(r.tls, functions, 0)
	r.tls.Free(size)
	if r.rt != 0 {
		r.planCollection()
		r.ctx = lib.XJS_NewContext(r.tls, r.rt)
	}
	if r.ctx == 0 {
		r.Close()
		return nil, errors.New("starting QuickJS: out of memory")
	}
	lib.XJS_SetMaxStackSize(r.tls, r.rt, MaxDepth)
	lib.XJS_SetInterruptHandler(r.tls, r.rt, r.pointerTo(r.poll), 0)
	r.registerHandles()
	if limit > 0 {
		r.heap.limit = min(limit, r.heap.limit)
		r.planCollection()
	}
	return r, nil
}

// Close frees the runtime's whole heap at once, whatever is still referenced.
func (r *Runtime) Close() {
	r.closing.Lock()
	defer r.closing.Unlock()
	if r.tls == nil {
		return
	}
	_ = r.heap.Close() // It fails only if the system refuses memory back.
	r.tls.Close()
	r.Context, r.handles = Context{}, handles{}
}

// State returns the runtime's state.
func (r *Runtime) State() State { return State(r.state.Load()) }

// Interrupt unwinds the running script, and every later one. Any goroutine may
// call it, even after Close.
func (r *Runtime) Interrupt() {
	r.closing.Lock()
	defer r.closing.Unlock()
	r.stop(Interrupted)
}

func (r *Runtime) stop(why State) {
	r.state.CompareAndSwap(int32(Running), int32(why))
	if r.ctx != 0 {
		// The engine may overwrite this as it counts down, which only delays the poll.
		atomic.StoreInt32(&r.realm().Finterrupt_counter, 0)
	}
}

func (r *Runtime) poll(*libc.TLS, uintptr, uintptr) int32 {
	if r.State() != Running {
		// Promises catch even an interrupt, so every call and jump must throw anew.
		r.realm().Finterrupt_counter = 0
		return 1
	}
	r.realm().Finterrupt_counter = pollEvery
	if r.heap.size > r.heap.collectAt {
		r.Collect()
	}
	return 0
}

// guard turns a panic into an exception. Unwinding the engine's own frames
// would leave its stack and reference counts wrong.
func (c *Context) guard(result *lib.TJSValue) {
	if p := recover(); p != nil {
		*result = c.ThrowError(fmt.Sprint("panic: ", p)).raw()
	}
}

// NewFunction returns a function that calls f, which lives as long as the
// runtime. A panic in f is thrown as an Error.
func (r *Runtime) NewFunction(name string, f func(this Value, args []Value) Value) Value {
	call := func(_ *libc.TLS, _ uintptr, this lib.TJSValue, argc int32, argv uintptr) (result lib.TJSValue) {
		defer r.guard(&result)
		return f(Value(this), valuesAt(argv, int(argc))).raw()
	}
	text := cString(name)
	defer r.freeCString(text)
	return Value(lib.XJS_NewCFunction2(r.tls, r.ctx, r.pointerTo(call), text, 0, lib.EJS_CFUNC_generic, 0))
}

// SetLoader says how imports are found. resolve names the module that referrer
// imports, and load compiles it. Each throws if it fails.
func (r *Runtime) SetLoader(resolve func(referrer, specifier string) (string, bool), load func(name string) Value) {
	normalize := func(tls *libc.TLS, ctx, referrer, specifier, _ uintptr) uintptr {
		defer r.guard(new(lib.TJSValue))
		name, ok := resolve(libc.GoString(referrer), libc.GoString(specifier))
		if !ok {
			return 0
		}
		text := cString(name)
		defer r.freeCString(text)
		return lib.Xjs_strdup(tls, ctx, text)
	}
	loader := func(_ *libc.TLS, _, name, _ uintptr) uintptr {
		defer r.guard(new(lib.TJSValue))
		module := load(libc.GoString(name))
		if module.IsThrown() {
			return 0
		}
		r.Free(module) // The context's list of modules holds it.
		return module.Address()
	}
	lib.XJS_SetModuleLoaderFunc(r.tls, r.rt, r.pointerTo(normalize), r.pointerTo(loader), 0)
}
