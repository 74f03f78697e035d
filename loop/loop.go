// Package loop is a reference event loop: one task at a time, each followed by
// a drain of the job queue and a check for unhandled rejections.
//
// A loop, its tasks and its promises belong to one goroutine: the one that set
// it up, and then the one that runs it. Only [Loop.Post], [Loop.Hold] and
// [Loop.Stop] may be called from others.
package loop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// Options configures a loop. The zero value records nothing.
type Options struct {
	// Recorder records the loop, under the name and attributes in Loop.
	Recorder *instrument.Recorder
	Loop     instrument.LoopOptions
	// OnError is called on the loop with each [*PanicError] and
	// [*RejectionError]. If it is nil, [Loop.Run] returns the first 100 of them.
	OnError func(error)
}

// Loop is an event loop. It runs once.
type Loop struct {
	engine  Engine
	rules   Rules
	trace   *instrument.Loop
	onError func(error)
	// Times are nanoseconds since epoch, on the monotonic clock.
	epoch time.Time

	// mu guards the queues against Post, Hold and the watchdog.
	mu                                           sync.Mutex
	timers                                       timerQueue
	posted, immediates, frames, idlers, inFlight queue
	refs                                         int // queued tasks that keep the loop alive
	order                                        int64
	ended                                        bool

	woken chan struct{}
	alarm *time.Timer
	stop  atomic.Pointer[Stopped]
	// life ends with the loop, and takes the work in flight with it.
	life    context.Context
	endLife context.CancelFunc
	started bool

	turnState
	jobs       jobQueue
	rejections rejections
	errs       []error
	frameTime  int64
	idleEnd    int64
}

// New returns a loop for Go callbacks.
func New(opts Options) *Loop {
	l := newLoop(opts)
	l.engine = &plainEngine{loop: l}
	l.trace = opts.Recorder.NewLoop(l.describe(opts.Loop, plainSight))
	return l
}

func newLoop(opts Options) *Loop {
	l := &Loop{onError: opts.OnError, epoch: time.Now(), woken: make(chan struct{}, 1)}
	l.timers.byDelay = map[time.Duration]*queue{}
	l.life, l.endLife = context.WithCancel(context.Background())
	l.bound = boundMethods{call: l.call, task: l.taskTurn}
	return l
}

func (l *Loop) now() int64 { return int64(time.Since(l.epoch)) }

// Stopped is the error of a loop that was stopped with work left. As the cause
// of a cancelled context, it gives [Loop.Run] the reason to record.
type Stopped event.Reason

func (s Stopped) Error() string { return "the loop was stopped: " + string(s) }

// Run runs the loop until no work is left, ctx ends or [Loop.Stop] is called.
// In the last two cases the error includes a [Stopped]. A Go callback that is
// running is never interrupted.
func (l *Loop) Run(ctx context.Context) error {
	reason, err := l.run(ctx, func() {})
	if reason != event.ReasonDone {
		err = errors.Join(Stopped(reason), err)
	}
	return err
}

func (l *Loop) run(ctx context.Context, main func()) (event.Reason, error) {
	if l.started {
		return event.ReasonDone, errors.New("a loop runs only once")
	}
	l.started = true
	if ctx.Err() != nil {
		l.Stop(reasonOf(ctx))
	}
	defer context.AfterFunc(ctx, func() { l.Stop(reasonOf(ctx)) })()
	if l.jobs.len() > 0 || len(l.rejections.pending) > 0 {
		l.emptyTurn()
	}
	main()
	for !l.close() {
		l.spin()
	}
	l.Stop(event.ReasonDone)
	l.finish()
	return l.reason(), errors.Join(l.errs...)
}

func reasonOf(ctx context.Context) event.Reason {
	if s, ok := errors.AsType[Stopped](context.Cause(ctx)); ok {
		return event.Reason(s)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return event.ReasonTimeout
	}
	return event.ReasonTerminate
}

// Stop ends the loop as soon as it can, from any goroutine. No more tasks or
// jobs start. The first reason counts.
func (l *Loop) Stop(reason event.Reason) {
	if l.stop.CompareAndSwap(nil, (*Stopped)(&reason)) && reason != event.ReasonDone {
		l.engine.Interrupt()
	}
	l.wake()
}

func (l *Loop) stopped() bool { return l.stop.Load() != nil }

func (l *Loop) reason() event.Reason {
	if s := l.stop.Load(); s != nil {
		return event.Reason(*s)
	}
	return ""
}

// fail stops the loop because it has reached a limit.
func (l *Loop) fail(err error) {
	if !l.stopped() {
		l.errs = append(l.errs, err)
		l.Stop(event.ReasonLimit)
	}
}

// close refuses further posts, unless one has come in since the loop ran empty.
func (l *Loop) close() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = l.refs == 0 || l.stopped()
	return l.ended
}

// finish lets go of all the work that will never run, and ends the recording.
func (l *Loop) finish() {
	l.endLife()
	l.noteJobsLeft()
	l.mu.Lock()
	handles := l.handles()
	var dropped []*Task
	for _, q := range l.allQueues() {
		for q.head != nil {
			dropped = append(dropped, q.head)
			l.dequeue(q.head)
		}
	}
	l.mu.Unlock()
	for _, t := range dropped {
		t.release()
	}
	for l.jobs.len() > 0 {
		l.jobs.pop().work.Release()
	}
	l.trace.Stop(l.reason(), handles...)
}
