package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/looptrace/looptrace/instrument/event"
)

// Duration writes d for a reader, with two or three digits: "4.2 ms", "203 ms".
func Duration(d time.Duration) string {
	scaled := func(unit time.Duration, name string) string {
		v, decimals := float64(d)/float64(unit), 0
		if v < 9.95 || unit == time.Second && v < 99.95 {
			decimals = 1
		}
		return strings.TrimSuffix(strconv.FormatFloat(v, 'f', decimals, 64), ".0") + " " + name
	}
	switch {
	case d < 0:
		return "-" + Duration(max(-d, 1))
	case d == 0:
		return "0 ms"
	case d < time.Microsecond:
		return scaled(time.Nanosecond, "ns")
	case d < 999500*time.Nanosecond:
		return scaled(time.Microsecond, "µs")
	case d < 999500*time.Microsecond:
		return scaled(time.Millisecond, "ms")
	case d < 10*time.Minute:
		return scaled(time.Second, "s")
	case d < 10*time.Hour:
		return scaled(time.Minute, "min")
	}
	return scaled(time.Hour, "h")
}

// Number writes n with commas between thousands.
func Number(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Count writes n with a noun whose plural is regular: "1 job", "2,000 jobs".
func Count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return Number(int64(n)) + " " + noun
}

// Name is what a sentence calls the function at p.
func Name(p event.Place) string {
	switch {
	case p.Function != "" && p.Runtime == event.Go: // Its package says enough, without the import path.
		name, _, _ := strings.Cut(p.Function, "[")
		return p.Function[strings.LastIndexByte(name, '/')+1:]
	case p.Function != "":
		return p.Function
	case p.File != "":
		return "the code at " + p.Position()
	}
	return "unknown code"
}

// Verdict is the report in one sentence. It gives no all-clear that the input
// cannot back.
func (r *Report) Verdict() string {
	var errs, warnings int
	for i := range r.Findings {
		if r.Findings[i].Severity == Error {
			errs++
		} else {
			warnings++
		}
	}
	var parts []string
	if errs > 0 {
		parts = append(parts, Count(errs, "error"))
	}
	if warnings > 0 {
		parts = append(parts, Count(warnings, "warning"))
	}
	verdict := cmp.Or(strings.Join(parts, " and "), "No findings")
	if n := r.Summary.Tasks; n != nil {
		missing := r.Summary.MissingTasks
		verdict += " in " + when(missing > 0, "%s of ", Number(*n-missing)) + Count(*n, "task")
	}
	if d := r.Summary.Duration; d > 0 {
		verdict += " over " + Duration(d)
	}
	if n := r.Summary.Ignored; n > 0 {
		verdict += fmt.Sprintf(" (%s ignored)", Count(n, "finding"))
	}
	if doubt := r.doubt(); doubt != "" && len(r.Findings) == 0 {
		verdict += ", but " + doubt
	}
	return verdict + when(!r.Summary.Complete, "; the recording is incomplete") + "."
}

// Clear reports whether the input shows that nothing is wrong, which takes more
// than an empty list of findings.
func (r *Report) Clear() bool { return len(r.Findings) == 0 && r.Summary.Complete && r.doubt() == "" }

// doubt says why the loop may have stalled without a finding.
func (r *Report) doubt() string {
	blind := slices.ContainsFunc(r.NotChecked, func(n NotChecked) bool {
		return n.Check == LongTask || n.Check == Starvation && !n.Partly
	})
	switch x := r.Summary.Excused; {
	case x.Unjudged > 0:
		return x.Doubt()
	case blind:
		return "this input cannot show every stall"
	case x.Turns > 0:
		return longTurns(x.Turns, x.Longest) + ", for which no script is blamed"
	}
	return ""
}

// Doubt is a clause about the turns that could not be judged, or "" if there are none.
func (x Excused) Doubt() string {
	return when(x.Unjudged > 0, "%s while short of CPU and could not be judged", longTurns(x.Unjudged, x.LongestUnjudged))
}

func longTurns(n int64, longest time.Duration) string {
	return Count(n, "turn") + " took " + when(n > 1, "up to ") + Duration(longest)
}
