package goja

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/dop251/goja"

	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/loop/js"
)

// Global implements [js.Values].
func (e *Engine) Global() goja.Value { return e.vm.GlobalObject() }

// Undefined implements [js.Values].
func (*Engine) Undefined() goja.Value { return goja.Undefined() }

// Bool implements [js.Values].
func (e *Engine) Bool(b bool) goja.Value { return e.vm.ToValue(b) }

// Number implements [js.Values].
func (e *Engine) Number(n float64) goja.Value { return e.vm.ToValue(n) }

// String implements [js.Values].
func (e *Engine) String(s string) goja.Value { return e.vm.ToValue(s) }

// NewObject implements [js.Values].
func (e *Engine) NewObject() goja.Value { return e.vm.NewObject() }

// NewArray implements [js.Values].
func (e *Engine) NewArray(items []goja.Value) goja.Value {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return e.vm.NewArray(list...)
}

// NewFunction implements [js.Values].
func (e *Engine) NewFunction(name string, f js.Func[goja.Value]) goja.Value {
	return e.probe.Func(name, func(call goja.FunctionCall) goja.Value {
		result, err := e.callGo(f, call)
		if x, ok := errors.AsType[*js.Exception[goja.Value]](err); ok {
			panic(x.Value)
		}
		switch {
		case err == nil && result != nil:
			return result
		case errors.Is(err, js.ErrInterrupted) || errors.Is(err, js.ErrMemoryLimit):
			e.stop(err) // The script unwinds at its next instruction.
		case err != nil:
			panic(e.newError("Error", err.Error()))
		}
		return goja.Undefined()
	})
}

// callGo calls f, and returns its panic as an error.
func (e *Engine) callGo(f js.Func[goja.Value], call goja.FunctionCall) (result goja.Value, err error) {
	if err := e.err(); err != nil {
		return nil, err
	}
	defer func() {
		if v := recover(); v != nil && isThrow(v) {
			panic(v)
		} else if v != nil {
			err = fmt.Errorf("panic: %v", v)
		}
	}()
	return f(call.This, call.Arguments)
}

// isThrow reports whether a panic is goja's way to throw.
func isThrow(v any) bool {
	t := reflect.TypeOf(v)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == reflect.TypeFor[goja.Runtime]().PkgPath()
}

// newError makes an error of one of the types in errorTypes.
func (e *Engine) newError(kind, message string) goja.Value {
	x, err := e.vm.New(e.errorTypes[kind], e.vm.ToValue(message))
	if err != nil {
		return e.vm.ToValue(kind + ": " + message)
	}
	return x
}

// NewPromise implements [js.Values].
func (e *Engine) NewPromise() (promise, resolve, reject goja.Value) {
	p, fulfill, fail := e.vm.NewPromise()
	function := func(settle func(any) error) goja.Value {
		return e.vm.ToValue(func(call goja.FunctionCall) goja.Value {
			if err := settle(call.Argument(0)); err != nil {
				panic(err)
			}
			return goja.Undefined()
		})
	}
	return e.vm.ToValue(p), function(fulfill), function(fail)
}

// handle is an object that carries Go data.
type handle struct {
	data       any
	slot       goja.Value
	properties map[string]goja.Value
}

func (h *handle) Get(key string) goja.Value { return h.properties[key] }
func (h *handle) Has(key string) bool       { return h.properties[key] != nil }
func (h *handle) Keys() []string            { return slices.Sorted(maps.Keys(h.properties)) }

func (h *handle) Set(key string, v goja.Value) bool {
	if h.properties == nil {
		h.properties = map[string]goja.Value{}
	}
	h.properties[key] = v
	return true
}

func (h *handle) Delete(key string) bool {
	delete(h.properties, key)
	return true
}

// exported returns the Go value of v if it is a T. Export alone would copy any
// other object, and run its getters.
func exported[T any](v goja.Value) (t T) {
	if o, ok := v.(*goja.Object); ok && o.ExportType() == reflect.TypeFor[T]() {
		t, _ = o.Export().(T)
	}
	return t
}

// NewHandle implements [js.Values].
func (e *Engine) NewHandle(prototype goja.Value, data any) goja.Value {
	o := e.vm.NewDynamicObject(&handle{data: data})
	if p, ok := prototype.(*goja.Object); ok {
		_ = o.SetPrototype(p) // A dynamic object takes any.
	}
	return o
}

// HandleData implements [js.Values].
func (*Engine) HandleData(v goja.Value) any {
	if h := exported[*handle](v); h != nil {
		return h.data
	}
	return nil
}

// SetSlot implements [js.Values].
func (*Engine) SetSlot(object, v goja.Value) {
	if h := exported[*handle](object); h != nil {
		h.slot = v
	}
}

// Slot implements [js.Values].
func (*Engine) Slot(object goja.Value) goja.Value {
	if h := exported[*handle](object); h != nil && h.slot != nil {
		return h.slot
	}
	return goja.Undefined()
}

// KindOf implements [js.Values].
func (*Engine) KindOf(v goja.Value) js.Kind {
	if o, ok := v.(*goja.Object); ok {
		switch o.ExportType() { // These two spare every timer the closures of AssertFunction.
		case reflect.TypeFor[func(goja.FunctionCall) goja.Value]():
			return js.KindFunction
		case reflect.TypeFor[*handle]():
			return js.KindObject
		}
		if _, callable := goja.AssertFunction(v); callable {
			return js.KindFunction
		}
		return js.KindObject
	}
	switch {
	case v == nil || goja.IsUndefined(v):
		return js.KindUndefined
	case goja.IsNumber(v):
		return js.KindNumber
	case goja.IsString(v):
		return js.KindString
	case goja.IsNull(v):
		return js.KindNull
	case v.ExportType() == reflect.TypeFor[bool]():
		return js.KindBool
	}
	return js.KindOther
}

