package qjs

import (
	"unsafe"

	lib "modernc.org/libquickjs"
)

// IsCounted reports whether v lives on the engine's heap, and so can be freed.
func (v Value) IsCounted() bool { return v.Ftag < 0 }

// Address returns where a counted value lives.
func (v Value) Address() uintptr { return uintptr(v.Fu.Fuint641) }

// ID packs a counted value into one word, which is never 0. Addresses are
// multiples of 8 below 2^56, so the top byte is free for the tag.
func (v Value) ID() uint64 { return v.Fu.Fuint641 | uint64(-v.Ftag)<<56 }

// FromID is the inverse of [Value.ID].
func FromID(id uint64) Value { return tagged(-int64(id>>56), id&(1<<56-1)) }

func (v Value) header() *lib.TJSMallocBlockHeader {
	return at[lib.TJSMallocBlockHeader](v.Address() - unsafe.Sizeof(lib.TJSMallocBlockHeader{}))
}

// Refs returns the reference count of a counted value.
func (v Value) Refs() int { return int(v.header().Fref_count) }

// Dup takes another reference to v.
func (v Value) Dup() Value {
	if v.IsCounted() {
		v.header().Fref_count++
	}
	return v
}

// Free gives up a reference to v.
func (c *Context) Free(v Value) {
	if !v.IsCounted() {
		return
	}
	if header := v.header(); header.Fref_count > 1 {
		header.Fref_count--
		return
	}
	lib.XFreeValue(c.tls, c.ctx, v.raw())
}

// Watch makes [Value.IsFreed] safe to ask of a counted value until
// [Context.Unwatch]. It does what WeakRef does inside: the object dies when it
// would have, but its shell stays, so nothing else can take its address.
//
// Strings, symbols and big integers have no shell. They form no cycles, so
// Watch holds a reference, and they count as freed when it is the last.
func (v Value) Watch() {
	if v.IsObject() {
		v.object().Fweakref_count++
	} else {
		v.Dup()
	}
}

// IsFreed reports whether a watched value has died.
func (v Value) IsFreed() bool {
	if v.IsObject() {
		return v.Refs() <= 0 || v.object().Fclass_id == 0
	}
	return v.Refs() <= 1
}

// Unwatch ends one [Value.Watch].
func (c *Context) Unwatch(v Value) {
	if !v.IsObject() {
		c.Free(v)
		return
	}
	const marked = 0x80 // The collector is freeing the object, and will free the shell.
	object := v.object()
	if object.Fweakref_count--; object.Fweakref_count == 0 && v.Refs() == 0 && v.header().F__ccgo3&marked == 0 {
		lib.Xjs_free_rt(c.tls, c.rt, v.Address())
	}
}
