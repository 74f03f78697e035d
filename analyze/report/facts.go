package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// Fact is one labelled statement, in the words that every form of report uses.
type Fact struct{ Label, Text string }

type facts []Fact

// add adds a fact made of the parts that are not empty, if there are any.
func (list *facts) add(label, separator string, parts ...string) {
	if parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" }); len(parts) > 0 {
		*list = append(*list, Fact{label, strings.Join(parts, separator)})
	}
}

// when returns the formatted text if the condition holds, and otherwise "".
func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// Title names the check and its place.
func (f *Finding) Title() string {
	switch at := f.Culprit; {
	case at.Function != "" && at.Runtime == event.Go:
		return string(f.Check) + " in " + Label(at, "")
	case at.Function != "":
		return string(f.Check) + " in " + at.String()
	case !at.IsZero():
		return string(f.Check) + " at " + at.String()
	}
	return string(f.Check)
}

// Facts says how often a finding occurred, where, and who scheduled it. It
// leaves out the lists: victims, functions and stacks.
func (f *Finding) Facts() []Fact {
	var list facts
	switch {
	case f.Count <= 1:
	case f.Check == MissingRoot || f.Check == LeakedRoot:
		list.add("Repeats", "", "for "+Count(f.Count, "value"))
	case f.Check == OpenHandle:
		list.add("Repeats", "", "for "+Count(f.Count, "timer"))
	case f.Check == TaskBacklog:
		list.add("Repeats", "", "for "+Count(f.Count, "task")+"; this is the worst")
	default:
		list.add("Repeats", ", ", Count(f.Count, "time"), when(f.Total > 0, "%s in all; this is the worst", Duration(f.Total)))
	}
	list.add("Frames", "", when(f.FramesLost > 0, "%s lost", Number(f.FramesLost)))

	var attributes []string
	for _, key := range slices.Sorted(maps.Keys(f.Attributes)) {
		attributes = append(attributes, key+"="+f.Attributes[key])
	}
	if len(attributes) > 0 || f.Loop != path.Base(f.Culprit.File) { // A loop that is named after its script is no news.
		list.add("Loop", ", ", append([]string{f.Loop}, attributes...)...)
	}

	if !f.Callback.IsZero() || f.Source != "" {
		list.add("Task", ", ", Label(f.Callback, f.Source), when(f.Callback.Function != "" && f.Source != "", "%s", kindOfTask(f.Source)),
			when(f.Detail != "", "for %s", f.Detail))
	}
	var others []string
	for _, at := range f.OtherCallbacks {
		others = append(others, Label(at, ""))
	}
	list.add("Also from", ", ", others...)
	list.add("Scheduled", " ", when(f.ScheduledAt.Function != "", "by %s", Label(f.ScheduledAt, "")),
		when(f.ScheduledAt.Function == "" && !f.ScheduledAt.IsZero(), "at %s", f.ScheduledAt))
	return list
}

var kindsOfTask = map[event.Source]string{
	event.SourceScript: "the top level", event.SourceStartup: "start-up",
	event.SourceTimer: "a timer", event.SourceInterval: "an interval", event.SourceImmediate: "an immediate",
	event.SourceIO: "an I/O callback", event.SourcePost: "a posted task", event.SourceFrame: "a rendering step",
	event.SourceIdle: "an idle callback", event.SourceEvent: "an event handler",
}

func kindOfTask(source event.Source) string { return cmp.Or(kindsOfTask[source], string(source)) }

// Label names a function, or else the kind of task that it was.
func Label(at event.Place, source event.Source) string {
	switch {
	case at.Function == "" && at.File != "" && (source == event.SourceScript || source == event.SourceStartup):
		return kindOfTask(source) + " of " + at.File
	case at.Function == "" && source != "":
		return kindOfTask(source) + when(!at.IsZero(), " at %s", at)
	case at.Runtime == event.Builtin && at.File == "" && at.Function != "" && at.Function[0] != '(':
		return at.Function + " (built in)"
	case at.Runtime == event.Go && at.Function != "" && at.File == "":
		return Name(at) + " (Go)"
	case at.Runtime == event.Go && at.Function != "": // Its name already says which package it is in.
		at.Function, at.File = Name(at), path.Base(at.File)
	}
	if i := strings.LastIndex(at.File, "node_modules"); i > 0 {
		at.File = at.File[i:]
	}
	return cmp.Or(at.String(), "unnamed code")
}

// Delay says how late the victim was.
func (v Victim) Delay() string {
	switch {
	case v.NeverRan:
		return Duration(v.Late) + " overdue, never ran"
	case v.Count > 1:
		return Count(v.Count, "time") + ", up to " + Duration(v.Late) + " late"
	}
	return Duration(v.Late) + " late"
}

