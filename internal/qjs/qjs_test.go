package qjs

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

func start(t testing.TB, limit int64) *Runtime {
	t.Helper()
	r, err := New(limit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func eval(t testing.TB, r *Runtime, source string) Value {
	t.Helper()
	v := r.Run(r.Compile("t.js", source, false))
	if v.IsThrown() {
		name, message, stack := r.ErrorText(r.Catch())
		t.Fatalf("%s: %s\n%s", name, message, stack)
	}
	return v
}

func text(t testing.TB, r *Runtime, source string) string {
	t.Helper()
	s, _ := r.ToString(eval(t, r, source))
	return s
}

func define(r *Runtime, name string, f func(args []Value)) {
	r.Set(r.Global(), name, r.NewFunction(name, func(_ Value, args []Value) Value { f(args); return Undefined }))
}

func describe(c *Context, s Site) string {
	if s.Key() == 0 {
		return "-"
	}
	p := c.Position(s)
	if s.IsNative() {
		return fmt.Sprintf("%s go=%t", p.Function, p.Go)
	}
	return fmt.Sprintf("%s:%d", p.Function, p.Line)
}

func TestVersionsAreThoseOfGoMod(t *testing.T) {
	mod, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{engineModule + " " + EngineVersion, wrapperModule + " " + WrapperVersion} {
		if !strings.Contains(string(mod), want) {
			t.Errorf("go.mod lacks %s: check this package against the new version, then change the constant", want)
		}
	}
}

func TestUntestedVersionIsRefused(t *testing.T) {
	newer := &debug.Module{Path: wrapperModule, Version: "v0.99.0"}
	for _, m := range []*debug.Module{newer, {Path: wrapperModule, Version: WrapperVersion, Replace: newer}} {
		err := checkVersion([]*debug.Module{m}, wrapperModule, WrapperVersion)
		if err == nil || !strings.Contains(err.Error(), "v0.99.0") || !strings.Contains(err.Error(), "go get") {
			t.Errorf("got %v", err)
		}
	}
	if err := checkVersion([]*debug.Module{{Path: wrapperModule, Version: WrapperVersion}}, wrapperModule, WrapperVersion); err != nil {
		t.Error(err)
	}
}

func TestLayoutOfWrapper(t *testing.T) {
	vm, err := quickjs.NewVM()
	if err != nil {
		t.Fatal(err)
	}
	tls, ctx, err := Unwrap(vm)
	if err != nil {
		t.Fatal(err)
	}
	theirs, _ := vm.EvalValue("new Map", quickjs.EvalGlobal)
	if got := Adopt(tls, ctx).TypeOf(ValueOf(theirs)); got != "Map" {
		t.Errorf("the value is a %s", got)
	}
	theirs.Free()
	vm.Close()
	for _, bad := range []*quickjs.VM{vm, nil} {
		if _, _, err := Unwrap(bad); err == nil {
			t.Error("Unwrap took a closed or nil VM")
		}
	}
}

func TestLayoutOfValues(t *testing.T) {
	r := start(t, 0)
	show := eval(t, r, `v => typeof v + " " + (Object.is(v, -0) ? "-0" : v)`)
	for want, v := range map[string]Value{
		"number -7": Number(-7), "number 0.5": Number(.5), "number -0": Number(math.Copysign(0, -1)), "number 4294967296": Number(1 << 32),
		"boolean true": Bool(true), "undefined undefined": Undefined, "string é\x00😀": r.String("é\x00😀"),
		"object 1,2": r.NewArray([]Value{Number(1), Number(2)}),
	} {
		if got, _ := r.ToString(r.Call(show, Undefined, v)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if v.IsCounted() && FromID(v.ID()) != v {
			t.Errorf("%s does not survive its ID", want)
		}
	}
	promise, resolve, _ := r.NewPromise()
	r.Call(resolve, Undefined, Number(4))
	if state, result := promise.Promise(); state != Fulfilled || result != Number(4) || promise.IsHandled() {
		t.Errorf("got state %d", state)
	}
}

func TestLayoutOfReferenceCounts(t *testing.T) {
	r := start(t, 0)
	for _, source := range []string{
		`({})`, `() => 1`, `async () => 1`, `(() => 1).bind(null)`, `new Proxy({}, {})`, `(() => { const o = {}; return o.o = o })()`,
		`"x".repeat(9)`, `"x".repeat(9000) + "y".repeat(9000)`, `Symbol()`, `2n ** 200n`,
	} {
		v := eval(t, r, source)
		before := v.Refs()
		if r.Free(v.Dup().Dup()); v.Refs() != before+1 {
			t.Errorf("%s: %d references, want %d", source, v.Refs(), before+1)
		}
		r.Free(v)
		v.Watch()
		if r.Collect(); v.IsFreed() {
			t.Errorf("%s is freed while it is held", source)
		}
		r.Free(v)
		r.Collect()
		eval(t, r, `globalThis.reuse = Array.from({length: 200}, () => () => {})`)
		if !v.IsFreed() {
			t.Errorf("%s outlives its last reference", source)
		}
		r.Unwatch(v)
	}
}

func TestUnwatchFreesTheShell(t *testing.T) {
	r := start(t, 0)
	before := r.HeapSize()
	for range 20_000 {
		v := r.NewObject()
		v.Watch()
		r.Free(v)
		r.Unwatch(v)
	}
	if grown := r.HeapSize() - before; grown > 100_000 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

type jobLog struct {
	context *Context
	began   []string
	ended   int
}

func (l *jobLog) BeginJob(s Site) { l.began = append(l.began, describe(l.context, s)) }
func (l *jobLog) EndJob()         { l.ended++ }

func TestLayoutOfJobs(t *testing.T) {
	r := start(t, 0)
	define(r, "queue", func(args []Value) { r.QueueJob(args[0]) })
	eval(t, r, `Promise.resolve().then(function reaction() {});
async function work() {
  await 1;
  await 2;
}
work();
Promise.resolve({then: function thenable() {}});
queue(function microtask() {}.bind(null));
Promise.resolve().catch(() => {});
(async function* generator() {
  await 1;
})().next();
Promise.resolve().then(Math.abs);
Promise.resolve().finally(function last() {});`)
	if n := r.CountJobs(100); n != 8 || r.CountJobs(3) != 3 {
		t.Errorf("%d jobs are queued, want 8", n)
	}
	var peeked []string
	log := &jobLog{context: &r.Context}
	tap := r.TapJobs(log)
	tap.Arm()
	for range 9 {
		peeked = append(peeked, describe(&r.Context, r.NextJob()))
		r.RunJob()
	}
	tap.Close()
	for r.HasJobs() {
		r.RunJob()
	}
	want := []string{"reaction:1", "work:3", "thenable:7", "microtask:8", "-", "generator:11", "abs go=false", "last:14", "work:4"}
	if !slices.Equal(peeked, want) || !slices.Equal(log.began, want) || log.ended != len(want) {
		t.Errorf("peeked %q\ntapped %q, %d ended\nwant   %q", peeked, log.began, log.ended, want)
	}
}

func TestLayoutOfStackAndLineTable(t *testing.T) {
	r := start(t, 0)
	var got []string
	var column int
	define(r, "probe", func([]Value) {
		for s := range r.Stack() {
			if got = append(got, describe(&r.Context, s)); len(got) == 2 {
				column = r.Position(s).Column
			}
		}
	})
	engines := text(t, r, "const inner = () => {\n  Math.abs(1);"+strings.Repeat("\n", 300)+"  probe(); return new Error().stack };\n[1].map(inner)[0]")
	want := []string{"probe go=true", "inner:302", "map go=false", ":303"}
	if !slices.Equal(got, want) || column != 8 || r.Running() {
		t.Errorf("got %q, column %d, want %q, column 8; the engine says:\n%s", got, column, want, engines)
	}
}

func TestLayoutOfBytecode(t *testing.T) {
	r := start(t, 0)
	fn := eval(t, r, `(async function* (a, {b = 1.5, ...c}, ...d) {
		class K extends Object { #p = 1; static m() {} get x() { return super.x } }
		for (const k in a) try { yield* d } catch (e) { continue } finally { a?.b?.(...d) }
		for await (const [x, y = 70000] of c) switch (x) { case 300: with (y) z = delete z; default: eval(/x/) }
		do { a **= b ?? new K(typeof q, 1n, {[a]: 2, f() { return arguments }}) } while (a-- > -200);
	})`)
	b := at[lib.TJSFunctionBytecode](SiteOf(fn).code)
	starts, targets, end := map[int]bool{}, []int{}, 0
	for offset, op := range instructions(b) {
		if starts[offset], end = true, offset+len(op); jump(op) != 0 {
			targets = append(targets, offset+1+jump(op))
		}
	}
	if len(opcodeSizes) != lib.EOP_COUNT || end != int(b.Fbyte_code_len) || len(targets) < 10 ||
		slices.ContainsFunc(targets, func(offset int) bool { return !starts[offset] }) {
		t.Errorf("the code does not decode: it ends at %d of %d, with jumps to %v", end, b.Fbyte_code_len, targets)
	}
}

func TestLoopWithNoCallsIsFound(t *testing.T) {
	const loop = "for (let i = 0; i < 9000; i++) s += i;\n"
	for body, want := range map[string][]string{
		"g();\n" + loop + "g()":                               {"f:3"},
		"g();\nwhile (s < 9000) {\n s++\n}":                   {"f:4"},
		"for (let j = 0; j < 3; j++)\n" + loop:                {"f:2"},
		"g();\n" + loop + "g();\n" + loop:                     {"f:3", "f:5"},
		"g();\n" + loop + loop:                                {"f:1"},
		"for (let i = 0; i < 9000; i++)\n Math.abs(i);\n g()": {"f:3"},
	} {
		r := start(t, 0)
		var spin Spin
		var got []string
		r.OnPoll(func() {
			if spin.Poll(&r.Context) {
				for s := range r.Stack() {
					got = append(got, describe(&r.Context, s.InLoop()))
					break
				}
			}
		})
		eval(t, r, "function g() {} function f(s) {\n"+body+"}\nf(0)")
		if got = slices.Compact(got); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", body, got, want)
		}
	}
}

func TestHooksChainAndComeOff(t *testing.T) {
	r := start(t, 0)
	var polls, natives int
	var inner, outer []bool
	r.OnRejection(func(_ Value, handled bool) { inner = append(inner, handled) })
	undo := []func(){
		r.OnPoll(func() { polls++ }),
		r.OnRejection(func(_ Value, handled bool) { outer = append(outer, handled) }),
		r.WrapNative(func(next NativeCall) NativeCall {
			return func(tls *libc.TLS, ctx uintptr, fn, this Value, argc int32, argv uintptr, flags int32) Value {
				natives++
				return next(tls, ctx, fn, this, argc, argv, flags)
			}
		}),
	}
	const script = `for (let i = 0; i < 1e4; i++); Promise.reject().catch(() => {}); Math.max(1, 5)`
	runtime.GC()
	if got := text(t, r, script); got != "5" || polls == 0 || natives < 3 || !slices.Equal(outer, []bool{false, true}) {
		t.Errorf("result %s, %d polls, %d native calls, rejections %v", got, polls, natives, outer)
	}
	for _, f := range undo {
		f()
	}
	polls, natives = 0, 0
	if eval(t, r, script); polls+natives != 0 || len(outer) != 2 || len(inner) != 4 {
		t.Errorf("after undo: %d polls, %d native calls, rejections %v and %v", polls, natives, outer, inner)
	}
}

func TestModuleFailureIsOneRejection(t *testing.T) {
	for source, want := range map[string]int{
		`throw 1`: 1, `import "dep"`: 1, `Promise.reject(1); (async () => { throw 2 })()`: 2, `import("dep").catch(() => {})`: 0,
	} {
		r := start(t, 0)
		r.SetLoader(func(_, name string) (string, bool) { return name, true },
			func(name string) Value { return r.Compile(name, "throw 2", true) })
		open := map[Value]bool{}
		r.OnRejection(func(p Value, handled bool) {
			if open[p.Dup()] = true; handled {
				delete(open, p)
			}
		})
		for r.Run(r.Compile("main", source, true)); r.HasJobs(); {
			r.RunJob()
		}
		if len(open) != want {
			t.Errorf("%s: %d rejections, want %d", source, len(open), want)
		}
	}
}

func TestHandles(t *testing.T) {
	r := start(t, 0)
	handle, held := r.NewHandle(r.NewObject(), "data"), r.NewObject()
	r.Set(held, "back", handle)
	r.SetSlot(handle, held)
	held.Watch()
	r.Free(held)
	if r.Collect(); held.IsFreed() || r.Slot(handle) != held || r.HandleData(handle) != "data" || r.HandleData(held) != nil {
		t.Error("a live handle lost its slot or its data")
	}
	r.Free(handle)
	if r.Collect(); !held.IsFreed() || r.handles.data[0] != nil {
		t.Error("a cycle through the slot was not collected")
	}
}

func TestErrorTextRunsNoScript(t *testing.T) {
	r := start(t, 0)
	for source, want := range map[string]string{
		`new TypeError("bad")`: "TypeError bad", `new (class Oops extends Error {})("x")`: "Oops x", `"plain"`: " plain",
		`({get message() { ran = true }})`: "Object ", `new Proxy({}, {getOwnPropertyDescriptor() { ran = true }})`: "Object ",
	} {
		if name, message, _ := r.ErrorText(eval(t, r, source)); name+" "+message != want {
			t.Errorf("%s: got %q and %q", source, name, message)
		}
	}
	if text(t, r, "typeof ran") != "undefined" {
		t.Error("a getter or a trap ran")
	}
}

func TestPanicIsThrown(t *testing.T) {
	r := start(t, 0)
	define(r, "boom", func([]Value) { panic("100%s") })
	got := text(t, r, `try { [1].map(() => boom()) } catch (e) { e + " " + e.stack.includes("t.js:1") }`)
	if got != "Error: panic: 100%s true" || r.Running() {
		t.Errorf("got %q", got)
	}
}

func TestEndlessRecursionThrows(t *testing.T) {
	r := start(t, 0)
	for _, body := range []string{"f()", "[1].map(f)", "({get x() { f() }}).x", `JSON.parse("[".repeat(3e4))`, `eval("(".repeat(3e4))`} {
		if got := text(t, r, "function f() { "+body+" } try { f() } catch (e) { e.message }"); !strings.Contains(got, "stack overflow") {
			t.Errorf("%s: got %q", body, got)
		}
	}
}

func TestInterruptCannotBeCaught(t *testing.T) {
	for _, source := range []string{
		`for (;;) try { for (;;); } catch {} finally { continue }`,
		`for (;;) new Promise(() => { for (;;); })`,
		`for (;;) (async () => { for (;;); })()`,
		`for (;;) try { /(a+)+b/.test("a".repeat(60)) } catch {}`,
		`const s = "x".repeat(2e6); for (;;) s.indexOf("y")`,
	} {
		r := start(t, 0)
		time.AfterFunc(20*time.Millisecond, r.Interrupt)
		if v := r.Run(r.Compile("t.js", source, false)); !v.IsThrown() || r.State() != Interrupted {
			t.Errorf("%s: state %d", source, r.State())
		}
		r.Close()
		r.Interrupt()
	}
}

func TestMemoryLimit(t *testing.T) {
	const limit = 4 << 20
	for source, want := range map[string]State{
		`const a = []; for (;;) try { a.push({}) } catch {}`:                                 Exhausted,
		`const a = []; for (;;) try { a.push("x".repeat(1e6)) } catch {}`:                    Exhausted,
		`for (;;) try { new ArrayBuffer(1e9) } catch {}`:                                     Exhausted,
		`for (let i = 0; i < 5000; i++) { const o = {b: new ArrayBuffer(4e3)}; o.self = o }`: Running,
	} {
		r := start(t, limit)
		collections := 0
		r.Collected = func(time.Duration) { collections++ }
		if r.Run(r.Compile("t.js", source, false)); r.State() != want || r.HeapSize() > limit+firstCollection+limit/8 {
			t.Errorf("%s: state %d with %d bytes, after %d collections", source, r.State(), r.HeapSize(), collections)
		}
	}
}

func TestManyRuntimesAtOnce(t *testing.T) {
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			r := start(t, 0)
			r.Set(r.Global(), "id", r.NewFunction("id", func(Value, []Value) Value { return Number(float64(i)) }))
			runtime.GC()
			if got := text(t, r, `let sum = 0; for (let i = 0; i < 500; i++) sum += [id()][0]; sum`); got != fmt.Sprint(i*500) {
				t.Errorf("runtime %d got %s", i, got)
			}
		})
	}
	group.Wait()
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		r, _ := New(0)
		r.Close()
	}
}
