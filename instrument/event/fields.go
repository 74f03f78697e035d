package event

import "slices"

var (
	everyKind = ^kindSet(0)
	turns     = on(Task, Stall)
	drains    = on(Task, Stall, Drain)
	located   = on(Task, Stall, Samples, Root, Reentrant, RejectionCheck)
	queues    = on(Task, RejectionCheck, Stop)
)

// fields is the mapping between events and span attributes. The index is the Key.
var fields = slices.Concat([]field{{}}, idFields, turnFields, jobFields, waitFields, rareFields)

// parts are the runs of fields that [Event.parts] can rule out at a glance.
var parts = [...][]field{idFields, turnFields, jobFields, waitFields, rareFields}

// parts returns, as bits, the parts in which the event may have values. Healthy
// spans have few, and looking at every field would double the cost of writing them.
func (e *Event) parts() (bits uint8) {
	b, x := &e.Behind, &e.Excused
	ordinary := e.Kind == Task || e.Kind == Drain || e.Kind == RejectionCheck
	if !ordinary || e.Slow || e.Faulty || e.Cut || e.Draining || *x != (Excused{}) ||
		e.PeakJobs|e.Overruns|e.OvertakenByTask|e.Rivals|e.Depth|e.Candidates|e.Queued|int64(e.PeakTime|e.StackTime) != 0 ||
		len(e.Detail)|len(e.Note)|len(e.GoState)|len(e.Callback.Runtime)|len(e.Sources) != 0 ||
		len(e.Top)|len(e.Stack)|len(e.GoStack)|len(e.Waiting)|len(b.FloodStack) != 0 ||
		!b.Flood.IsZero() || !b.FloodAt.IsZero() || !e.OvertakenBy.IsZero() || !e.NextJob.IsZero() {
		return 1<<len(parts) - 1
	}
	for i, has := range [...]bool{
		true,
		e.Kind != RejectionCheck || e.Source != "" || !e.Callback.IsZero() || !e.ScheduledAt.IsZero(),
		e.LongestJob != 0 || e.Ticks != 0 || !e.LongestAt.IsZero(),
		b.Task|b.Turns|int64(b.Longest|b.Busy) != 0,
	} {
		if has {
			bits |= 1 << i
		}
	}
	return bits
}

var idFields = []field{
	integer("eventloop.seq", everyKind, func(e *Event) *int64 { return &e.Seq }),
	integer("eventloop.task.id", everyKind, func(e *Event) *int64 { return &e.Task }),
}

var turnFields = slices.Concat(
	[]field{
		text("eventloop.task.source", located, func(e *Event) *string { return (*string)(&e.Source) }),
		text("code.function.name", located, func(e *Event) *string { return &e.Callback.Function }),
		text("code.file.path", located, func(e *Event) *string { return &e.Callback.File }),
		{name: "code.line.number", typ: Int, kinds: located, int: func(e *Event) *int { return &e.Callback.Line }},
		{name: "code.column.number", typ: Int, kinds: located, int: func(e *Event) *int { return &e.Callback.Column }},
	},
	place("eventloop.scheduled", located, func(e *Event) *Place { return &e.ScheduledAt }),
	[]field{
		integer("eventloop.scheduled.task", turns, func(e *Event) *int64 { return &e.ScheduledBy }),
		{
			name: "eventloop.wait_ns", typ: Int, kinds: turns,
			int64: func(e *Event) *int64 { return ns(&e.Wait) }, known: func(e *Event) *bool { return &e.HasWait },
		},
		integer("eventloop.delay_ns", turns, func(e *Event) *int64 { return ns(&e.Delay) }),
		integer("eventloop.drains", turns, func(e *Event) *int64 { return &e.Drains }),
		integer("eventloop.jobs", drains|on(Reentrant), func(e *Event) *int64 { return &e.Jobs }),
		integer("eventloop.drain_ns", turns, func(e *Event) *int64 { return ns(&e.DrainTime) }),
	},
)

