package loop

import "time"

// maxIdle is the longest idle period that HTML allows.
const maxIdle = int64(50 * time.Millisecond)

// spin is the loop. It returns when no work is left or the loop is stopped.
func (l *Loop) spin() {
	// As in libuv, timers run once before the first iteration and then at the
	// end of each, so that an immediate always comes between two passes.
	if l.alive() {
		l.runTimers()
	}
	for l.alive() {
		l.sleep()
		l.runQueue(&l.posted)
		l.runQueue(&l.immediates)
		l.runTimers()
		l.runFrame()
		l.runIdle()
	}
}

// alive reports whether anything keeps the loop going.
func (l *Loop) alive() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refs > 0 && !l.stopped()
}

// pass is one visit to a queue. It leaves what is queued meanwhile for the next
// visit, so that no callback can keep the loop in one phase.
type pass struct{ now, order int64 }

func (l *Loop) newPass() pass {
	l.mu.Lock()
	defer l.mu.Unlock()
	return pass{l.now(), l.order}
}

// take returns the first task of q, or of the timers if q is nil, if it belongs
// to the pass.
func (l *Loop) take(q *queue, p pass) *Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.timers.first()
	if q != nil {
		t = q.head
	}
	if t == nil || t.due > p.now || t.order > p.order || l.stopped() {
		return nil
	}
	l.dequeue(t)
	return t
}

func (l *Loop) runTimers() { l.runQueue(nil) }

func (l *Loop) runQueue(q *queue) {
	p := l.newPass()
	for t := l.take(q, p); t != nil; t = l.take(q, p) {
		l.turn(t)
	}
}

// runFrame runs one rendering step, if one is due: a single turn, with a
// checkpoint after each callback.
func (l *Loop) runFrame() {
	if l.frames.head == nil {
		return
	}
	p := l.newPass()
	t := l.take(&l.frames, p)
	if t == nil {
		return
	}
	l.frameTime = p.now - p.now%int64(l.rules.Frame)
	l.record(t, func() {
		l.perform(t)
		for t := l.take(&l.frames, p); t != nil; t = l.take(&l.frames, p) {
			l.trace.Call(t.Callback, t.ScheduledAt)
			l.perform(t)
		}
	})
}

// frameAfter returns the first rendering opportunity after the given time.
func (l *Loop) frameAfter(now int64) int64 {
	return now - now%int64(l.rules.Frame) + int64(l.rules.Frame)
}

// runIdle runs an idle period, if nothing else can run.
func (l *Loop) runIdle() {
	if l.idlers.head == nil || l.now() < l.idleEnd {
		return
	}
	p := l.newPass()
	l.idleEnd = p.now + maxIdle
	for l.now() < l.idleDeadline() {
		t := l.take(&l.idlers, p)
		if t == nil {
			break
		}
		l.turn(t)
	}
	// A callback that asks for itself again must not keep the CPU busy.
	l.idleEnd = l.idleDeadline()
}

func (l *Loop) idleDeadline() int64 { return min(l.idleEnd, l.nextDue()) }

// nextDue returns when the next task, other than an idle callback, can run.
func (l *Loop) nextDue() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := int64(never)
	for _, t := range [...]*Task{l.posted.head, l.immediates.head, l.timers.first(), l.frames.head} {
		if t != nil {
			due = min(due, t.due)
		}
	}
	return due
}

// sleep waits until a task is due or another goroutine wakes the loop.
func (l *Loop) sleep() {
	until := l.nextDue()
	if l.idlers.head != nil {
		until = min(until, l.idleEnd)
	}
	wait := time.Duration(until - l.now())
	if wait <= 0 {
		return
	}
	if l.alarm == nil {
		l.alarm = time.NewTimer(wait)
	} else {
		l.alarm.Reset(wait)
	}
	select {
	case <-l.alarm.C:
	case <-l.woken:
	}
}

func (l *Loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}
