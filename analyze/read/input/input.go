// Package input holds what all readers share: where they deliver, and the
// limits that they keep to.
package input

import (
	"errors"
	"fmt"

	"github.com/google/pprof/profile"

	"github.com/looptrace/looptrace/instrument/event"
)

// Sink takes what the inputs hold. Its methods are called one at a time, on
// the goroutine that started the reading.
type Sink interface {
	// Export takes one event, on the terms of [event.Exporter].
	Export(e *event.Event) error
	// Profile takes a pprof profile that another tool wrote. Profiles come
	// after all events. One that looptrace wrote arrives as events instead.
	Profile(name string, p *profile.Profile) error
	// Note takes something that the report should say about an input.
	Note(n Note)
}

// Note is a remark about one input.
type Note struct {
	// Input is the file's name, "standard input", or an address.
	Input string
	// Text follows the name and a colon, as in "6 spans of other services were skipped".
	Text string
	// Incomplete is set if part of the input is missing, as when it was cut off.
	Incomplete bool
}

func (n Note) String() string { return n.Input + ": " + n.Text }

// CutOff is the note for an input that ends in the middle of its data.
func CutOff(name string) Note {
	return Note{Input: name, Text: "cut off; read as far as it goes", Incomplete: true}
}

// The limits. Lines and uncompressed files may be of any length.
const (
	// MaxDepth is how deeply JSON may nest.
	MaxDepth = 10_000
	// MaxValue is the size in bytes of one span, resource, trace event or string.
	MaxValue = 16 << 20
	// MaxWhole is the size in bytes, decompressed, of a profile or an OTLP
	// protobuf message. These cannot be read as streams.
	MaxWhole = 64 << 20
	// MaxParsed is the memory in bytes that a pprof profile may take once parsed.
	MaxParsed = 160 << 20
	// MaxExpansion is how many times its own size a compressed file may hold,
	// once that is more than MaxWhole.
	MaxExpansion = 500
	// MaxPlaces is how many distinct places in code a reader may hold. Span
	// readers hold none.
	MaxPlaces = 1_000_000
	// MaxLoops is how many distinct loops one run of the reader may meet.
	MaxLoops = 100_000
)

// ErrLimit is wrapped by the error for an input that is past a limit.
var ErrLimit = errors.New("past looptrace's limits")

// TooBig returns the error for something that is longer than limit bytes.
func TooBig(what string, limit int) error {
	return fmt.Errorf("%w: %s of more than %d MB", ErrLimit, what, limit>>20)
}

// Events returns a Sink that hands events to x and notes to note, which may be
// nil. It refuses other tools' profiles, which hold no events.
func Events(x event.Exporter, note func(Note)) Sink { return events{x, note} }

type events struct {
	event.Exporter
	note func(Note)
}

func (events) Profile(string, *profile.Profile) error {
	return errors.New("this pprof profile has no timeline to convert; looptrace analyze can read it")
}

func (s events) Note(n Note) {
	if s.note != nil {
		s.note(n)
	}
}
