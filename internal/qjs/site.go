package qjs

import (
	"encoding/binary"
	"iter"
	"runtime"
	"strings"
	"unsafe"

	lib "modernc.org/libquickjs"
)

// Site is a point in a function. Making one allocates nothing. It borrows the
// function, and so is good only until the engine next runs.
type Site struct {
	// fn is the function's object, and code its bytecode, or 0 if it is native.
	fn, code uintptr
	// pc is the instruction after the point, or 0 for the function's head.
	pc uintptr
}

// cFunction is the class-specific part of a native function's object.
type cFunction struct{ realm, call uintptr }

// SiteOf returns where calling fn would begin: at its head, or, if it resumes an
// async function, at the await. It is the zero Site if there is no such place.
func SiteOf(fn Value) Site {
	for {
		switch fn.class() {
		case lib.EJS_CLASS_BOUND_FUNCTION:
			fn = Value(at[lib.TJSBoundFunction](fn.object().Fu.Fopaque).Ffunc_obj)
		case lib.EJS_CLASS_ASYNC_FUNCTION_RESOLVE, lib.EJS_CLASS_ASYNC_FUNCTION_REJECT:
			return frameSite(&at[lib.TJSAsyncFunctionState](fn.object().Fu.Fopaque).Fframe)
		case lib.EJS_CLASS_C_FUNCTION_DATA:
			return closureSite(fn)
		default:
			return siteIn(fn, 0)
		}
	}
}

// closureSite looks into the engine's own closures. Those that resume an async
// generator, or run a finally handler, hold it as their first value.
func closureSite(fn Value) Site {
	record := fn.object().Fu.Fopaque
	if at[lib.TJSCFunctionDataRecord](record).Fdata_len == 0 {
		return Site{}
	}
	held := valuesAt(record+unsafe.Sizeof(lib.TJSCFunctionDataRecord{}), int(at[lib.TJSCFunctionDataRecord](record).Fdata_len))
	switch {
	case held[0].class() == lib.EJS_CLASS_ASYNC_GENERATOR:
		if state := at[lib.TJSAsyncGeneratorData](held[0].object().Fu.Fopaque).Ffunc_state; state != 0 {
			return frameSite(&at[lib.TJSAsyncFunctionState](state).Fframe)
		}
	case len(held) == 2: // finally holds the promise's constructor and the handler.
		return siteIn(held[1], 0)
	}
	return Site{}
}

func frameSite(frame *lib.TJSStackFrame) Site { return siteIn(Value(frame.Fcur_func), frame.Fcur_pc) }

func siteIn(fn Value, pc uintptr) Site {
	switch fn.class() {
	case lib.EJS_CLASS_BYTECODE_FUNCTION, lib.EJS_CLASS_ASYNC_FUNCTION,
		lib.EJS_CLASS_GENERATOR_FUNCTION, lib.EJS_CLASS_ASYNC_GENERATOR_FUNCTION:
		code := fn.object().Fu.Fopaque
		// A frame's pc is left over from another call until its function first calls out.
		if b := at[lib.TJSFunctionBytecode](code); pc-b.Fbyte_code_buf-1 >= uintptr(b.Fbyte_code_len) {
			pc = 0
		}
		return Site{fn.Address(), code, pc}
	case lib.EJS_CLASS_C_FUNCTION:
		return Site{fn: fn.Address()}
	}
	return Site{}
}

// Key identifies the site for as long as its [Site.Owner] lives. It is 0 for
// the zero Site.
func (s Site) Key() uintptr {
	switch {
	case s.pc != 0:
		return s.pc
	case s.code != 0:
		return s.code
	}
	return s.fn
}

// Owner returns the value that holds the site's code, borrowed.
func (s Site) Owner() Value {
	if s.code != 0 {
		return tagged(lib.EJS_TAG_FUNCTION_BYTECODE, uint64(s.code))
	}
	return s.function()
}

func (s Site) function() Value { return tagged(lib.EJS_TAG_OBJECT, uint64(s.fn)) }

// IsNative reports whether the site is in a built-in or a Go function.
func (s Site) IsNative() bool { return s.code == 0 && s.fn != 0 }

// Running reports whether a script, or a function that one called, is running.
func (c *Context) Running() bool { return c.runtime().Fcurrent_stack_frame != 0 }

// Stack yields the running code, innermost first. The innermost line is that of
// the function's last call, since the engine notes its position only then.
func (c *Context) Stack() iter.Seq[Site] {
	return func(yield func(Site) bool) {
		for p := c.runtime().Fcurrent_stack_frame; p != 0; p = at[lib.TJSStackFrame](p).Fprev_frame {
			if site := frameSite(at[lib.TJSStackFrame](p)); site.Key() != 0 && !yield(site) {
				return
			}
		}
	}
}

// Position describes a Site. Line and Column count from 1.
type Position struct {
	Function, File string
	Line, Column   int
	// Go tells a function of the host's from a built-in, where the site is native.
	Go bool
}

// Position looks a site up. It runs no script.
func (c *Context) Position(s Site) Position {
	// Only the object knows a name that comes from an assignment or a property.
	p := Position{Function: c.peekString(s.function(), lib.EJS_ATOM_name)}
	if s.IsNative() {
		call := (*cFunction)(unsafe.Pointer(&s.function().object().Fu)).call
		entry := **(**uintptr)(unsafe.Pointer(&call)) // A func value points to its code's address.
		p.Go = !strings.HasPrefix(runtime.FuncForPC(entry).Name(), "modernc.org/lib")
		return p
	}
	b := at[lib.TJSFunctionBytecode](s.code)
	if b.Ffunc_name == lib.EJS_ATOM__eval_ { // The engine's name for top-level code.
		p.Function = ""
	}
	if b.F__ccgo18&hasDebug != 0 {
		p.File = c.atomText(b.Fdebug.Ffilename)
		p.Line, p.Column = locate(b, s.pc)
	}
	return p
}

// hasDebug is the flag of bytecode that kept its file name and line table.
const hasDebug = 1 << 2

func (c *Context) atomText(atom lib.TJSAtom) string {
	v := Value(lib.XJS_AtomToString(c.tls, c.ctx, atom))
	defer c.Free(v)
	text, _ := c.ToString(v)
	return text
}

// locate decodes the line table: the position of the function's head, then
// steps of pc, line and column, with short steps of pc and line in one byte.
func locate(b *lib.TJSFunctionBytecode, pc uintptr) (line, column int) {
	if b.Fdebug.Fpc2line_len == 0 {
		return 0, 0
	}
	table := unsafe.Slice(at[byte](b.Fdebug.Fpc2line_buf), b.Fdebug.Fpc2line_len)
	unsigned := func() int { v, n := binary.Uvarint(table); table = table[n:]; return int(v) }
	signed := func() int { v, n := binary.Varint(table); table = table[n:]; return int(v) }
	line, column = unsigned()+1, unsigned()+1
	if pc == 0 {
		return line, column
	}
	for left := int(pc-b.Fbyte_code_buf) - 1; len(table) > 0; {
		op, lines := int(table[0])-lib.MPC2LINE_OP_FIRST, 0
		if table = table[1:]; op < 0 {
			left -= unsigned()
			lines = signed()
		} else {
			left -= op / lib.MPC2LINE_RANGE
			lines = op%lib.MPC2LINE_RANGE + lib.MPC2LINE_BASE
		}
		if left < 0 {
			break
		}
		line, column = line+lines, column+signed()
	}
	return line, column
}
