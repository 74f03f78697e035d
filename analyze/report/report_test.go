package report_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/looptrace/looptrace/analyze/report"
)

func ExampleDuration() {
	for _, d := range []time.Duration{0, 4230 * time.Microsecond, 999600 * time.Microsecond, 12340 * time.Millisecond, time.Hour} {
		fmt.Println(report.Duration(d))
	}
	// Output:
	// 0 ms
	// 4.2 ms
	// 1 s
	// 12.3 s
	// 60 min
}

func TestReadJSONSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		`{"schema":1,"findings":[`:         "cut off",
		`{"schema":2,"findings":[]}`:       "newer looptrace",
		`{"findings":[]}`:                  "needs a schema",
		`{"schema":1,"findings":7}`:        "not a looptrace report",
		`{"schema":1,"findings":[]} {}`:    "more after the end",
		`{"schema":1,"findings":[{}]}`:     "finding 1",
		`{"schema":1,"findings":[null,1]}`: "not a looptrace report",
	} {
		if _, err := report.ReadJSON(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTextSaysWhatItLeavesOut(t *testing.T) {
	r := &report.Report{Summary: report.Summary{Complete: true}}
	for i := range 1100 {
		r.Findings = append(r.Findings, report.Finding{Check: report.LongTask, Severity: report.Error, Message: fmt.Sprint("Number ", i, ".")})
	}
	var plain, coloured strings.Builder
	if err := errors.Join(r.WriteText(&plain, report.TextOptions{}), r.WriteText(&coloured, report.TextOptions{Color: true})); err != nil {
		t.Fatal(err)
	}
	if text := plain.String(); !strings.HasPrefix(text, "1,100 errors.") || !strings.Contains(text, "And 1,060 more.") || strings.Contains(text, "Number 10.") {
		t.Errorf("got:\n%s", text)
	}
	if strings.Contains(plain.String(), "\x1b") || !strings.Contains(coloured.String(), "\x1b[1;31merror") {
		t.Error("colour does not follow the option")
	}
}
