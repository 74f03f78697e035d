package node

import (
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

const (
	// A terminal or a service manager signals the command along with us. Many
	// servers take a second signal to mean "now", so ours goes only after
	// relayTime, and only if no process has shown that it got one.
	relayTime = 150 * time.Millisecond
	// signalLag is how much sooner than we a process may feel a signal that was sent to both.
	signalLag = 50 * time.Millisecond
	// stuckTime is how long one turn may keep a signal from its handler.
	stuckTime = 2 * time.Second
	// graceTime is how long a command may take to end after its time limit. It
	// is also the stuckTime of SIGTERM, which nobody is watching.
	graceTime = 5 * time.Second
	// settleTime is how long the last records may take to come after the command has ended.
	settleTime = 300 * time.Millisecond
	checkEvery = 5 * time.Millisecond
)

// supervisor sees a command to its end.
type supervisor struct {
	*recording
	cmd *exec.Cmd
	// signal is what asked the command to stop, at askedAt.
	signal           os.Signal
	askedAt, endedAt time.Time
	relayed, force   bool
	// told and killed hold process ids.
	told, killed map[int]bool
}

func (r *recording) supervise(cmd *exec.Cmd) {
	s := &supervisor{recording: r, cmd: cmd, told: map[int]bool{}, killed: map[int]bool{}}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the status.
		close(ended)
	}()
	var limit, check <-chan time.Time
	if r.opts.Timeout > 0 {
		limit = time.After(r.opts.Timeout)
	}
	for waiting := ended; ; {
		select {
		case <-waiting:
			waiting, s.endedAt = nil, time.Now()
		case <-limit:
			s.ask(syscall.SIGTERM, event.ReasonTimeout)
		case signal := <-r.opts.Signals:
			s.take(signal)
		case <-check:
		}
		if s.step(time.Now()) {
			return
		}
		if waiting == nil || s.signal != nil {
			check = time.After(checkEvery)
		}
	}
}

func (s *supervisor) take(signal os.Signal) {
	switch signal {
	case os.Interrupt:
		s.ask(signal, event.ReasonInterrupt)
	case syscall.SIGTERM:
		s.ask(signal, event.ReasonTerminate)
	default:
		_ = s.cmd.Process.Signal(signal)
	}
}

func (s *supervisor) ask(signal os.Signal, reason event.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.signal != nil {
		// A launcher above us may pass on a signal that we also got ourselves.
		s.force = s.force || reason != event.ReasonTimeout && time.Since(s.askedAt) > relayTime
		return
	}
	s.signal, s.askedAt, s.stopping, s.result.Stopped = signal, time.Now(), reason, reason
	if reason == event.ReasonTimeout {
		s.relay()
	}
}

func (s *supervisor) relay() {
	s.relayed = true
	s.send(s.cmd.Process.Pid, s.signal)
}

// send signals a process once.
func (s *supervisor) send(pid int, signal os.Signal) {
	sent := s.told
	if signal == os.Kill {
		sent = s.killed
	}
	if sent[pid] || pid == s.cmd.Process.Pid && !s.endedAt.IsZero() {
		return
	}
	sent[pid] = true
	if p, err := os.FindProcess(pid); err == nil {
		_ = deliver(p, signal) // It may have ended just now.
		_ = p.Release()
	}
}

// step does what is due, and reports whether the recording is over.
func (s *supervisor) step(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := !s.endedAt.IsZero()
	if ended {
		s.result.Status = exitStatus(s.cmd.ProcessState)
	}
	if s.signal == nil {
		// With no process so far, one may be waiting to be accepted.
		return ended && (len(s.conns) == 0 && s.result.Processes > 0 || now.Sub(s.endedAt) >= settleTime && !s.behind())
	}
	since := now.Sub(s.askedAt)
	force := s.force || s.stopping == event.ReasonTimeout && since >= graceTime
	if !s.relayed && since >= relayTime && (!s.answers(s.heardAt) || force) {
		s.relay()
	}
	patience := stuckTime
	if s.stopping == event.ReasonTerminate {
		patience = graceTime
	}
	for p := range s.processes {
		pid := p.hello.PID
		switch {
		case len(p.loops) == 0 && !force:
		case force || !s.answers(p.signalledAt) && min(since, p.stuckFor.duration()) >= patience:
			if !s.killed[pid] {
				s.result.Killed++
			}
			s.send(pid, os.Kill)
		case ended && !s.answers(p.signalledAt) && now.Sub(s.endedAt) >= relayTime:
			// A shell between the launcher and Node passes nothing on.
			s.send(pid, s.signal)
		}
	}
	if force {
		s.send(s.cmd.Process.Pid, os.Kill)
	}
	return ended && (len(s.conns) == 0 || force && since >= graceTime+stuckTime)
}

// answers reports whether a handler that ran at this time ran for our signal.
func (s *supervisor) answers(at time.Time) bool { return at.After(s.askedAt.Add(-signalLag)) }

// behind reports whether a process has ended whose records have not all been read.
func (s *supervisor) behind() bool {
	for p := range s.processes {
		if p.hello.PID == s.cmd.Process.Pid {
			return true
		}
	}
	return false
}
