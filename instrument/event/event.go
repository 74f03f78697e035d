// Package event is the one model that flows through looptrace. Recorders and
// readers produce events; exporters and checks consume them. The package also
// holds the mapping between events and OpenTelemetry spans.
//
// An event holds facts, never verdicts, and carries all that a check needs to
// judge it. A zero field means "none" where the loop's [Sight] covers it and
// "unknown" where it does not.
package event

import "time"

// TraceID identifies an OpenTelemetry trace.
type TraceID [16]byte

// SpanID identifies an OpenTelemetry span.
type SpanID [8]byte

// Event is one span. Each group of fields names the kinds that use it.
type Event struct {
	Kind Kind
	Loop *Loop
	// Seq numbers the spans of one loop from 1, so that duplicates can be
	// dropped. It is 0 where the producer does not number them.
	Seq      int64
	TraceID  TraceID
	SpanID   SpanID
	ParentID SpanID
	// Start and End are nanoseconds since the Unix epoch.
	Start, End int64
	// Task numbers the turns of one loop from 1. On any other kind it is the
	// turn in which the event happened, or 0 between turns.
	Task int64
	// Slow and Faulty are search tags, and tell an exporter what to keep when
	// it cannot keep everything. Checks ignore them.
	Slow, Faulty bool

	// Task, Stall and Samples: the turn. Root: the queued function and the
	// line that queued it. Reentrant and RejectionCheck: the turn's, if faulty.
	Source      Source
	Callback    Place
	ScheduledAt Place

	// Task and Stall.
	ScheduledBy int64
	// Detail says which request or handle the task served, such as a URL
	// without credentials or query.
	Detail string
	// Wait is the time from when the task was due until it began. It is
	// negative for a timer that fired early, and known only if HasWait is set.
	Wait    time.Duration
	HasWait bool
	Behind  Behind
	// Delay is a timer's effective delay, or an interval's period.
	Delay time.Duration
	// Overruns counts the turns in a row, up to this one, in which this
	// interval took longer than its period.
	Overruns int64
	// OvertakenBy is a timer with the same delay that was armed after this one
	// and fired before it. OvertakenByTask is its turn.
	OvertakenByTask int64
	OvertakenBy     Place
	Excused         Excused
	// Rivals is the most other goroutines or loops that were seen to compete
	// for too few CPUs. If set, Excused.CPUWait is only a fair-share estimate.
	Rivals int64
	// Cut marks a turn or drain that was still running when it was stopped.
	Cut bool
	// Draining marks a stall or a cut turn that was inside a drain.
	Draining bool
	// Waiting lists the tasks that were overdue during a stall or a cut turn.
	Waiting []Waiter
	// GoStack is where the loop's goroutine was seen blocked, and GoState what
	// it was blocked on, such as "sync.Mutex.Lock".
	GoStack Stack
	GoState string

	// Task and Stall: totals over the turn's drains. Drain: its own Jobs and
	// Ticks. Jobs includes Ticks.
	Drains, Jobs, Ticks int64
	DrainTime           time.Duration
	// PeakJobs and PeakTime describe the longest drain of a turn that had
	// several. Read them through [Event.Checkpoint].
	PeakJobs int64
	PeakTime time.Duration
	// LongestJob, LongestAt and Top describe a drain, or a turn's longest one.
	// A job that is still running counts with its time so far. Top ranks the
	// functions that ran as jobs; on a Segment, the callbacks of folded turns.
	LongestJob time.Duration
	LongestAt  Place
	Top        []Tally

	// Stack is, on a Task or Stall, the heaviest sampled stack, and StackTime
	// the time sampled in its culprit. On a Reentrant or RejectionCheck it is
	// the code that was running.
	Stack     Stack
	StackTime time.Duration
	// Samples: the turn's stacks.
	Samples []Sample

	// Depth is the number of scripts and drains that were running beneath a
	// Reentrant or a RejectionCheck.
	Depth int64
	// Ran tells whether a Reentrant drain ran, or was refused.
	Ran bool
	// Candidates is the number of rejected promises that a RejectionCheck took.
	Candidates int64
	// Queued counts jobs that were still queued at a RejectionCheck or a Stop,
	// or that the host left queued as it began a Task or went to sleep after
	// it. NextJob is the first of them.
	Queued  int64
	NextJob Place
	// Errors were reported during a Task, a Stall or a RejectionCheck.
	Errors []Error

	// Root: what happened to the queued value.
	Root RootFault

	// Total counts all that ran in a Segment, and Folded the part of it whose
	// spans were left out. Folded is nil if none were.
	Total  Totals
	Folded *Folded

	// Stop.
	Reason  Reason
	Handles []Handle

	// Note is a sentence from the recorder, such as why a turn has no stack.
	Note string
	// Sources maps the files that this event names to their [Digest].
	Sources map[string]string
}

