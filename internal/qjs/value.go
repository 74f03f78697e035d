package qjs

import (
	"math"
	"strings"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// Value is a JavaScript value.
type Value lib.TJSValue

var (
	// Undefined is JavaScript's undefined.
	Undefined = tagged(lib.EJS_TAG_UNDEFINED, 0)
	// Thrown is the result of an operation that threw. See [Context.Catch].
	Thrown = tagged(lib.EJS_TAG_EXCEPTION, 0)
)

func tagged(tag int64, bits uint64) Value {
	return Value{Fu: lib.TJSValueUnion{Fuint641: bits}, Ftag: tag}
}

func (v Value) raw() lib.TJSValue { return lib.TJSValue(v) }

// Bool returns true or false.
func Bool(b bool) Value { return tagged(lib.EJS_TAG_BOOL, uint64(libc.Bool32(b))) }

// Number returns a number, as an integer where the engine would use one.
func Number(n float64) Value {
	bits := math.Float64bits(n)
	if i := int32(n); math.Float64bits(float64(i)) == bits {
		return tagged(lib.EJS_TAG_INT, uint64(uint32(i)))
	}
	return tagged(lib.EJS_TAG_FLOAT64, bits)
}

// IsThrown reports whether v is [Thrown].
func (v Value) IsThrown() bool { return v.Ftag == lib.EJS_TAG_EXCEPTION }

// IsUndefined reports whether v is undefined.
func (v Value) IsUndefined() bool { return v.Ftag == lib.EJS_TAG_UNDEFINED }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.Ftag == lib.EJS_TAG_NULL }

// IsBool reports whether v is true or false.
func (v Value) IsBool() bool { return v.Ftag == lib.EJS_TAG_BOOL }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return v.Ftag == lib.EJS_TAG_INT || v.Ftag == lib.EJS_TAG_FLOAT64 }

// IsString reports whether v is a string.
func (v Value) IsString() bool {
	return v.Ftag == lib.EJS_TAG_STRING || v.Ftag == lib.EJS_TAG_STRING_ROPE
}

// IsObject reports whether v is an object or a function.
func (v Value) IsObject() bool { return v.Ftag == lib.EJS_TAG_OBJECT }

// IsError reports whether v was made by Error or a subclass of it.
func (v Value) IsError() bool { return v.class() == lib.EJS_CLASS_ERROR }

// IsFunction reports whether v can be called.
func (c *Context) IsFunction(v Value) bool {
	return v.class() == lib.EJS_CLASS_BYTECODE_FUNCTION || lib.XJS_IsFunction(c.tls, c.ctx, v.raw()) != 0
}

func (v Value) object() *lib.TJSObject { return at[lib.TJSObject](v.Address()) }

// class returns the class of an object, and 0 for a primitive or a freed object.
func (v Value) class() int {
	if !v.IsObject() {
		return 0
	}
	return int(v.object().Fclass_id)
}

// Global returns the global object, borrowed.
func (c *Context) Global() Value { return Value(c.realm().Fglobal_obj) }

// String returns a string.
func (c *Context) String(s string) Value {
	p := cString(s)
	defer c.freeCString(p)
	return Value(lib.XJS_NewStringLen(c.tls, c.ctx, p, lib.Tsize_t(len(s))))
}

// NewObject returns an empty object.
func (c *Context) NewObject() Value { return Value(lib.XJS_NewObject(c.tls, c.ctx)) }

// NewArray returns an array of items.
func (c *Context) NewArray(items []Value) Value {
	array := lib.XJS_NewArray(c.tls, c.ctx)
	for i, item := range items {
		lib.XJS_DefinePropertyValueUint32(c.tls, c.ctx, array, uint32(i), item.Dup().raw(), lib.MJS_PROP_C_W_E)
	}
	return Value(array)
}

// NewPromise returns a pending promise and the functions that settle it.
func (c *Context) NewPromise() (promise, resolve, reject Value) {
	funcs := []Value{Undefined, Undefined}
	p := c.push(funcs)
	defer c.pop(funcs)
	promise = Value(lib.XJS_NewPromiseCapability(c.tls, c.ctx, p))
	if !promise.IsThrown() {
		copy(funcs, valuesAt(p, 2))
	}
	return promise, funcs[0], funcs[1]
}

// PromiseState is the state of a promise.
type PromiseState int

// The states.
const (
	NotPromise PromiseState = -1
	Pending    PromiseState = lib.EJS_PROMISE_PENDING
	Fulfilled  PromiseState = lib.EJS_PROMISE_FULFILLED
	Rejected   PromiseState = lib.EJS_PROMISE_REJECTED
)

// Promise returns the state of a promise and its result, borrowed.
func (v Value) Promise() (PromiseState, Value) {
	if v.class() != lib.EJS_CLASS_PROMISE {
		return NotPromise, Undefined
	}
	data := at[lib.TJSPromiseData](v.object().Fu.Fopaque)
	return PromiseState(data.Fpromise_state), Value(data.Fpromise_result)
}

