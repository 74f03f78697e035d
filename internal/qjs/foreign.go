package qjs

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync"
	"unsafe"

	"modernc.org/libc"
	"modernc.org/quickjs"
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

// Unwrap returns the context of a VM, from its private fields.
func Unwrap(vm *quickjs.VM) (tls *libc.TLS, ctx uintptr, err error) {
	if err := checkVersion(dependencies(), wrapperModule, WrapperVersion); err != nil {
		return nil, 0, err
	}
	if vm == nil {
		return nil, 0, errors.New("the VM is nil")
	}
	fields := reflect.ValueOf(vm).Elem()
	context, owner := fields.FieldByName("cContext"), fields.FieldByName("runtime")
	switch {
	case context.Kind() != reflect.Uintptr || owner.Kind() != reflect.Pointer || unsafe.Sizeof(quickjs.Value{}) != unsafe.Sizeof(wrapped{}):
		return nil, 0, fmt.Errorf("this copy of %s differs from %s, which looptrace is tested with", wrapperModule, WrapperVersion)
	case context.Uint() == 0:
		return nil, 0, errors.New("the VM is closed")
	}
	return (*libc.TLS)(owner.Elem().FieldByName("tls").UnsafePointer()), uintptr(context.Uint()), nil
}

// wrapped is laid out like quickjs.Value.
type wrapped struct {
	_ *quickjs.VM
	v Value
}

// ValueOf returns the value inside v, borrowed.
func ValueOf(v quickjs.Value) Value { return (*wrapped)(unsafe.Pointer(&v)).v }
