package qjs

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// The versions whose private structures this package was tested against.
const (
	EngineVersion  = "v0.14.0" // of modernc.org/libquickjs
	WrapperVersion = "v0.27.0" // of modernc.org/quickjs
)

const (
	engineModule  = "modernc.org/libquickjs"
	wrapperModule = "modernc.org/quickjs"
)

var dependencies = sync.OnceValue(func() []*debug.Module {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Deps
	}
	return nil
})

// checkVersion passes a module that is not listed, as in a test binary or a
// build without modules.
func checkVersion(deps []*debug.Module, path, tested string) error {
	for _, m := range deps {
		if m.Path != path {
			continue
		}
		if m.Replace != nil && m.Replace.Version != "" && m.Replace.Version != "(devel)" {
			m = m.Replace
		}
		if m.Version != tested {
			return fmt.Errorf("this program is built with %s %s, but looptrace reads its private structures and is tested only with %s: run `go get %s@%s`",
				path, m.Version, tested, path, tested)
		}
	}
	return nil
}

// CheckEngine returns an error if the program is built with an untested engine.
func CheckEngine() error { return checkVersion(dependencies(), engineModule, EngineVersion) }

// Wrapper reaches into a VM of modernc.org/quickjs. It uses reflection, so that
// programs that have no such VM do not link that package.
type Wrapper struct{ context reflect.Value }

// Unwrap returns the context of a *quickjs.VM.
func Unwrap(vm any) (w Wrapper, tls *libc.TLS, ctx uintptr, err error) {
	if err := checkVersion(dependencies(), wrapperModule, WrapperVersion); err != nil {
		return w, nil, 0, err
	}
	v := reflect.Indirect(reflect.ValueOf(vm))
	if !v.IsValid() || v.Type().PkgPath() != wrapperModule || v.Type().Name() != "VM" {
		return w, nil, 0, fmt.Errorf("want a non-nil *VM of %s, got %T", wrapperModule, vm)
	}
	w.context = v.FieldByName("cContext")
	owner := v.FieldByName("runtime")
	if w.context.Kind() != reflect.Uintptr || owner.Kind() != reflect.Pointer {
		return w, nil, 0, fmt.Errorf("this %s is not laid out like %s, which looptrace is tested with", wrapperModule, WrapperVersion)
	}
	if w.IsClosed() {
		return w, nil, 0, errors.New("the VM is closed")
	}
	return w, (*libc.TLS)(owner.Elem().FieldByName("tls").UnsafePointer()), uintptr(w.context.Uint()), nil
}

// IsClosed reports whether the VM was closed. It is false for the zero Wrapper.
func (w Wrapper) IsClosed() bool { return w.context.IsValid() && w.context.Uint() == 0 }

// ValueOf returns the value in a libquickjs.TJSValue or a quickjs.Value, borrowed.
func ValueOf(v any) (Value, error) {
	switch v := v.(type) {
	case Value:
		return v, nil
	case lib.TJSValue:
		return Value(v), nil
	}
	if r := reflect.ValueOf(v); r.IsValid() && r.Type().PkgPath() == wrapperModule && r.Type().Name() == "Value" {
		raw := r.FieldByName("v")
		return tagged(raw.FieldByName("Ftag").Int(), raw.FieldByName("Fu").FieldByName("Fuint641").Uint()), nil
	}
	return Undefined, fmt.Errorf("want a %s.Value or a %s.TJSValue, got %T", wrapperModule, engineModule, v)
}
