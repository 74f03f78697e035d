package v8

import (
	"fmt"
	"strings"

	"github.com/looptrace/looptrace/analyze/read/input"
	"github.com/looptrace/looptrace/instrument/event"
)

const (
	hostNode     = "node"
	hostDeno     = "deno"
	hostBun      = "bun"
	hostChromium = "chromium"
	// hostV8 is Node or Deno, in a profile with none of their own functions.
	hostV8 = "v8"
)

// activity is what a thread was doing when it was sampled.
type activity uint8

const (
	unresolved activity = iota
	idle
	native // the host's own code, with no JavaScript on the stack
	collecting
	running
)

var activities = map[string]activity{"(idle)": idle, "(program)": native, "(garbage collector)": collecting}

// node is one call stack in a profile's tree.
type node struct {
	frame           callFrame
	parent, hotLine int32
	defined         bool

	// resolve works out the rest.
	activity activity
	inDrain  bool
	depth    int32
	place    event.Place
	caller   *node
	// root is the outermost frame. entry is the callback or job that is
	// running: the outermost frame that is not the host's, if there is one.
	root, entry *node
	source      event.Source
}

const (
	// truncatedDepth is where V8 starts to leave out a stack's outer frames.
	truncatedDepth = 250
	// maxFrames is how many of a stack's inner frames go into an event.
	maxFrames = 128
)

// dispatchers has the hosts' own functions that say what kind of turn is running.
var dispatchers = map[string]event.Source{
	"processTimers": event.SourceTimer, "listOnTimeout": event.SourceTimer, "processImmediate": event.SourceImmediate,
	"loadAndEvaluateModule": event.SourceStartup, "moduleEvaluation": event.SourceStartup, "parseModule": event.SourceStartup,
}

// drainers has those that run ticks and jobs.
var drainers = map[string]bool{"processTicksAndRejections": true, "runMicrotasks": true, "runNextTicks": true, "op_run_microtasks": true}

// guessHost tells the hosts apart by their own modules and sample kinds.
func (p *profile) guessHost() string {
	var node, web, v8 bool
	for _, n := range p.nodes {
		if hasPrefix(n.frame.url, "ext:") {
			return hostDeno
		}
		node = node || hasPrefix(n.frame.url, "node:")
		web = web || hasPrefix(n.frame.url, "http:", "https:") || ofBrowser(n.frame.url) || strings.HasSuffix(n.frame.url, ".html")
		v8 = v8 || n.frame.function == "(idle)" || n.frame.function == "(program)"
	}
	const year2001 = 1e18 // V8's clock starts at boot, Bun's in 1970.
	switch {
	case !v8 && p.start > year2001:
		return hostBun
	case node:
		return hostNode
	case web:
		return hostChromium
	}
	return hostV8
}

// showsDrains reports whether the host enters every callback through a
// function of its own, so that any other outermost frame is a job.
func (p *profile) showsDrains() bool { return p.host != hostChromium && p.host != hostBun }

// resolve works out what a node, and each of its callers, says about the loop.
func (p *profile) resolve(id int32, depth int) error {
	n := p.nodes[id]
	switch {
	case n == nil || !n.defined:
		return fmt.Errorf("the profile refers to node %d, which it does not define", id)
	case n.activity != unresolved:
		return nil
	case depth > input.MaxDepth:
		return fmt.Errorf("%w: a call stack that is circular or more than %d deep", input.ErrLimit, input.MaxDepth)
	}
	if a, ok := activities[n.frame.function]; ok && n.frame.url == "" {
		n.activity = a
		return nil
	}
	if n.parent == 0 {
		n.activity = native
		return nil
	}
	if err := p.resolve(n.parent, depth+1); err != nil {
		return err
	}
	n.root = n
	if c := p.nodes[n.parent]; c.activity == running {
		n.caller, n.root, n.entry, n.source, n.inDrain, n.depth = c, c.root, c.entry, c.source, c.inDrain, c.depth+1
	}
	f := n.frame
	topLevel := f.function == "" && f.line <= 0 && f.column <= 0 || f.function == "(module)"
	if p.host != hostBun { // Bun counts from 1 already.
		f.line, f.column = f.line+1, f.column+1
	}
	n.activity, n.place = running, p.r.places.place(f)
	switch builtin := n.place.Runtime == event.Builtin; {
	case n.entry != nil:
	case !builtin:
		n.entry = n
		if topLevel && p.host != hostChromium && (n.source == "" || n.inDrain) {
			n.source = event.SourceStartup
		}
		n.inDrain = n.inDrain || n.root == n && !topLevel && p.showsDrains()
	case drainers[f.function]:
		n.inDrain = p.host != hostChromium
	case hasPrefix(f.url, "node:internal/main/", "node:internal/modules/", "node:internal/bootstrap/") && n.source == "":
		n.source = event.SourceStartup
	case dispatchers[f.function] != "":
		n.source = dispatchers[f.function]
	}
	return nil
}

// stack returns the node's frames, with the innermost at the given line if that is known.
func (n *node) stack(line int32) event.Stack {
	stack := make(event.Stack, 0, min(n.depth+1, maxFrames))
	for f := n; f != nil && len(stack) < maxFrames; f = f.caller {
		if !f.place.IsZero() {
			stack = append(stack, f.place)
		}
	}
	if line <= 0 {
		line = n.hotLine
	}
	if line > 0 && n.place.File != "" && int(line) != n.place.Line {
		stack[0].Line, stack[0].Column = int(line), 0
	}
	return stack
}

// sameFunction reports whether two entries, which may be nil, are one function.
// Bun has a node for each position in it.
func sameFunction(a, b *node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.function() == b.function()
}

type function struct{ name, file string }

func (n *node) function() function { return function{n.place.Function, n.place.File} }