// IsHandled reports whether v is a promise that has had a handler attached.
func (v Value) IsHandled() bool {
	return v.class() == lib.EJS_CLASS_PROMISE && at[lib.TJSPromiseData](v.object().Fu.Fopaque).Fis_handled != 0
}

// ToNumber is JavaScript's +v. It reports false if that threw.
func (c *Context) ToNumber(v Value) (float64, bool) {
	if v.Ftag == lib.EJS_TAG_INT {
		return float64(int32(v.Fu.Fuint641)), true
	}
	result := c.tls.Alloc(8)
	defer c.tls.Free(8)
	ok := lib.XJS_ToFloat64(c.tls, c.ctx, result, v.raw()) == 0
	return *at[float64](result), ok
}

// ToString is JavaScript's `${v}`, as valid UTF-8. It reports false if that threw.
func (c *Context) ToString(v Value) (string, bool) {
	size := c.tls.Alloc(8)
	defer c.tls.Free(8)
	p := lib.XJS_ToCStringLen2(c.tls, c.ctx, size, v.raw(), 0)
	if p == 0 {
		return "", false
	}
	defer lib.XJS_FreeCString(c.tls, c.ctx, p)
	return strings.ToValidUTF8(string(unsafe.Slice(at[byte](p), *at[lib.Tsize_t](size))), "\uFFFD"), true
}

func (c *Context) atom(key string) lib.TJSAtom {
	p := cString(key)
	defer c.freeCString(p)
	return lib.XJS_NewAtomLen(c.tls, c.ctx, p, lib.Tsize_t(len(key)))
}

// Get is JavaScript's object[key].
func (c *Context) Get(object Value, key string) Value {
	atom := c.atom(key)
	defer lib.XJS_FreeAtom(c.tls, c.ctx, atom)
	return Value(lib.XJS_GetPropertyInternal(c.tls, c.ctx, object.raw(), atom, object.raw(), 0))
}

// Set is JavaScript's object[key] = v. It reports false if that threw.
func (c *Context) Set(object Value, key string, v Value) bool {
	atom := c.atom(key)
	defer lib.XJS_FreeAtom(c.tls, c.ctx, atom)
	return lib.XJS_SetPropertyInternal(c.tls, c.ctx, object.raw(), atom, v.Dup().raw(), object.raw(), lib.MJS_PROP_THROW) >= 0
}

// peek reads a data property, own or inherited, without running any script: it
// gives undefined at a getter or a proxy.
func (c *Context) peek(v Value, key lib.TJSAtom) Value {
	const size = int(unsafe.Sizeof(lib.TJSPropertyDescriptor{}))
	p := c.tls.Alloc(size)
	defer c.tls.Free(size)
	for class := v.class(); class != 0 && class != lib.EJS_CLASS_PROXY && class != lib.EJS_CLASS_MODULE_NS; class = v.class() {
		if lib.XJS_GetOwnProperty(c.tls, c.ctx, p, v.raw(), key) > 0 {
			found := at[lib.TJSPropertyDescriptor](p)
			c.Free(Value(found.Fgetter))
			c.Free(Value(found.Fsetter))
			return Value(found.Fvalue)
		}
		prototype := at[lib.TJSShape](v.object().Fshape).Fproto
		if prototype == 0 {
			break
		}
		v = tagged(lib.EJS_TAG_OBJECT, uint64(prototype))
	}
	return Undefined
}

func (c *Context) peekString(v Value, key lib.TJSAtom) string {
	found := c.peek(v, key)
	defer c.Free(found)
	if !found.IsString() {
		return ""
	}
	s, _ := c.ToString(found)
	return s
}

// TypeOf names the type or class of v, such as "string" or "Array". It runs no script.
func (c *Context) TypeOf(v Value) string {
	switch {
	case v.IsString():
		return "string"
	case v.Ftag == lib.EJS_TAG_SYMBOL:
		return "symbol"
	case v.Ftag == lib.EJS_TAG_BIG_INT:
		return "bigint"
	case !v.IsObject():
		return "primitive"
	case c.IsFunction(v):
		return "function"
	}
	constructor := c.peek(v, lib.EJS_ATOM_constructor)
	defer c.Free(constructor)
	if name := c.peekString(constructor, lib.EJS_ATOM_name); name != "" {
		return name
	}
	return "Object"
}

// ErrorText returns the name, message and stack text of a thrown value. It runs
// no script. A primitive has only a message, which is its text.
func (c *Context) ErrorText(v Value) (name, message, stack string) {
	switch {
	case v.IsObject():
		name = c.peekString(v, lib.EJS_ATOM_name)
		if name == "" || name == "Error" { // A subclass seldom sets a name of its own.
			name = c.TypeOf(v)
		}
		return name, c.peekString(v, lib.EJS_ATOM_message), c.peekString(v, lib.EJS_ATOM_stack)
	case v.Ftag == lib.EJS_TAG_SYMBOL:
		return "", "Symbol()", ""
	}
	message, _ = c.ToString(v)
	return "", message, ""
}
