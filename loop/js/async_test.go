package js_test

import (
	"context"
	"strings"
	"testing"

	"github.com/looptrace/looptrace/loop/js"
	"github.com/looptrace/looptrace/loop/js/goja"
	"github.com/looptrace/looptrace/loop/js/quickjs"
)

func TestAsyncFunctionRejectsAWrongArgument(t *testing.T) {
	rejectsAWrongArgument(t, quickjs.New())
	rejectsAWrongArgument(t, goja.New())
}

func rejectsAWrongArgument[V any](t *testing.T, engine js.Engine[V]) {
	t.Helper()
	var out strings.Builder
	h, err := js.New(engine, js.Options{Stdout: &out, Stderr: &out})
	if err != nil {
		t.Fatal(err)
	}
	if err := js.DefineAsync(h, "double", func(_ context.Context, n int) (int, error) { return 2 * n, nil }); err != nil {
		t.Fatal(err)
	}
	_, err = h.Run(t.Context(), js.Script{Name: "app.js", Source: `const cycle = []; cycle.push(cycle)
		for (const arg of ["x", cycle, 21]) double(arg).then(console.log, e => console.log(e.name))`})
	if got := oneLine(out.String()); err != nil || got != "TypeError TypeError 42" {
		t.Errorf("%T printed %q, and returned %v", engine, got, err)
	}
}
