package instrument

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/looptrace/looptrace/instrument/event"
)

// runFrame is how a traceback starts the frame of [Loop.Run]. The receiver follows.
var runFrame = "\n" + ownPackage + ".(*Loop).Run("

var ownPackage = reflect.TypeFor[Loop]().PkgPath()

// goroutineDump maps each loop that is inside Run, by address, to the
// traceback of its goroutine from there up.
type goroutineDump map[string]string

func dumpGoroutines() goroutineDump {
	buf := make([]byte, 64<<10+2048*runtime.NumGoroutine())
	n := runtime.Stack(buf, true)
	for n == len(buf) && n < 256<<20 {
		buf = make([]byte, 4*n)
		n = runtime.Stack(buf, true)
	}
	dump := goroutineDump{}
	for g := range strings.SplitSeq(string(buf[:n]), "\n\n") {
		for rest := g; ; {
			_, after, found := strings.Cut(rest, runFrame)
			if !found {
				break
			}
			address, _, _ := strings.Cut(after, ",")
			dump[strings.TrimSuffix(address, "?")] = g[:len(g)-len(after)-len(runFrame)]
			rest = after
		}
	}
	return dump
}

// notBlocked are the states of a goroutine that is held up by the scheduler or
// the collector, if at all. States that start with "GC" are too.
var notBlocked = []string{"running", "runnable", "preempted", "copystack", "semacquire", "garbage collection", "wait for GC cycle"}

// blocked returns what the loop's goroutine is blocked on and where, or "".
func (d goroutineDump) blocked(l *Loop) (state string, stack event.Stack) {
	lines := strings.Split(d[fmt.Sprintf("%p", l)], "\n")
	_, state, _ = strings.Cut(lines[0], " [") // goroutine 7 [sleep, 2 minutes]:
	if i := strings.IndexAny(state, ",]"); i >= 0 {
		state, _, _ = strings.Cut(state[:i], " (")
		state, _, _ = strings.Cut(state, " labels:")
	}
	if state == "" || strings.HasPrefix(state, "GC") || slices.Contains(notBlocked, state) {
		return "", nil
	}
	for i := 2; i < len(lines) && len(stack) < MaxFrames; i++ {
		position, ok := strings.CutPrefix(lines[i], "\t") // file:line +0x1f, under function(arguments)
		open := strings.LastIndexByte(lines[i-1], '(')
		position, _, _ = strings.Cut(position, " +0x")
		if colon := strings.LastIndexByte(position, ':'); ok && open > 0 && colon > 0 {
			line, _ := strconv.Atoi(position[colon+1:])
			stack = append(stack, event.Place{Function: lines[i-1][:open], File: position[:colon], Line: line, Runtime: event.Go})
		}
	}
	if i := slices.IndexFunc(stack, func(p event.Place) bool { return !hasAnyPrefix(p.Function, waitingPackages) }); i >= 0 && hasAnyPrefix(stack[i].Function, notTheHost) {
		return "", nil
	}
	return state, stack
}

// waitingPackages do the waiting for others.
var waitingPackages = []string{"runtime.", "sync.", "syscall.", "internal/", "golang.org/x/sys/", "modernc.org/libc.", "modernc.org/memory."}

// notTheHost is the code of the recorder and the engines themselves. QuickJS
// reads the clock and takes memory through its libc.
var notTheHost = []string{ownPackage + ".(", "modernc.org/libquickjs.", "github.com/dop251/goja.(*profiler)"}

func hasAnyPrefix(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
