package loop

import "errors"

// ErrNoneFulfilled is in the error with which [Any] rejects, joined with the
// errors of all its promises.
var ErrNoneFulfilled = errors.New("all promises were rejected")

// Outcome is how a promise settled: Err is nil if it was fulfilled.
type Outcome[T any] struct {
	Value T
	Err   error
}

// gather calls each as the promises settle, and done after the last of them.
func gather[T, U any](r *Resolver[U], promises []*Promise[T], each func(i int, v T, err error), done func()) {
	left := len(promises)
	if left == 0 {
		done()
	}
	for i, p := range promises {
		p.subscribe(r.job(nil, func() {
			each(i, p.value, p.err)
			if left--; left == 0 {
				done()
			}
		}))
	}
}

// All is fulfilled with the values of all the promises, in their order, or
// rejected with the first error.
func All[T any](l *Loop, promises ...*Promise[T]) *Promise[[]T] {
	all, r := NewPromise[[]T](l)
	values := make([]T, len(promises))
	gather(r, promises, func(i int, v T, err error) {
		if values[i] = v; err != nil {
			r.Reject(err)
		}
	}, func() { r.Resolve(values) })
	return all
}

// AllSettled is fulfilled with the outcomes of all the promises, in their order.
func AllSettled[T any](l *Loop, promises ...*Promise[T]) *Promise[[]Outcome[T]] {
	all, r := NewPromise[[]Outcome[T]](l)
	outcomes := make([]Outcome[T], len(promises))
	gather(r, promises, func(i int, v T, err error) { outcomes[i] = Outcome[T]{v, err} }, func() { r.Resolve(outcomes) })
	return all
}

// Any is fulfilled with the first value, or rejected with [ErrNoneFulfilled].
func Any[T any](l *Loop, promises ...*Promise[T]) *Promise[T] {
	first, r := NewPromise[T](l)
	errs := make([]error, len(promises))
	gather(r, promises, func(i int, v T, err error) {
		if errs[i] = err; err == nil {
			r.Resolve(v)
		}
	}, func() { r.Reject(errors.Join(ErrNoneFulfilled, errors.Join(errs...))) })
	return first
}

// Race settles as the first of the promises does. With none it stays pending.
func Race[T any](l *Loop, promises ...*Promise[T]) *Promise[T] {
	first, r := NewPromise[T](l)
	for _, p := range promises {
		p.Subscribe(r)
	}
	return first
}
