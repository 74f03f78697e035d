package loop

import (
	"context"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// request is the context that a task was posted with.
type request struct{ ctx context.Context }

// scope is what work inherits from the code that scheduled it.
type scope struct {
	request *request
	origin  instrument.Origin
}

// scope returns the scope of work that is scheduled now.
func (l *Loop) scope() scope {
	if l.inForeignJob() {
		return l.active
	}
	return scope{l.active.request, l.trace.Origin()}
}

// inForeignJob reports whether a reaction that one request added is running in
// the turn of another, which settled the promise.
func (l *Loop) inForeignJob() bool { return l.active.request != l.turnRequest }

// Context returns the context that the running callback, or whatever scheduled
// it, was posted with. If the loop is recorded, a span that is started from it
// is a child of the running task. An interval loses it when it first repeats.
func (l *Loop) Context() context.Context {
	ctx := context.Background()
	if l.active.request != nil {
		ctx = l.active.request.ctx
	}
	if l.inForeignJob() {
		return ctx
	}
	return l.trace.Context(ctx)
}

// Post runs f as a task, from any goroutine, and reports whether the loop took
// it: one that has ended does not. The task, and all that it schedules, finds
// ctx in [Loop.Context] and joins its trace. A cancelled ctx cancels nothing.
func (l *Loop) Post(ctx context.Context, f func()) bool {
	return l.post(&Task{
		Source: event.SourcePost, Callback: l.placeOf(f), ScheduledAt: l.caller(1), Work: funcWork(f),
		loop: l, scope: scope{&request{ctx}, instrument.OriginOf(ctx)}, held: true,
	})
}

func (l *Loop) post(t *Task) bool {
	l.mu.Lock()
	open := !l.ended
	if open {
		l.add(t, l.now())
	}
	l.mu.Unlock()
	l.wake()
	return open
}

// Hold keeps the loop alive until release is called, as a listening socket
// would. Both may be called from any goroutine, and release more than once.
func (l *Loop) Hold() (release func()) {
	t := &Task{Source: event.SourceIO, ScheduledAt: l.caller(1), Work: funcWork(nil)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link(t, &l.inFlight)
	return func() {
		l.mu.Lock()
		if t.queue != nil {
			l.dequeue(t)
		}
		l.mu.Unlock()
		l.wake()
	}
}

// start calls work on a goroutine of its own, and then posts t, in whose turn
// done gets the error or the panic of work. release is as in [Work].
func (l *Loop) start(t *Task, work func(context.Context) error, done func(error), release func()) {
	flight := &flight{loop: l, done: done, release: release}
	t.Work, t.loop, t.scope, t.held = flight, l, l.scope(), true
	l.mu.Lock()
	l.link(t, &l.inFlight)
	l.mu.Unlock()
	ctx, cancel := context.WithCancel(l.Context())
	unlink := context.AfterFunc(l.life, cancel)
	go func() {
		defer func() {
			if v := recover(); v != nil {
				flight.panicked = newPanicError(v)
			}
			unlink()
			cancel()
			l.post(t)
		}()
		flight.err = work(ctx)
	}()
}

// flight is work that began on another goroutine.
type flight struct {
	loop     *Loop
	done     func(error)
	release  func()
	err      error
	panicked *PanicError
}

func (f *flight) Run() {
	if f.panicked != nil {
		f.err = f.loop.uncaught(f.panicked)
	}
	f.done(f.err)
}

func (f *flight) Release() { f.release() }

// Go calls work on a goroutine of its own, and settles the promise with its
// result in a task. In between the loop stays alive. The context ends when the
// loop does. A panic in work is reported, and rejects the promise.
func Go[T any](l *Loop, work func(context.Context) (T, error)) *Promise[T] {
	p, r := NewPromise[T](l)
	var v T
	t := &Task{Source: event.SourceIO, Callback: l.placeOf(work), ScheduledAt: l.caller(1)}
	l.start(t, func(ctx context.Context) (err error) {
		v, err = work(ctx)
		return err
	}, func(err error) { r.Settle(v, err) }, func() {})
	return p
}