// Duration is the length of the span.
func (e *Event) Duration() time.Duration { return time.Duration(e.End - e.Start) }

// Own is the length of the span, less the time that was not the script's doing.
func (e *Event) Own() time.Duration { return max(e.Duration()-e.Excused.Sum(), 0) }

// Checkpoint returns the job count and length of a drain, or of the longest
// drain of a turn.
func (e *Event) Checkpoint() (jobs int64, length time.Duration) {
	switch {
	case e.Kind == Drain:
		return e.Jobs, e.Duration()
	case e.PeakTime > 0:
		return e.PeakJobs, e.PeakTime
	}
	return e.Jobs, e.DrainTime
}

// AddDrain adds a drain to the totals of its turn.
func (e *Event) AddDrain(drain *Event) {
	length := drain.Duration()
	if e.Drains > 0 {
		e.PeakJobs, e.PeakTime = e.Checkpoint()
	}
	if e.Drains == 0 || length > e.PeakTime {
		e.LongestJob, e.LongestAt, e.Top = drain.LongestJob, drain.LongestAt, drain.Top
		if e.Drains > 0 {
			e.PeakJobs, e.PeakTime = drain.Jobs, length
		}
	}
	e.Drains++
	e.Jobs += drain.Jobs
	e.Ticks += drain.Ticks
	e.DrainTime += length
}

// Excused is the part of a turn that is not the script's doing. The parts do
// not overlap.
type Excused struct {
	Compile  time.Duration // compiling the script
	GC       time.Duration // the collector
	Paused   time.Duration // the whole process stood still
	CPUWait  time.Duration // ready to run, with no CPU to run on
	Overhead time.Duration // waiting for looptrace itself
}

// Sum adds the parts.
func (x Excused) Sum() time.Duration { return x.Compile + x.GC + x.Paused + x.CPUWait + x.Overhead }

// Behind is what ran while a task waited. Where the wait is unknown, it is
// what ran since the loop was last idle. It is zero for short waits.
type Behind struct {
	// Task is the turn that took most of the wait, and Longest that turn's
	// whole own time.
	Task    int64
	Longest time.Duration
	// Busy is the own time of all the Turns that ran during the wait.
	Busy  time.Duration
	Turns int64
	// Flood is the function that took most of Busy, and FloodAt the line that
	// scheduled it. Both are zero if they are the waiting task's own.
	Flood, FloodAt Place
	// FloodStack is where Flood was sampled, if it was.
	FloodStack Stack
}

// Waiter is a task that is overdue and has not run.
type Waiter struct {
	Source      Source        `json:"source,omitempty"`
	Callback    Place         `json:"callback,omitzero"`
	ScheduledAt Place         `json:"scheduled_at,omitzero"`
	Late        time.Duration `json:"late_ns"`
}

// Handle is something that kept a loop alive when it was stopped. Its Source
// is Timer, Interval or Immediate, or IO for listeners and work in flight.
type Handle struct {
	Source      Source        `json:"source"`
	Callback    Place         `json:"callback,omitzero"`
	ScheduledAt Place         `json:"scheduled_at,omitzero"`
	Delay       time.Duration `json:"delay_ns,omitempty"`
	Count       int64         `json:"count,omitempty"` // 0 means 1
}

// Tally is how often a function ran, and for how long in all.
type Tally struct {
	Place Place         `json:"place"`
	Count int64         `json:"count,omitempty"`
	Time  time.Duration `json:"time_ns,omitempty"`
}

// Exporter takes events, one call at a time.
type Exporter interface {
	// Export takes one event. The Event itself is the caller's again when
	// Export returns, but nothing that it points to ever changes, so a shallow
	// copy may be kept.
	Export(e *Event) error
	// Flush hands on what is buffered. An exporter to a file writes it; an
	// exporter to a network must not wait for the other end.
	Flush() error
	// Close flushes and releases the exporter.
	Close() error
}
