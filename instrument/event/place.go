package event

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Runtime tells code that is not the script's from code that is.
type Runtime string

// The zero Runtime is the script.
const (
	Builtin Runtime = "builtin" // part of the engine or of the host's library
	Go      Runtime = "go"      // a Go function
)

// LibraryPrefix starts the file names of the scripts that are part of
// looptrace's own host. Probes give their places the Runtime [Builtin].
const LibraryPrefix = "looptrace:"

// Place is a position in a function. Line and Column count from 1, and are 0
// if unknown. Function is empty for top-level code and anonymous functions.
// File is relative to the recording's working directory if it lies under it.
type Place struct {
	Function string  `json:"function"`
	File     string  `json:"file,omitempty"`
	Line     int     `json:"line,omitempty"`
	Column   int     `json:"column,omitempty"`
	Runtime  Runtime `json:"runtime,omitempty"`
}

// IsZero reports whether the place is unknown.
func (p Place) IsZero() bool { return p.Line == 0 && p.Function == "" && p.File == "" }

// Position returns "file:line", or as much of it as is known.
func (p Place) Position() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// String returns "function (file:line)", or as much of it as is known.
func (p Place) String() string {
	at := p.Position()
	if at == "" || p.Function == "" {
		return p.Function + at
	}
	return p.Function + " (" + at + ")"
}

// Compare orders places by file, position and name.
func (p Place) Compare(q Place) int {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column),
		cmp.Compare(p.Function, q.Function), cmp.Compare(p.Runtime, q.Runtime))
}

// closeness ranks places by how likely the user is able to change them.
func (p Place) closeness() int {
	switch {
	case p.Runtime == Builtin || strings.HasPrefix(p.File, "node:"):
		return 0
	case p.Runtime == Go || p.File == "":
		return 1
	case strings.Contains(p.File, "node_modules"):
		return 2
	}
	return 3
}

// Stack is a call stack, innermost frame first.
type Stack []Place

// Culprit returns the innermost frame of the user's own script. Failing that
// it returns the innermost of a dependency, of Go code, or of the engine.
func (s Stack) Culprit() Place {
	var best Place
	rank := -1
	for _, p := range s {
		if c := p.closeness(); c > rank && !p.IsZero() {
			best, rank = p, c
		}
	}
	return best
}

// String returns one line for each frame, as JavaScript engines print them.
func (s Stack) String() string {
	lines := make([]string, len(s))
	for i, p := range s {
		lines[i] = "    at " + p.String()
	}
	return strings.Join(lines, "\n")
}

// Sample is a stack, weighted by the time spent in it.
type Sample struct {
	Stack Stack         `json:"stack"`
	Time  time.Duration `json:"time_ns"`
	// InDrain tells a job's time from the callback's.
	InDrain bool `json:"in_drain,omitempty"`
}

// Heaviest finds the function that is the culprit for the most time. It
// returns the heaviest stack at that function's heaviest line, and the time.
func Heaviest(samples []Sample) (Stack, time.Duration) {
	if len(samples) == 0 {
		return nil, 0
	}
	function := func(p Place) Place {
		if p.Function != "" { // Only its line tells one anonymous function from another.
			p.Line, p.Column = 0, 0
		}
		return p
	}
	byFunction, byLine := map[Place]time.Duration{}, map[Place]time.Duration{}
	for _, s := range samples {
		p := s.Stack.Culprit()
		byFunction[function(p)] += s.Time
		byLine[p] += s.Time
	}
	best := slices.MaxFunc(samples, func(a, b Sample) int {
		p, q := a.Stack.Culprit(), b.Stack.Culprit()
		return cmp.Or(cmp.Compare(byFunction[function(p)], byFunction[function(q)]),
			cmp.Compare(byLine[p], byLine[q]), cmp.Compare(a.Time, b.Time), q.Compare(p))
	})
	return best.Stack, byFunction[function(best.Stack.Culprit())]
}

// Digest identifies the contents of a source file, so that a report quotes a
// line only from the file that ran.
func Digest(source []byte) string {
	sum := sha256.Sum256(source)
	return hex.EncodeToString(sum[:8])
}
