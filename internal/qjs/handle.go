package qjs

import (
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// handles holds the Go data of a runtime's handle objects.
type handles struct {
	class int
	data  []any
	free  []uintptr
}

// handleBody is what a handle keeps in the class-specific part of its object.
type handleBody struct {
	index uintptr
	slot  Value
}

func (v Value) handle() *handleBody { return (*handleBody)(unsafe.Pointer(&v.object().Fu)) }

func (r *Runtime) registerHandles() {
	const size = int(unsafe.Sizeof(lib.TJSClassDef{}))
	definition, name := r.tls.Alloc(size), cString("Object")
	defer r.tls.Free(size)
	defer r.freeCString(name)
	*at[lib.TJSClassDef](definition) = lib.TJSClassDef{
		Fclass_name: name,
		Ffinalizer: r.pointerTo(func(_ *libc.TLS, _ uintptr, v lib.TJSValue) {
			body := Value(v).handle()
			r.handles.data[body.index] = nil
			r.handles.free = append(r.handles.free, body.index)
			r.Free(body.slot)
		}),
		Fgc_mark: r.pointerTo(func(tls *libc.TLS, rt uintptr, v lib.TJSValue, mark uintptr) {
			lib.XJS_MarkValue(tls, rt, Value(v).handle().slot.raw(), mark)
		}),
	}
	r.handles.class = int(r.runtime().Fclass_count)
	lib.XJS_NewClass(r.tls, r.rt, lib.TJSClassID(r.handles.class), definition)
}

// NewHandle returns an object that carries data until it is collected, and has
// one hidden slot for a value.
func (r *Runtime) NewHandle(prototype Value, data any) Value {
	h := &r.handles
	v := Value(lib.XJS_NewObjectProtoClass(r.tls, r.ctx, prototype.raw(), lib.TJSClassID(h.class)))
	if v.IsThrown() {
		return v
	}
	index := uintptr(len(h.data))
	if last := len(h.free) - 1; last >= 0 {
		index, h.free = h.free[last], h.free[:last]
		h.data[index] = data
	} else {
		h.data = append(h.data, data)
	}
	*v.handle() = handleBody{index, Undefined}
	return v
}

// HandleData returns a handle's data, or nil if v is not a handle.
func (r *Runtime) HandleData(v Value) any {
	if v.class() != r.handles.class {
		return nil
	}
	return r.handles.data[v.handle().index]
}

// Slot returns what is in a handle's slot, borrowed.
func (r *Runtime) Slot(handle Value) Value {
	if handle.class() != r.handles.class {
		return Undefined
	}
	return handle.handle().slot
}

// SetSlot stores v in a handle's slot.
func (r *Runtime) SetSlot(handle, v Value) {
	if handle.class() == r.handles.class {
		old := handle.handle().slot
		handle.handle().slot = v.Dup()
		r.Free(old)
	}
}
