// Package node records real Node.js programs, from version 20 on, with no
// change to them.
//
// [Record] runs a command with a preload in NODE_OPTIONS, so every Node process
// and worker thread beneath it is recorded as a loop of its own. The preload
// writes a fixed record for each turn into shared memory. A watchdog thread
// sends those here, and interrupts long turns to take their stacks.
package node

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// Options say what to record. Command and Exporter are required.
type Options struct {
	// Command starts Node, directly or through a launcher such as npm.
	Command []string
	// Dir is where the command runs, and what paths in the trace are relative
	// to. It defaults to the working directory.
	Dir string
	// Env is added to this process's environment.
	Env []string
	// Stdin, Stdout and Stderr are as in [exec.Cmd].
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Exporter takes the events. Record flushes it often, and does not close it.
	Exporter event.Exporter
	// Service names the OpenTelemetry service. It defaults to each process's script.
	Service string
	// KeptOver, if set, folds healthy turns that are shorter.
	KeptOver time.Duration

	// Timeout, if set, ends the command as SIGTERM does. What is left of it
	// five seconds later is killed.
	Timeout time.Duration
	// Signals are passed on to the command. After SIGINT or SIGTERM, a process
	// whose loop is stuck is killed, and a second such signal kills them all.
	Signals <-chan os.Signal
}

// Result is how a command ended.
type Result struct {
	// Status is its exit status, or 128 plus the signal that ended it.
	Status int
	// Stopped is set if a signal or the time limit stopped it.
	Stopped event.Reason
	// Processes counts the Node processes that were recorded, and Killed those
	// that had to be killed.
	Processes, Killed int
}

// Record runs a command and records it until it ends. If the exporter fails,
// the command runs on, and the error is returned with the result.
func Record(opts Options) (Result, error) {
	if len(opts.Command) == 0 || opts.Exporter == nil {
		return Result{}, errors.New("node.Record needs a command and an exporter")
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return Result{}, err
	}
	preload, release, err := install()
	if err != nil {
		return Result{}, fmt.Errorf("cannot write the preload for Node: %w", err)
	}
	defer release()
	listener, address, cleanup, err := listen()
	if err != nil {
		return Result{}, fmt.Errorf("cannot listen for Node: %w", err)
	}
	defer cleanup()
	address.Token = rand.Text()
	r := &recording{
		opts: opts, id: strings.ToLower(rand.Text()[:12]), token: address.Token, listener: listener,
		places: newPlaces(dir), conns: map[net.Conn]bool{}, processes: map[*process]bool{},
	}
	r.readers.Go(r.accept)

	cmd := exec.Command(opts.Command[0], opts.Command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = opts.Dir, opts.Stdin, opts.Stdout, opts.Stderr
	cmd.Env = append(cmd.Environ(), opts.Env...)
	cmd.Env = append(cmd.Env, "LOOPTRACE_NODE="+address.String(), "NODE_OPTIONS="+nodeOptions(cmd.Env, preload))
	cmd.WaitDelay = settleTime
	if err = cmd.Start(); err == nil {
		r.supervise(cmd)
	}
	r.close()
	return r.result, cmp.Or(err, r.err)
}

// address tells the preload where to connect: to a socket's path, or to a port on loopback.
type address struct {
	Path  string `json:"path,omitempty"`
	Port  int    `json:"port,omitempty"`
	Token string `json:"token"`
}

func (a address) String() string {
	text, _ := json.Marshal(a)
	return string(text)
}

// nodeOptions puts the preload before the user's own options, so that it sees their preloads too.
func nodeOptions(env []string, preload string) string {
	var theirs string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "NODE_OPTIONS="); ok {
			theirs = value
		}
	}
	return strings.TrimSpace(`--require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(preload) + `" ` + theirs)
}
