package js_test

import (
	"fmt"
	"testing"

	"github.com/looptrace/looptrace/loop/js"
)

// BenchmarkQueues measures the host alone, with nothing recorded.
func BenchmarkQueues(b *testing.B) {
	for _, load := range []struct{ name, source string }{
		{"timers", `for (let i = 0; i < n; i++) setTimeout(() => {}, i % 3);`},
		{"distinct delays", `for (let i = 0, all = []; i <= n; i++) i < n ? all.push(setTimeout(() => {}, 1e6 - i % 1e6)) : all.forEach(clearTimeout);`},
		{"immediates", `let left = n; (function next() { if (left--) setImmediate(next); })();`},
		{"ticks", `let left = n; (function next() { if (left--) process.nextTick(next); })();`},
	} {
		for name, run := range engines {
			b.Run(load.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				script := js.Script{Name: "bench.js", Source: fmt.Sprintf("const n = %d; %s", b.N, load.source)}
				if result, err := run(b.Context(), script, js.Options{MemoryLimit: -1}); err != nil || result.Status != 0 {
					b.Fatal(result, err)
				}
			})
		}
	}
}

func BenchmarkEmptyScript(b *testing.B) {
	for name, run := range engines {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := run(b.Context(), js.Script{Name: "empty.js"}, js.Options{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