// String lists the parts of the time.
func (x Excused) String() string {
	var parts []string
	for _, part := range []struct {
		time time.Duration
		what string
	}{
		{x.Paused, "with the process paused"}, {x.GC, "in the collector"}, {x.CPUWait, "waiting for a CPU"},
		{x.Compile, "compiling"}, {x.Overhead, "waiting for looptrace"},
	} {
		if part.time >= max(time.Millisecond, (x.Paused+x.GC+x.CPUWait+x.Compile+x.Overhead)/50) {
			parts = append(parts, Duration(part.time)+" "+part.what)
		}
	}
	return strings.Join(parts, ", ")
}

func (d *Distribution) String() string {
	if d == nil {
		return ""
	}
	return fmt.Sprintf("p50 %s, p90 %s, p99 %s, max %s", Duration(d.P50), Duration(d.P90), Duration(d.P99), Duration(d.Max))
}

// Percent writes a share of 0 to 1.
func Percent(share float64) string {
	if share > 0 && share < 0.005 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

var stopReasons = map[event.Reason]string{
	event.ReasonExit:      "the script asked to exit",
	event.ReasonError:     "by an uncaught error",
	event.ReasonTimeout:   "at the time limit",
	event.ReasonInterrupt: "by Ctrl-C",
	event.ReasonTerminate: "by SIGTERM or by the host",
	event.ReasonLimit:     "at a limit of memory or size",
}

// Facts describes the run. It leaves out the activity and the lists of callbacks.
func (s *Summary) Facts() []Fact {
	var list facts
	count := func(n *int64, noun string) string {
		if n == nil {
			return ""
		}
		return Count(*n, noun)
	}
	label, on := "Ran", "on "
	if s.Tasks == nil && s.Loops <= 1 {
		label, on = "Host", ""
	}
	list.add(label, " ", strings.Join(slices.DeleteFunc([]string{count(s.Tasks, "task"), count(s.Jobs, "job")},
		func(s string) bool { return s == "" }), " and "),
		when(s.Loops > 1, "in %s", Count(s.Loops, "loop")), when(s.Instances > 1, "of %s", Count(s.Instances, "process")),
		when(len(s.Hosts) > 0, "%s%s", on, strings.Join(s.Hosts, ", ")))
	list.add("Ended", "", stopReasons[s.StopReason])
	if s.Utilization != nil {
		list.add("Busy", "; ", Percent(*s.Utilization)+" of the time",
			when(s.Blocking != nil && *s.Blocking > 0, "blocked for %s beyond the %s threshold", Duration(*cmp.Or(s.Blocking, new(time.Duration))), Duration(s.Threshold)))
	}
	if s.TotalBlockingTime != nil {
		list.add("Browser", "; ", "Total Blocking Time "+Duration(*s.TotalBlockingTime), when(s.FramesLost > 0, "%s lost", Count(s.FramesLost, "frame")))
	}
	list.add("Turns", "", s.Turns.String())
	list.add("Waits", "", s.Waits.String())
	if up := s.Startup; up != nil {
		list.add("Start-up", ", ", Duration(up.Duration), when(!up.Heaviest.IsZero(), "heaviest in %s", up.Heaviest))
	}
	x := s.Excused
	list.add("Not blamed", "; ", x.String(),
		when(x.Turns > 0, "only this made %s long (up to %s)", Count(x.Turns, "turn"), Duration(x.Longest)))
	list.add("Left out", "; ", when(s.FoldedTasks > 0, "%s folded into the totals", Count(s.FoldedTasks, "healthy task")),
		when(s.Duplicates > 0, "%s dropped", Count(s.Duplicates, "duplicate span")))
	return list
}

// Facts describes a profile. It leaves out the list of callbacks.
func (p *Profile) Facts() []Fact {
	var list facts
	list.add("Profile", ", ", p.Name, p.Kind, when(p.Sampled > 0, "%s sampled", Duration(p.Sampled)))
	if p.DrainShare != nil {
		list.add("In drains", "", Percent(*p.DrainShare)+" of the scripts' time")
	}
	for _, r := range p.Retained {
		label := "Retained"
		if r.Growth {
			label = "Grew"
		}
		list.add(label, " ", Bytes(r.Bytes), when(r.Objects > 0, "in %s", Count(r.Objects, "object")),
			fmt.Sprintf("held by %ss", r.Holder), when(!r.Place.IsZero(), "from %s", r.Place))
	}
	return list
}

// Bytes writes a size for a reader.
func Bytes(n int64) string {
	switch size := max(n, -n); {
	case size >= 1<<30:
		return fmt.Sprintf("%.1f GB", float64(n)/(1<<30))
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MB", float64(n)/(1<<20))
	case size >= 1<<10:
		return fmt.Sprintf("%.0f KB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}
