package loop

import (
	"errors"
	"time"

	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/instrument/event"
)

// turnState is the turn that is running.
type turnState struct {
	inTurn bool
	// first is the turn's task. current is the task whose callback has yet to return.
	first, current *Task
	// active is the scope of the running task or job, and turnRequest the task's.
	active      scope
	turnRequest *request
	// place is the running task's or job's function.
	place     *event.Place
	followUps []func()
	// bound saves making a closure for every turn.
	bound boundMethods
}

type boundMethods struct{ call, task func() }

// turn runs a task with its checkpoints.
func (l *Loop) turn(t *Task) {
	l.first = t
	l.record(t, l.bound.task)
}

func (l *Loop) taskTurn() { l.perform(l.first) }

// emptyTurn runs a checkpoint for the jobs that were queued outside any task.
func (l *Loop) emptyTurn() {
	l.turn(&Task{Source: event.SourceScript, Work: funcWork(func() {}), due: l.now()})
}

// record runs body as the turn of t.
func (l *Loop) record(t *Task, body func()) {
	l.inTurn = true
	if l.trace == nil {
		body()
	} else {
		task := instrument.Task{
			Source: t.Source, Callback: t.Callback, ScheduledAt: t.ScheduledAt, Detail: t.Detail,
			Origin: t.scope.origin, Delay: t.Delay, Repeat: t.repeat,
		}
		if t.Source != event.SourceIdle { // An idle callback is never late.
			task.Due = l.epoch.Add(time.Duration(t.due))
		}
		l.trace.Run(&task, func() {
			body()
			l.noteOutcome()
		})
	}
	l.inTurn, l.first, l.active, l.turnRequest = false, nil, scope{}, nil
}

// perform calls a task and runs the checkpoint that follows it.
func (l *Loop) perform(t *Task) {
	l.current, l.place, l.active, l.turnRequest = t, t.Callback, t.scope, t.scope.request
	l.checkpointAfter(l.bound.call)
	if l.current != nil { // The loop was stopped first. It releases what is queued.
		l.current = nil
		l.enqueue(t, l.now())
	}
}

// call runs the current task's callback, and then repeats or releases it.
func (l *Loop) call() {
	t := l.current
	var from int64
	if t.rearm = t.Source == event.SourceInterval; t.rearm {
		from = l.now()
	}
	l.guard(t.Work)
	l.current = nil
	switch {
	case t.rearm:
		if l.rules.IntervalFromEnd {
			from = l.now()
		}
		t.repeat, t.scope = true, scope{origin: l.trace.Origin()}
		l.enqueue(t, from)
	case t.queue == nil:
		t.release()
	}
}

// checkpointAfter calls f, drains the job queues, and only then checks for
// unhandled rejections. It starts over while a check leaves work to do.
func (l *Loop) checkpointAfter(f func()) {
	for !l.stopped() {
		if err := l.engine.Run(f); err != nil {
			l.fail(err)
		}
		if l.stopped() {
			return
		}
		l.engine.CheckRejections()
		if len(l.followUps) == 0 {
			return
		}
		f, l.followUps = l.followUps[0], l.followUps[1:]
	}
}

// guard runs w, and reports a panic.
func (l *Loop) guard(w Work) {
	defer func() {
		if v := recover(); v != nil {
			_ = l.uncaught(newPanicError(v))
		}
	}()
	w.Run()
}

// ErrReentrant is the answer to a drain that is asked for inside a turn.
var ErrReentrant = errors.New("a drain cannot run inside a task or another drain")

// Drain runs the queued jobs now, if no turn is running. Inside a turn it would
// run jobs out of order and beneath a callback, so it is refused and recorded.
func (l *Loop) Drain() error {
	if l.inTurn {
		l.engine.Drain()
		return ErrReentrant
	}
	l.emptyTurn()
	return nil
}

// job is a callback that runs in a drain.
type job struct {
	work  Work
	place *event.Place
	scope scope
	tick  bool
}

func (l *Loop) newJob(place *event.Place, w Work) job {
	return job{work: w, place: place, scope: l.scope()}
}

// QueueJob runs f in the current turn's drain, after the jobs already queued.
func (l *Loop) QueueJob(f func()) { l.jobs.push(l.newJob(l.placeOf(f), funcWork(f))) }

// runJobs empties the job queue, jobs that are added meanwhile included.
func (l *Loop) runJobs() {
	for l.jobs.len() > 0 && !l.stopped() {
		j := l.jobs.pop()
		if j.tick {
			l.trace.Tick(j.place)
		} else {
			l.trace.Job(j.place)
		}
		outer := l.active
		l.place, l.active = j.place, j.scope
		l.guard(j.work)
		l.active = outer
		j.work.Release()
	}
}

// jobQueue is first in, first out. Jobs are taken from one slice while new
// ones go into the other, so that an endless chain needs no more memory.
type jobQueue struct {
	out, in []job
	next    int
}

func (q *jobQueue) len() int { return len(q.out) - q.next + len(q.in) }

func (q *jobQueue) push(j job) { q.in = append(q.in, j) }

func (q *jobQueue) first() *job {
	if q.next == len(q.out) {
		q.out, q.in, q.next = q.in, q.out[:0], 0
	}
	return &q.out[q.next]
}

func (q *jobQueue) pop() job {
	slot := q.first()
	j := *slot
	*slot = job{}
	q.next++
	return j
}