var jobFields = append(
	place("eventloop.longest_job", drains, func(e *Event) *Place { return &e.LongestAt }),
	integer("eventloop.longest_job_ns", drains, func(e *Event) *int64 { return ns(&e.LongestJob) }),
	integer("eventloop.ticks", drains, func(e *Event) *int64 { return &e.Ticks }),
)

var waitFields = []field{
	integer("eventloop.behind.task", turns, func(e *Event) *int64 { return &e.Behind.Task }),
	integer("eventloop.behind.longest_ns", turns, func(e *Event) *int64 { return ns(&e.Behind.Longest) }),
	integer("eventloop.behind.busy_ns", turns, func(e *Event) *int64 { return ns(&e.Behind.Busy) }),
	integer("eventloop.behind.turns", turns, func(e *Event) *int64 { return &e.Behind.Turns }),
}

var rareFields = []field{
	text("eventloop.code.runtime", located, func(e *Event) *string { return (*string)(&e.Callback.Runtime) }),
	rarePlace("eventloop.behind.flood", turns, func(e *Event) *Place { return &e.Behind.Flood }),
	rarePlace("eventloop.behind.flood_scheduled", turns, func(e *Event) *Place { return &e.Behind.FloodAt }),
	record("eventloop.behind.flood_stack", turns, func(e *Event) (*Stack, bool) { return &e.Behind.FloodStack, len(e.Behind.FloodStack) > 0 }),
	integer("eventloop.peak.jobs", turns, func(e *Event) *int64 { return &e.PeakJobs }),
	integer("eventloop.peak.drain_ns", turns, func(e *Event) *int64 { return ns(&e.PeakTime) }),
	text("eventloop.task.detail", turns, func(e *Event) *string { return &e.Detail }),
	integer("eventloop.overruns", turns, func(e *Event) *int64 { return &e.Overruns }),
	integer("eventloop.overtaken_by.task", turns, func(e *Event) *int64 { return &e.OvertakenByTask }),
	rarePlace("eventloop.overtaken_by", turns, func(e *Event) *Place { return &e.OvertakenBy }),

	integer("eventloop.compile_ns", turns, func(e *Event) *int64 { return ns(&e.Excused.Compile) }),
	integer("eventloop.gc_ns", turns, func(e *Event) *int64 { return ns(&e.Excused.GC) }),
	integer("eventloop.paused_ns", turns, func(e *Event) *int64 { return ns(&e.Excused.Paused) }),
	integer("eventloop.cpu_wait_ns", turns, func(e *Event) *int64 { return ns(&e.Excused.CPUWait) }),
	integer("eventloop.overhead_ns", turns, func(e *Event) *int64 { return ns(&e.Excused.Overhead) }),
	integer("eventloop.rivals", turns, func(e *Event) *int64 { return &e.Rivals }),
	flag("eventloop.cut", drains, func(e *Event) *bool { return &e.Cut }),
	flag("eventloop.draining", turns, func(e *Event) *bool { return &e.Draining }),
	record("eventloop.waiting", turns, func(e *Event) (*[]Waiter, bool) { return &e.Waiting, len(e.Waiting) > 0 }),
	record("eventloop.go.stack", turns, func(e *Event) (*Stack, bool) { return &e.GoStack, len(e.GoStack) > 0 }),
	text("eventloop.go.state", turns, func(e *Event) *string { return &e.GoState }),

	record("eventloop.top", drains|on(Segment), func(e *Event) (*[]Tally, bool) { return &e.Top, len(e.Top) > 0 }),
	record("eventloop.stack", located, func(e *Event) (*Stack, bool) { return &e.Stack, len(e.Stack) > 0 }),
	integer("eventloop.stack_ns", turns, func(e *Event) *int64 { return ns(&e.StackTime) }),
	record("eventloop.samples", on(Samples), func(e *Event) (*[]Sample, bool) { return &e.Samples, len(e.Samples) > 0 }),

	integer("eventloop.depth", on(Reentrant, RejectionCheck), func(e *Event) *int64 { return &e.Depth }),
	flag("eventloop.ran", on(Reentrant), func(e *Event) *bool { return &e.Ran }),
	integer("eventloop.candidates", on(RejectionCheck), func(e *Event) *int64 { return &e.Candidates }),
	integer("eventloop.queued", queues, func(e *Event) *int64 { return &e.Queued }),
	rarePlace("eventloop.next_job", queues, func(e *Event) *Place { return &e.NextJob }),

	text("eventloop.root.state", on(Root), func(e *Event) *string { return (*string)(&e.Root.State) }),
	text("eventloop.root.holder", on(Root), func(e *Event) *string { return (*string)(&e.Root.Holder) }),
	text("eventloop.root.role", on(Root), func(e *Event) *string { return (*string)(&e.Root.Role) }),
	text("eventloop.root.value", on(Root), func(e *Event) *string { return &e.Root.Value }),
	integer("eventloop.root.count", on(Root), func(e *Event) *int64 { return &e.Root.Count }),
	integer("eventloop.root.freed_in.task", on(Root), func(e *Event) *int64 { return &e.Root.FreedInTask }),
	rarePlace("eventloop.root.freed_in", on(Root), func(e *Event) *Place { return &e.Root.FreedIn }),

	integer("eventloop.total.tasks", on(Segment), func(e *Event) *int64 { return &e.Total.Tasks }),
	integer("eventloop.total.drains", on(Segment), func(e *Event) *int64 { return &e.Total.Drains }),
	integer("eventloop.total.jobs", on(Segment), func(e *Event) *int64 { return &e.Total.Jobs }),
	integer("eventloop.total.reentrant_drains", on(Segment), func(e *Event) *int64 { return &e.Total.Reentrants }),
	integer("eventloop.total.rejection_checks", on(Segment), func(e *Event) *int64 { return &e.Total.Checks }),
	integer("eventloop.total.busy_ns", on(Segment), func(e *Event) *int64 { return ns(&e.Total.Busy) }),
	record("eventloop.folded", on(Segment), func(e *Event) (**Folded, bool) { return &e.Folded, e.Folded != nil }),

	text("eventloop.stop.reason", on(Stop), func(e *Event) *string { return (*string)(&e.Reason) }),
	record("eventloop.stop.handles", on(Stop), func(e *Event) (*[]Handle, bool) { return &e.Handles, len(e.Handles) > 0 }),

	flag("eventloop.slow", everyKind, func(e *Event) *bool { return &e.Slow }),
	flag("eventloop.faulty", everyKind, func(e *Event) *bool { return &e.Faulty }),
	text("eventloop.note", turns|on(Samples, Root, Stop), func(e *Event) *string { return &e.Note }),
	record("eventloop.sources", everyKind, func(e *Event) (*map[string]string, bool) { return &e.Sources, len(e.Sources) > 0 }),
}

// place maps a place that healthy spans carry. It is flat, which is quick to
// write and can be searched for, and has no column.
func place(prefix string, kinds kindSet, at func(*Event) *Place) []field {
	return []field{
		text(prefix+".function", kinds, func(e *Event) *string { return &at(e).Function }),
		text(prefix+".file", kinds, func(e *Event) *string { return &at(e).File }),
		{name: prefix + ".line", typ: Int, kinds: kinds, int: func(e *Event) *int { return &at(e).Line }},
		text(prefix+".runtime", kinds, func(e *Event) *string { return (*string)(&at(e).Runtime) }),
	}
}

// rarePlace maps a place as one JSON attribute.
func rarePlace(name string, kinds kindSet, at func(*Event) *Place) field {
	return record(name, kinds, func(e *Event) (*Place, bool) {
		p := at(e)
		return p, !p.IsZero()
	})
}
