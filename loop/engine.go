package loop

import (
	"context"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// Engine runs a loop's checkpoints. A script engine has a job queue and
// promises of its own, so it is the one to drain and to check, the loop's jobs
// and promises included. Package js says what each method must do.
type Engine interface {
	Run(task func()) error
	Drain()
	CheckRejections()
	Jobs() (n int, next *event.Place)
	Interrupt()
}

// plainEngine runs the checkpoints of a loop that has only Go callbacks.
type plainEngine struct{ loop *Loop }

func (e *plainEngine) Run(task func()) error {
	l := e.loop
	task()
	l.trace.BeginDrain()
	l.runJobs()
	if !l.stopped() {
		l.trace.EndDrain()
	}
	return nil
}

func (e *plainEngine) Drain() {
	if trace := e.loop.trace; trace != nil {
		trace.Reentrant(false, 1, goStack())
	}
}

func (e *plainEngine) CheckRejections() {
	reports := e.loop.checkRejections()
	e.loop.trace.RejectionCheck(&instrument.Check{Candidates: len(reports), Reports: reports})
}

func (*plainEngine) Jobs() (int, *event.Place) { return 0, nil }

func (*plainEngine) Interrupt() {}

// Rules are the points on which real hosts' loops differ.
type Rules struct {
	// IntervalFromEnd counts an interval's period from the end of its callback,
	// as browsers do, and not from its start.
	IntervalFromEnd bool
	// OldestFirst runs posted tasks and timers in the order they became due, as
	// browsers do, and not each kind in a phase of its own.
	OldestFirst bool
	// Frame is the time between rendering steps. Frame tasks need it.
	Frame time.Duration
}

// Driver is a loop as a script host sees it.
type Driver struct{ *Loop }

// NewDriver returns a loop whose checkpoints engine runs. start makes its
// recording from options that describe the loop.
func NewDriver(engine Engine, rules Rules, opts Options, start func(instrument.LoopOptions) (*instrument.Loop, error)) (Driver, error) {
	l := newLoop(opts)
	l.engine, l.rules = engine, rules
	var err error
	l.trace, err = start(l.describe(opts.Loop, 0))
	return Driver{l}, err
}

// Drive is [Loop.Run] with a main function, which calls Turn and Spin. The
// error does not include a [Stopped].
func (d Driver) Drive(ctx context.Context, main func()) (event.Reason, error) {
	return d.run(ctx, main)
}

// Turn runs f as a task, now. No turn may be running.
func (d Driver) Turn(source event.Source, callback *event.Place, f func()) {
	if !d.stopped() {
		d.turn(&Task{Source: source, Callback: callback, Work: funcWork(f), due: d.now()})
	}
}

// Spin runs tasks while the loop is alive.
func (d Driver) Spin() { d.spin() }

// Alive reports whether the loop has work and has not been stopped.
func (d Driver) Alive() bool { return d.alive() }

// Fail stops the loop at a limit, and has Drive return err.
func (d Driver) Fail(err error) { d.fail(err) }

// Stopping reports whether [Loop.Stop] has been called.
func (d Driver) Stopping() bool { return d.stopped() }

// Start is the general form of [Go]. In the turn of t, done gets the error or
// the panic of work. release is as in [Work].
func (d Driver) Start(t *Task, work func(context.Context) error, done func(error), release func()) {
	d.start(t, work, done, release)
}

// QueueTick queues w as a job that the trace counts as a tick.
func (d Driver) QueueTick(callback *event.Place, w Work) {
	j := d.newJob(callback, w)
	j.tick = true
	d.jobs.push(j)
}

// RunJobs empties the loop's own job queue.
func (d Driver) RunJobs() { d.runJobs() }

// Jobs returns the length of the loop's own job queue.
func (d Driver) Jobs() int { return d.jobs.len() }

// CheckRejections reports the Go promises that are rejected and have no handler.
func (d Driver) CheckRejections() []event.Error { return d.checkRejections() }

// AfterCheck calls f in this turn, after the rejection check and with a
// checkpoint of its own.
func (d Driver) AfterCheck(f func()) { d.followUps = append(d.followUps, f) }

// Now returns the time since the loop was made.
func (d Driver) Now() time.Duration { return time.Duration(d.now()) }

// FrameTime returns the time of the running rendering step, on the clock of Now.
func (d Driver) FrameTime() time.Duration { return time.Duration(d.frameTime) }

// IdleLeft returns what is left of the running idle period.
func (d Driver) IdleLeft() time.Duration { return time.Duration(max(d.idleDeadline()-d.now(), 0)) }
