package node

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// recording receives from every process of one command.
type recording struct {
	opts      Options
	id, token string
	listener  net.Listener
	readers   sync.WaitGroup

	// mu guards the rest, and all that a process holds.
	mu        sync.Mutex
	places    *places
	conns     map[net.Conn]bool
	processes map[*process]bool
	result    Result
	err       error
	// stopping is why looptrace is stopping the command.
	stopping event.Reason
	// heardAt is the latest signalledAt of any process.
	heardAt time.Time
	closed  bool
}

func (r *recording) accept() {
	for {
		conn, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		r.conns[conn] = true
		if r.closed {
			conn.Close()
		}
		r.mu.Unlock()
		r.readers.Go(func() { r.receive(conn) })
	}
}

func (r *recording) receive(conn net.Conn) {
	defer conn.Close()
	p := &process{recording: r, loops: map[int]*loop{}}
	in := bufio.NewReaderSize(conn, 64<<10)
	var records []byte
	var err error
	for err == nil {
		var thread int
		if thread, records, err = readBatch(in, records); err != nil {
			break
		}
		r.mu.Lock()
		if err = p.takeBatch(thread, records); in.Buffered() == 0 {
			r.flush()
		}
		r.mu.Unlock()
	}

	if len(p.loops) > 0 {
		time.Sleep(signalLag) // If Ctrl-C killed it, ours is on its way.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if errors.Is(err, errGarbled) && r.processes[p] && r.err == nil {
		r.err = fmt.Errorf("process %d: %w", p.hello.PID, err)
	}
	if errors.Is(err, net.ErrClosed) {
		p.stop(event.ReasonDetached)
	} else {
		p.stop(r.stopping)
	}
	r.flush()
	delete(r.processes, p)
	delete(r.conns, conn)
}

// export and flush drop everything after the first error, so that the program never waits for a broken output.
func (r *recording) export(e *event.Event) {
	if r.err == nil {
		r.err = r.opts.Exporter.Export(e)
	}
}

func (r *recording) flush() {
	if r.err == nil {
		r.err = r.opts.Exporter.Flush()
	}
}

// close lets go of the processes that are still running.
func (r *recording) close() {
	r.listener.Close()
	r.mu.Lock()
	r.closed = true
	for conn := range r.conns {
		conn.Close()
	}
	r.mu.Unlock()
	r.readers.Wait()
}
