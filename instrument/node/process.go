package node

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/internal/stitch"
)

// maxPauses is how many of a process's latest pauses are remembered.
const maxPauses = 64

// process is one Node process that is sending its records.
type process struct {
	*recording
	hello    hello
	instance string
	loops    map[int]*loop
	pauses   []stretch
	// now is the latest reading of its clock.
	now millis
	// stuckFor is how long the main thread's turn has been running.
	stuckFor millis
	// signalledAt is when SIGINT or SIGTERM last reached a handler.
	signalledAt time.Time
}

func (p *process) unixNano(at millis) int64 {
	return int64(p.hello.Epoch.duration() + (at - p.hello.Clock).duration())
}

var errStranger = errors.New("not a process of this recording")

func (p *process) takeBatch(thread int, records []byte) error {
	l := p.loops[thread]
	return decodeBatch(records, func(t *turn) {
		if l == nil {
			return
		}
		p.now = max(p.now, t.now)
		if thread == 0 {
			if p.stuckFor = 0; t.state == running {
				p.stuckFor = t.now - t.start
			}
		}
		l.takeTurn(t)
	}, func(m *message) error {
		switch {
		case m.Hello != nil && m.Hello.Token == p.token:
			p.hello = *m.Hello
			p.processes[p] = true
		case p.hello.PID == 0:
			return errStranger
		case m.Loop != nil:
			l = p.addLoop(thread, *m.Loop)
		case m.Pause != nil:
			p.addPause(*m.Pause)
		case m.Signal != "":
			p.signalledAt = time.Now()
			p.heardAt = p.signalledAt
		case l == nil:
		case m.Exit != "" && thread == 0:
			p.stop(cmp.Or(p.stopping, m.Exit))
			l = nil
		case m.Exit != "":
			l.stop(m.Exit)
			l = nil
		default:
			l.take(m)
		}
		return nil
	})
}

func (p *process) addPause(pause stretch) {
	p.pauses = append(p.pauses[max(len(p.pauses)-maxPauses, 0):], pause)
	if l := p.loops[0]; l != nil {
		l.stitcher.Add(&event.Event{Kind: event.Pause, Start: p.unixNano(pause.At), End: p.unixNano(pause.At + pause.Length)})
	}
}

func (p *process) stop(reason event.Reason) {
	for _, l := range p.loops {
		l.stop(reason)
	}
}

func (p *process) addLoop(thread int, can abilities) *loop {
	script := cmp.Or(p.places.relative(p.hello.Script), "node")
	pid := strconv.Itoa(p.hello.PID)
	info := &event.Loop{
		ID: pid, Name: script, Service: cmp.Or(p.opts.Service, filepath.Base(script)),
		Host: "node", Engine: "v8", KeptOver: p.opts.KeptOver,
		Extra: map[string]string{"process.pid": pid, "process.runtime.name": "nodejs", "process.runtime.version": p.hello.Version},
	}
	if thread == 0 {
		p.result.Processes++
		p.instance = fmt.Sprintf("%s-%d", p.id, p.result.Processes)
	} else {
		info.ID, info.Name = fmt.Sprintf("%s.%d", pid, thread), script+" worker"
	}
	info.Instance = p.instance
	info.Sees, info.Caveats = can.sight()
	l := &loop{process: p, thread: thread, sites: map[int]site{}, lightTime: lightRun}
	l.stitcher = stitch.New(info, stitch.Options{Stretches: true, Digest: p.places.digest}, p.export)
	p.loops[thread] = l
	return l
}

func (can abilities) sight() (event.Sight, map[event.Sight]string) {
	sees := event.SeesTasks | event.SeesDrains | event.SeesJobs | event.SeesJobTimes | event.SeesRejections | event.SeesExceptions
	caveats := map[event.Sight]string{
		event.SeesNesting:         "Node runs its own drains",
		event.SeesRejectionChecks: "Node runs its own checks for rejections",
		event.SeesRoots:           "Node roots its own callbacks",
		event.SeesQueue:           "Node runs its own drains",
	}
	note := func(able bool, sight event.Sight, partly, why string) {
		if able {
			sees, why = sees|sight, partly
		}
		if why != "" {
			caveats[sight] = why
		}
	}
	const noTimers, noInspector = "this version of Node does not say when a timer is due", "this Node process has no inspector"
	note(can.Timers, event.SeesWaits, "Node says when a timer was due, but not when I/O was ready", noTimers)
	note(can.Timers, event.SeesTimers, "", noTimers)
	note(can.Stacks, event.SeesStacks, "", noInspector)
	note(can.Stacks, event.SeesHandles, "", noInspector)
	if !can.CPUWait {
		caveats[event.SeesTasks] = "this system does not say how long a turn waited for a CPU"
	}
	return sees, caveats
}
