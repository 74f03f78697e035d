package js_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/looptrace/looptrace/loop/js"
)

// testdata/console.txt is what Node 20 prints, without the frames of stacks.
func TestConsolePrintsAsNodeDoes(t *testing.T) {
	source, err1 := os.ReadFile("testdata/console.js")
	want, err2 := os.ReadFile("testdata/console.txt")
	if err1 != nil || err2 != nil {
		t.Fatal(err1, err2)
	}
	frame := regexp.MustCompile(`\n +at [^\n]*console\.js:[\d:]+\)?`)
	onEachEngine(t, func(t *testing.T, run runner) {
		var out strings.Builder
		if _, err := run(t.Context(), js.Script{Name: "console.js", Source: string(source)}, js.Options{Stdout: &out, Stderr: &out}); err != nil {
			t.Fatal(err)
		}
		got := strings.Split(frame.ReplaceAllString(out.String(), ""), "\n")
		for i, line := range strings.Split(string(want), "\n") {
			if i == len(got) || got[i] != line {
				t.Fatalf("line %d is\n%s\nwant\n%s", i+1, strings.Join(got[i:min(i+5, len(got))], "\n"), line)
			}
		}
	})
}
