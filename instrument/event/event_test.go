package event

import (
	"math/rand/v2"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

// fill sets every field below v to something other than zero.
func fill(v reflect.Value, r *rand.Rand) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1 + r.Int64N(1<<53))
	case reflect.String:
		v.SetString(`é"<` + strconv.Itoa(r.Int()))
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), r)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), r)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), r)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, r)
		fill(value, r)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	default:
	}
}

// Every field travels on some kind of span, whether a backend keeps the
// attributes' types or turns them into strings.
func TestEveryFieldTravels(t *testing.T) {
	for _, asText := range []bool{false, true} {
		var want, got Event
		fill(reflect.ValueOf(&want).Elem(), rand.New(rand.NewPCG(1, 2)))
		want.ScheduledAt.Column, want.LongestAt.Column = 0, 0
		for want.Kind = Task; want.Kind < kindCount; want.Kind++ {
			for _, a := range want.AppendAttrs(nil) {
				key := KeyOf(a.Key.String())
				if key.Type() != String {
					got.SetInt(key, a.Int)
					if !asText {
						continue
					}
					got.SetInt(key, 0)
					a.Str = strconv.FormatInt(a.Int, 10)
				}
				if err := got.SetString(key, a.Str); err != nil {
					t.Fatal(err)
				}
			}
		}
		name, pairs := want.Errors[0].SpanEvent()
		attrs := map[string]string{}
		for _, p := range pairs {
			attrs[p[0]] = p[1]
		}
		if err := got.AddSpanEvent(name, want.Errors[0].Time, attrs); err != nil {
			t.Fatal(err)
		}
		got.Kind, got.Loop, got.Start, got.End = want.Kind, want.Loop, want.Start, want.End
		if !reflect.DeepEqual(got, want) {
			t.Errorf("as text %v:\n got %+v\nwant %+v", asText, got, want)
		}
	}
}

// Event.parts repeats the names of fields for speed, and must not lose one.
func TestEachAttributeTravelsAlone(t *testing.T) {
	var full Event
	fill(reflect.ValueOf(&full).Elem(), rand.New(rand.NewPCG(1, 2)))
	for full.Kind = Task; full.Kind < kindCount; full.Kind++ {
		for _, a := range full.AppendAttrs(nil) {
			if strings.HasSuffix(a.Key.String(), "column.number") || strings.HasSuffix(a.Key.String(), ".runtime") {
				continue // These never come without the rest of their place.
			}
			e := Event{Kind: full.Kind}
			if e.SetInt(a.Key, a.Int); a.Key.Type() == String {
				_ = e.SetString(a.Key, a.Str)
			}
			if got := e.AppendAttrs(nil); len(got) != 1 || got[0] != a {
				t.Errorf("%s: %s came back as %v", full.Kind, a.Key, got)
			}
		}
	}
}

func TestZeroWaitIsNotUnknown(t *testing.T) {
	if attrs := (&Event{Kind: Task}).AppendAttrs(nil); len(attrs) != 0 {
		t.Errorf("an empty task has attributes %v", attrs)
	}
	attrs := (&Event{Kind: Task, HasWait: true}).AppendAttrs(nil)
	if len(attrs) != 1 || attrs[0].Key.String() != "eventloop.wait_ns" {
		t.Errorf("a task that did not wait has attributes %v", attrs)
	}
}

func TestLoopTravels(t *testing.T) {
	var want Loop
	fill(reflect.ValueOf(&want).Elem(), rand.New(rand.NewPCG(3, 4)))
	want.Sees, want.Caveats = SeesTasks|SeesRoots, map[Sight]string{SeesJobs: "lower bounds"}
	got, err := LoopOf(want.Resource())
	if err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	if _, err := LoopOf(map[string]string{formatKey: strconv.Itoa(Format + 1)}); err == nil {
		t.Error("a newer format was accepted")
	}
}

func TestBucketHoldsItsDuration(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 10000 {
		d := time.Duration(r.Int64() >> (2 + r.IntN(61)))
		if b := Bucket(d); d < BucketStart(b) || d >= BucketStart(b+1) {
			t.Fatalf("%d is in bucket %d, from %d to %d", d, b, BucketStart(b), BucketStart(b+1))
		}
		if q := (Histogram{Bucket(d): 1}).Quantile(0.5); (q - d).Abs() > d/14+1 {
			t.Fatalf("%d comes back as %d", d, q)
		}
	}
}

func TestHeaviestBlamesTheUsersFunction(t *testing.T) {
	scan := func(line int) Place { return Place{Function: "scan", File: "app.js", Line: line} }
	stack, took := Heaviest([]Sample{
		{Stack: Stack{{Function: "parse", File: "app.js", Line: 9}}, Time: 5},
		{Stack: Stack{{Function: "test", Runtime: Builtin}, scan(2)}, Time: 4},
		{Stack: Stack{{Function: "map", File: "node_modules/x/x.js", Line: 1}, scan(3)}, Time: 3},
	})
	if stack.Culprit() != scan(2) || took != 7 {
		t.Errorf("got %v for %d", stack.Culprit(), took)
	}
}

func TestManyErrorsKeepTheirCount(t *testing.T) {
	var list []Error
	for i := range 5000 {
		list = AppendError(list, Error{Kind: Rejection, Stack: Stack{{File: "app.js", Line: 1 + i%700}}})
	}
	var count int64
	for _, x := range list {
		count += max(x.Count, 1)
	}
	if count != 5000 || len(list) > 2*maxErrors {
		t.Errorf("%d errors stand for %d", len(list), count)
	}
}

func TestTheFormatPageListsEveryKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/trace-format.md")
	if err != nil {
		t.Fatal(err)
	}
	names := append(append([]string{}, sightNames...), kindNames[Task:]...)
	for key := range keys {
		names = append(names, key)
	}
	for _, name := range names {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
}
