package event

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Format is the version of the trace format that this package writes. It
// reads every version up to this one.
const Format = 1

// ScopeName is the instrumentation scope of our spans.
const ScopeName = "looptrace"

// Sight is a set of things that an input can show. A check that needs more
// than its input shows is listed as not checked.
type Sight uint32

// What an input can show.
const (
	SeesTasks           Sight = 1 << iota // where turns begin and end
	SeesDrains                            // where drains begin and end
	SeesJobs                              // how many jobs a drain ran, at the least
	SeesJobTimes                          // how long each job took
	SeesWaits                             // when tasks were due
	SeesTimers                            // timers' delays and due times
	SeesNesting                           // drains inside a drain or a script
	SeesRejectionChecks                   // when the host checks for rejections
	SeesRejections                        // unhandled rejections
	SeesExceptions                        // uncaught exceptions
	SeesRoots                             // the rooting of queued values
	SeesQueue                             // jobs left queued
	SeesHandles                           // what keeps the loop alive
	SeesStacks                            // where time went within a turn
)

var sightNames = []string{
	"tasks", "drains", "jobs", "job_times", "waits", "timers", "nesting",
	"rejection_checks", "rejections", "exceptions", "roots", "queue", "handles", "stacks",
}

// Has reports whether s includes all of want.
func (s Sight) Has(want Sight) bool { return s&want == want }

// String returns the names of the set's members, joined by commas.
func (s Sight) String() string {
	var names []string
	for i, name := range sightNames {
		if s.Has(1 << i) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

func parseSight(list string) Sight {
	var s Sight
	for name := range strings.SplitSeq(list, ",") {
		if i := slices.Index(sightNames, strings.TrimSpace(name)); i >= 0 {
			s |= 1 << i
		}
	}
	return s
}

// Loop describes one event loop. It travels as the resource of the loop's
// spans, and does not change once an event points to it. Two Loops with the
// same Instance and ID are the same loop.
type Loop struct {
	ID string
	// Name and Attributes are the host's, such as a tenant.
	Name       string
	Attributes map[string]string
	// Service is the OpenTelemetry service, and Instance one process of it.
	Service, Instance string
	// Host is what runs the loop, such as "looptrace", "node" or "chromium".
	Host string
	// Engine is what runs its scripts, such as "quickjs", "goja" or "v8".
	Engine string
	Sees   Sight
	// Caveats says, by single Sight, why the input cannot show it or, if Sees
	// includes it, which part it cannot show.
	Caveats map[Sight]string
	// Inferred marks turns that were inferred from samples, not observed.
	Inferred bool
	// KeptOver is set if turns shorter than this were folded.
	KeptOver time.Duration
	// Frame is the time between rendering steps, if the host renders.
	Frame time.Duration
	// Extra holds the resource's other attributes.
	Extra map[string]string
}

// The resource's keys. A span may carry LoopIDKey and LoopNameKey itself, for
// hosts that run many loops under one resource.
const (
	LoopIDKey   = "eventloop.loop.id"
	LoopNameKey = "eventloop.loop.name"

	formatKey       = "eventloop.format"
	seesKey         = "eventloop.observes"
	inferredKey     = "eventloop.inferred"
	attributePrefix = "eventloop.loop.attribute."
	caveatPrefix    = "eventloop.caveat."
)

func (l *Loop) textKeys() map[string]*string {
	return map[string]*string{
		LoopIDKey: &l.ID, LoopNameKey: &l.Name,
		"service.name": &l.Service, "service.instance.id": &l.Instance,
		"eventloop.host": &l.Host, "eventloop.engine": &l.Engine,
	}
}

func (l *Loop) durationKeys() map[string]*time.Duration {
	return map[string]*time.Duration{"eventloop.kept_over_ns": &l.KeptOver, "eventloop.frame_ns": &l.Frame}
}

// Resource returns the loop as resource attributes, all of them strings.
func (l *Loop) Resource() map[string]string {
	r := map[string]string{}
	maps.Copy(r, l.Extra)
	r[formatKey], r[seesKey] = strconv.Itoa(Format), l.Sees.String()
	for key, p := range l.textKeys() {
		if *p != "" {
			r[key] = *p
		}
	}
	for key, p := range l.durationKeys() {
		if *p != 0 {
			r[key] = strconv.FormatInt(int64(*p), 10)
		}
	}
	if l.Inferred {
		r[inferredKey] = "true"
	}
	for key, value := range l.Attributes {
		r[attributePrefix+key] = value
	}
	for sight, why := range l.Caveats {
		r[caveatPrefix+sight.String()] = why
	}
	return r
}

// LoopOf is the inverse of [Loop.Resource]. A resource that does not say what
// its host observes is taken to show tasks alone.
func LoopOf(resource map[string]string) (*Loop, error) {
	l := &Loop{Sees: SeesTasks}
	texts, durations := l.textKeys(), l.durationKeys()
	for key, value := range resource {
		switch {
		case key == formatKey:
			if v, err := strconv.Atoi(value); err != nil || v > Format {
				return nil, fmt.Errorf("the trace has format %q and this looptrace reads up to %d: use a newer looptrace", value, Format)
			}
		case key == seesKey:
			l.Sees = parseSight(value)
		case key == inferredKey:
			l.Inferred = value == "true"
		case texts[key] != nil:
			*texts[key] = value
		case durations[key] != nil:
			n, err := strconv.ParseInt(value, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("resource attribute %s: %q is not an integer", key, value)
			}
			*durations[key] = time.Duration(n)
		case strings.HasPrefix(key, attributePrefix):
			put(&l.Attributes, key[len(attributePrefix):], value)
		case strings.HasPrefix(key, caveatPrefix):
			put(&l.Caveats, parseSight(key[len(caveatPrefix):]), value)
		default:
			put(&l.Extra, key, value)
		}
	}
	return l, nil
}

func put[K comparable](m *map[K]string, key K, value string) {
	if *m == nil {
		*m = map[K]string{}
	}
	(*m)[key] = value
}
