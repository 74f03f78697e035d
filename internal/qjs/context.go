// Package qjs binds modernc.org/libquickjs, and holds all of looptrace's unsafe
// code. It reads the engine's private structures, so it is tied to
// [EngineVersion], and a test pins each assumption about their layout.
//
// A [Context] belongs to one goroutine at a time. Contexts of different
// runtimes share nothing.
//
// Ownership follows QuickJS: arguments are borrowed, and a result is the
// caller's to free unless its function says that it is borrowed.
package qjs

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Context is a JavaScript realm and the runtime beneath it.
type Context struct {
	tls     *libc.TLS
	rt, ctx uintptr
	// kept holds the closures that the engine points to, where Go's collector
	// cannot see.
	kept []any
}

// Adopt wraps a context that belongs to somebody else.
func Adopt(tls *libc.TLS, ctx uintptr) *Context {
	return &Context{tls: tls, rt: lib.XJS_GetRuntime(tls, ctx), ctx: ctx}
}

// Raw returns what [Adopt] takes.
func (c *Context) Raw() (tls *libc.TLS, ctx uintptr) { return c.tls, c.ctx }

func (c *Context) runtime() *lib.TJSRuntime { return at[lib.TJSRuntime](c.rt) }
func (c *Context) realm() *lib.TJSContext   { return at[lib.TJSContext](c.ctx) }

// at views an address in the engine's heap, which Go neither moves nor frees.
func at[T any](p uintptr) *T { return (*T)(unsafe.Pointer(p)) }

// pointerTo turns a Go function into what the transpiled engine takes for a C
// function pointer: the func value itself.
func (c *Context) pointerTo(f any) uintptr {
	c.kept = append(c.kept, f)
	return (*[2]uintptr)(unsafe.Pointer(&f))[1]
}

// funcAt is the inverse of pointerTo.
func funcAt[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) }

// cString copies s out of Go's heap. The caller passes it to freeCString.
func cString(s string) uintptr {
	p, err := libc.CString(s)
	if err != nil {
		panic(err) // As Go itself does when the system has no memory left.
	}
	return p
}

func (c *Context) freeCString(p uintptr) { libc.Xfree(c.tls, p) }

const valueSize = int(unsafe.Sizeof(Value{}))

// push copies values to the engine's stack, with room for one more. The caller
// passes them to pop.
func (c *Context) push(values []Value) uintptr {
	p := c.tls.Alloc((len(values) + 1) * valueSize)
	copy(valuesAt(p, len(values)), values)
	return p
}

func (c *Context) pop(values []Value) { c.tls.Free((len(values) + 1) * valueSize) }

func valuesAt(p uintptr, n int) []Value {
	if n == 0 {
		return nil
	}
	return unsafe.Slice(at[Value](p), n)
}

// Call calls fn.
func (c *Context) Call(fn, this Value, args ...Value) Value {
	v := lib.XJS_Call(c.tls, c.ctx, fn.raw(), this.raw(), int32(len(args)), c.push(args))
	c.pop(args)
	return Value(v)
}

// Compile compiles a global script, or a module with all that it imports. The
// result is for [Context.Run].
func (c *Context) Compile(name, source string, module bool) Value {
	flags := int32(lib.MJS_EVAL_FLAG_COMPILE_ONLY)
	if module {
		flags |= lib.MJS_EVAL_TYPE_MODULE
	}
	file, text := cString(name), cString(source)
	defer c.freeCString(file)
	defer c.freeCString(text)
	return Value(lib.XJS_Eval(c.tls, c.ctx, text, lib.Tsize_t(len(source)), file, flags))
}

// Run runs and frees compiled code. A module gives the promise of its
// evaluation. [Thrown] passes through.
func (c *Context) Run(code Value) Value {
	if code.IsThrown() {
		return code
	}
	return Value(lib.XJS_EvalFunction(c.tls, c.ctx, code.raw()))
}

// ImportMeta returns the import.meta of a compiled module.
func (c *Context) ImportMeta(module Value) Value {
	return Value(lib.XJS_GetImportMeta(c.tls, c.ctx, module.Address()))
}

// Throw makes v the pending exception, and returns [Thrown].
func (c *Context) Throw(v Value) Value { return Value(lib.XJS_Throw(c.tls, c.ctx, v.Dup().raw())) }

// ThrowError throws a new Error with the running code's stack.
func (c *Context) ThrowError(message string) Value {
	format, text := cString("%s"), cString(message)
	defer c.freeCString(format)
	defer c.freeCString(text)
	list := c.tls.Alloc(valueSize)
	lib.XJS_ThrowInternalError(c.tls, c.ctx, format, libc.VaList(list, text))
	c.tls.Free(valueSize)

	// The engine has no call that throws a plain Error, and cuts messages short.
	thrown, plain := c.Catch(), Value(lib.XJS_NewError(c.tls, c.ctx))
	defer c.Free(thrown)
	defer c.Free(plain)
	if !plain.IsThrown() {
		c.define(plain, lib.EJS_ATOM_message, c.String(message))
		c.define(plain, lib.EJS_ATOM_stack, c.peek(thrown, lib.EJS_ATOM_stack))
		return c.Throw(plain)
	}
	return Thrown
}

// define adds a hidden property, and frees v.
func (c *Context) define(object Value, key lib.TJSAtom, v Value) {
	if !v.IsThrown() {
		lib.XJS_DefinePropertyValue(c.tls, c.ctx, object.raw(), key, v.raw(), lib.MJS_PROP_WRITABLE|lib.MJS_PROP_CONFIGURABLE)
	}
}

// Unwind throws an exception that no catch or finally block sees.
func (c *Context) Unwind() Value {
	c.Throw(Undefined)
	lib.XJS_SetUncatchableException(c.tls, c.ctx, 1)
	return Thrown
}

// Catch takes the pending exception.
func (c *Context) Catch() Value { return Value(lib.XJS_GetException(c.tls, c.ctx)) }