// ToNumber implements [js.Values].
func (e *Engine) ToNumber(v goja.Value) (n float64, err error) {
	if goja.IsNumber(v) {
		return v.ToFloat(), nil
	}
	err = e.try(func() { n = v.ToNumber().ToFloat() })
	return n, err
}

// ToString implements [js.Values].
func (e *Engine) ToString(v goja.Value) (s string, err error) {
	if goja.IsString(v) {
		return v.String(), nil
	}
	err = e.try(func() {
		primitive := v.ToString()
		if _, ok := primitive.(*goja.Symbol); ok {
			panic(e.vm.NewTypeError("Cannot convert a Symbol value to a string"))
		}
		s = primitive.String()
	})
	return s, err
}

// Get implements [js.Values].
func (e *Engine) Get(object goja.Value, key string) (v goja.Value, err error) {
	if err = e.try(func() { v = object.ToObject(e.vm).Get(key) }); v == nil {
		v = goja.Undefined()
	}
	return v, err
}

// Set implements [js.Values].
func (e *Engine) Set(object goja.Value, key string, v goja.Value) error {
	return e.try(func() {
		if err := object.ToObject(e.vm).Set(key, v); err != nil {
			panic(err)
		}
	})
}

// PromiseState implements [js.Values].
func (*Engine) PromiseState(v goja.Value) (js.PromiseState, goja.Value) {
	switch p := exported[*goja.Promise](v); {
	case p == nil:
		return js.NotPromise, goja.Undefined()
	case p.State() == goja.PromiseStateFulfilled:
		return js.Fulfilled, p.Result()
	case p.State() == goja.PromiseStateRejected:
		return js.Rejected, p.Result()
	}
	return js.Pending, goja.Undefined()
}

// Describe implements [js.Values].
func (e *Engine) Describe(v goja.Value) event.Error { return e.probe.Describe(v) }

// Call implements [js.Values].
func (e *Engine) Call(fn, this goja.Value, args ...goja.Value) (goja.Value, error) {
	if err := e.err(); err != nil {
		return goja.Undefined(), err
	}
	call, ok := goja.AssertFunction(fn)
	if !ok {
		return goja.Undefined(), e.exception(e.vm.NewTypeError("not a function"))
	}
	result, err := call(this, args...)
	if err != nil {
		return goja.Undefined(), e.convert(err)
	}
	if result == nil {
		result = goja.Undefined()
	}
	return result, e.err()
}

// Invoke implements [js.Values].
func (e *Engine) Invoke(fn, this goja.Value, args ...goja.Value) error {
	_, err := e.Call(fn, this, args...)
	return err
}

// try calls f, which may run script code.
func (e *Engine) try(f func()) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case *goja.InterruptedError, *goja.StackOverflowError:
			err = e.convert(v.(error))
		default:
			panic(v)
		}
	}()
	if x := e.vm.Try(f); x != nil {
		return e.convert(x)
	}
	return nil
}

// convert returns an error of goja's as package js expects it.
func (e *Engine) convert(err error) error {
	// An exception goes first: looking beneath one would run its getters.
	if x, ok := err.(*goja.Exception); ok { //nolint:errorlint // goja returns it bare
		return &js.Exception[goja.Value]{Value: x.Value(), Info: e.probe.DescribeError(x)}
	}
	if x, ok := errors.AsType[*goja.InterruptedError](err); ok {
		e.probe.Interrupted(x)
		e.Interrupt() // The embedder may have interrupted the runtime itself.
		return e.err()
	}
	info := e.probe.DescribeError(err)
	if info.Type == "" {
		info.Type = "Error"
	}
	return e.errorAt(info)
}

func (e *Engine) exception(v goja.Value) error {
	return &js.Exception[goja.Value]{Value: v, Info: e.Describe(v)}
}

// errorAt returns an exception for an error that goja does not give as a value.
func (e *Engine) errorAt(info event.Error) error {
	v := e.newError(info.Type, info.Message)
	if o, ok := v.(*goja.Object); ok {
		const shown = 10 // as in Node
		_ = o.Set("stack", fmt.Sprintf("%s: %s\n%s", info.Type, info.Message, info.Stack[:min(len(info.Stack), shown)]))
	}
	return &js.Exception[goja.Value]{Value: v, Info: info}
}

// Root implements [js.Roots]. Go's collector needs no roots.
func (*Engine) Root(goja.Value, event.Holder) {}

// Unroot implements [js.Roots].
func (*Engine) Unroot(goja.Value, event.Holder) {}

// Enqueue implements [js.Queues].
func (*Engine) Enqueue(v goja.Value, entry js.Entry, roots js.Roots[goja.Value]) js.Ticket {
	roots.Root(v, entry.Holder)
	return 0
}

// Alive implements [js.Queues].
func (*Engine) Alive(goja.Value, js.Ticket) bool { return true }

// Dequeue implements [js.Queues].
func (*Engine) Dequeue(v goja.Value, _ js.Ticket, roots js.Roots[goja.Value]) { roots.Unroot(v, "") }

// Scope implements [js.Values].
func (*Engine) Scope(f func()) { f() }
