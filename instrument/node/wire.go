package node

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// A process sends batches: a thread's id, a length, and that thread's records.
// preload/wire.cjs defines the records.
const (
	recordSize = 16 * 8
	maxBatch   = 8192 * recordSize
)

// millis is a length of time, or a reading of the process's monotonic clock.
type millis float64

func (m millis) duration() time.Duration { return time.Duration(m * 1e6) }

type turnState int

const (
	closed  turnState = iota
	resting           // nothing is running, but more of the checkpoint may follow
	running
)

// sources is indexed by a record's source. The last is the preload's own work.
var sources = [...]event.Source{
	event.SourceStartup, event.SourceTimer, event.SourceInterval, event.SourceImmediate, event.SourceIO, event.SourceEvent, "",
}

// turn is a finished turn, or a copy of the open one taken at now.
type turn struct {
	state       turnState
	number      int64 // 0 if no turn is open
	source      event.Source
	site        int
	jobs, ticks int64
	// drain is when the callback returned, and last the latest sign of life.
	start, drain, last, now millis
	longestJob              millis
	due, delay              millis
	cpuWait, overhead       millis
	// idled is how long the loop slept since the turn before.
	idled millis
}

func (t *turn) decode(record []byte) {
	slot := func(i int) millis { return millis(math.Float64frombits(binary.LittleEndian.Uint64(record[8*i:]))) }
	*t = turn{
		state: turnState(slot(0)), number: int64(slot(1)), source: sources[uint(slot(2))%uint(len(sources))], site: int(slot(3)),
		start: slot(4), drain: slot(5), last: slot(6), jobs: int64(slot(7)), ticks: int64(slot(8)), longestJob: slot(9),
		due: slot(10), delay: slot(11), cpuWait: slot(12), overhead: slot(13), idled: slot(14), now: slot(15),
	}
}

// message is anything but a turn. One field is set.
type message struct {
	Hello  *hello
	Loop   *abilities
	Site   *siteMessage
	Sample *sample
	Error  *thrown
	Census *census
	GC     []stretch
	Pause  *stretch
	Signal string
	Exit   event.Reason
}

type hello struct {
	Token, Version, Script string
	PID                    int
	// Clock and Epoch are one moment, on the monotonic clock and since the Unix epoch.
	Clock, Epoch millis
}

type abilities struct{ Timers, CPUWait, Stacks bool }

type frame struct {
	Name, File   string
	Line, Column int
	// Entry is the line and column at which the function begins.
	Entry [2]int
}

// siteMessage numbers a callback. Text is the start of its source, and Stack what scheduled it.
type siteMessage struct {
	ID         int
	Name, Text string
	Stack      []frame
}

type sample struct {
	// Late is how long the loop took to answer. CPUWait and Jobs are the turn's so far.
	At, Late, CPUWait millis
	Jobs              int64
	InDrain           bool
	Stack             []frame
	Waiting           []timer
	Detail            string
}

type timer struct {
	Site       int
	Due, Delay millis
	Repeats    bool
}

type thrown struct {
	Kind                 event.ErrorKind
	At                   millis
	Type, Message, Trace string
	Promise              int64
}

// census is what kept the loop alive at a moment when it was idle.
type census struct {
	IO     int64
	Timers []timer
}

type stretch struct{ At, Length millis }

// overlap returns how much of the time from start to end the stretches cover.
func overlap(stretches []stretch, start, end millis) (sum millis) {
	for _, s := range stretches {
		sum += max(min(end, s.At+s.Length)-max(start, s.At), 0)
	}
	return sum
}

var errGarbled = errors.New("the preload's records are garbled")

// readBatch reads the next batch, reusing buf.
func readBatch(r *bufio.Reader, buf []byte) (thread int, records []byte, err error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.LittleEndian.Uint32(head[4:]))
	if size > maxBatch || size%recordSize != 0 {
		return 0, nil, errGarbled
	}
	records = slices.Grow(buf[:0], size)[:size]
	_, err = io.ReadFull(r, records)
	return int(binary.LittleEndian.Uint32(head[:])), records, err
}

// decodeBatch calls one of the two functions for each record. The turn is reused.
func decodeBatch(records []byte, onTurn func(*turn), onMessage func(*message) error) error {
	var t turn
	for len(records) > 0 {
		length := -math.Float64frombits(binary.LittleEndian.Uint64(records))
		if length <= 0 {
			t.decode(records)
			onTurn(&t)
			records = records[recordSize:]
			continue
		}
		if !(length <= float64(len(records)-8)) {
			return errGarbled
		}
		var m message
		end := 8 + int(length)
		if err := json.Unmarshal(records[8:end], &m); err != nil {
			return fmt.Errorf("%w: %w", errGarbled, err)
		}
		if err := onMessage(&m); err != nil {
			return err
		}
		records = records[(end+recordSize-1)/recordSize*recordSize:]
	}
	return nil
}
