package loop_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/looptrace/looptrace/instrument/event"
	"github.com/looptrace/looptrace/loop"
)

const ms = time.Millisecond

// journal is a loop, and what its callbacks wrote down.
type journal struct {
	*loop.Loop
	start time.Time
	seen  []string
}

func (j *journal) log(v ...any) { j.seen = append(j.seen, fmt.Sprint(v...)) }

func (j *journal) logs(s string) func() { return func() { j.log(s) } }

func (j *journal) logTime() { j.log(time.Since(j.start)) }

// expect runs a loop on a fake clock. Its errors are written down too.
func expect(t *testing.T, want string, setUp func(*journal)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		j := &journal{start: time.Now()}
		j.Loop = loop.New(loop.Options{OnError: func(err error) { j.log("[", strings.Split(err.Error(), "\n")[0], "]") }})
		setUp(j)
		if err := j.Run(t.Context()); err != nil {
			j.log(err)
		}
		if got := strings.Join(j.seen, " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestEachTaskIsFollowedByAFullDrain(t *testing.T) {
	expect(t, "early a job1 job2 nested b", func(j *journal) {
		j.SetTimeout(0, func() {
			j.QueueJob(func() { j.log("job1"); j.QueueJob(j.logs("nested")) })
			j.QueueJob(j.logs("job2"))
			j.log("a")
		})
		j.SetTimeout(0, j.logs("b"))
		j.QueueJob(j.logs("early"))
	})
}

func TestNoPhaseStarvesAnother(t *testing.T) {
	expect(t, "post immediate timer post2", func(j *journal) {
		j.Post(context.Background(), func() {
			j.log("post")
			j.Post(context.Background(), j.logs("post2"))
			j.SetTimeout(0, j.logs("timer"))
			j.SetImmediate(j.logs("immediate"))
		})
	})
}

func TestTimersFireInOrderAndNeverEarly(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			type timer struct {
				due  time.Time
				task *loop.Task
			}
			l, random := loop.New(loop.Options{}), rand.New(rand.NewPCG(seed, 0))
			var pending []*timer // in the order set
			var set func()
			set = func() {
				delay := time.Duration(random.IntN(8)) * ms
				x := &timer{due: time.Now().Add(delay)}
				x.task = l.SetTimeout(delay, func() {
					if first := slices.MinFunc(pending, func(a, b *timer) int { return a.due.Compare(b.due) }); first != x || time.Now().Before(x.due) {
						t.Errorf("seed %d: a timer due at %v fired at %v, and the first is due at %v", seed, x.due, time.Now(), first.due)
					}
					pending = slices.DeleteFunc(pending, func(y *timer) bool { return y == x })
					time.Sleep(time.Duration(random.IntN(2)) * ms)
					if random.IntN(3) > 0 {
						set()
					} else if len(pending) > 0 {
						i := random.IntN(len(pending))
						pending[i].task.Stop()
						pending = slices.Delete(pending, i, i+1)
					}
				})
				pending = append(pending, x)
			}
			for range 100 {
				set()
			}
			if err := l.Run(t.Context()); err != nil || len(pending) > 0 {
				t.Errorf("seed %d: %d timers never fired; error %v", seed, len(pending), err)
			}
		})
	}
}

func TestAnIntervalCountsFromItsStartAndNeverPilesUp(t *testing.T) {
	expect(t, "100ms 450ms 550ms 650ms", func(j *journal) {
		var interval *loop.Task
		interval = j.SetInterval(100*ms, func() {
			j.logTime()
			switch len(j.seen) {
			case 1:
				time.Sleep(350 * ms)
			case 4:
				interval.Stop()
			}
		})
	})
}

func TestRefreshAndUnref(t *testing.T) {
	expect(t, "15ms 30ms", func(j *journal) {
		timer := j.SetTimeout(10*ms, j.logTime)
		j.SetTimeout(5*ms, timer.Refresh)
		j.SetTimeout(20*ms, timer.Refresh)
		j.SetTimeout(math.MaxInt64, j.logs("never")).SetRef(false)
	})
}

func TestADrainInsideATurnIsRefused(t *testing.T) {
	expect(t, "before <nil> true true job", func(j *journal) {
		j.QueueJob(j.logs("before"))
		j.log(j.Drain())
		refused := func() { j.log(errors.Is(j.Drain(), loop.ErrReentrant)) }
		j.SetImmediate(func() {
			j.QueueJob(refused)
			j.QueueJob(j.logs("job"))
			refused()
		})
	})
}

func TestAPanicIsReportedAndTheLoopGoesOn(t *testing.T) {
	expect(t, "[panic: task] [panic: job] next [panic: task] [panic: job] next [panic: work] caught", func(j *journal) {
		interval := j.SetInterval(10*ms, func() {
			j.QueueJob(func() { panic("job") })
			j.QueueJob(j.logs("next"))
			panic("task")
		})
		j.SetTimeout(25*ms, func() {
			interval.Stop()
			loop.Go(j.Loop, func(context.Context) (int, error) { panic("work") }).Finally(func() error { j.log("caught"); return nil })
		})
	})
}

func TestRunReturnsTheErrorsThatNobodyTook(t *testing.T) {
	l, cause := loop.New(loop.Options{}), errors.New("cause")
	l.SetImmediate(func() { panic(cause) })
	loop.Reject[int](l, context.Canceled)
	err := l.Run(t.Context())
	panicked, _ := errors.AsType[*loop.PanicError](err)
	if !errors.Is(err, cause) || !errors.Is(err, context.Canceled) || panicked.Stack[0].File != "loop_test.go" {
		t.Errorf("got %v", err)
	}
	if l.Run(t.Context()) == nil || l.Post(t.Context(), func() {}) {
		t.Error("a loop that has ended took more work")
	}
}

func TestEveryPostThatWasTakenRuns(t *testing.T) {
	for range 200 {
		l, ran := loop.New(loop.Options{}), 0
		taken := make([]int, 4)
		var posters sync.WaitGroup
		for i := range taken {
			release := l.Hold()
			posters.Go(func() {
				for n := range 20 {
					if n == 10 {
						release()
					}
					if l.Post(t.Context(), func() { ran++ }) {
						taken[i]++
					}
				}
			})
		}
		err := l.Run(t.Context())
		posters.Wait()
		if all := taken[0] + taken[1] + taken[2] + taken[3]; err != nil || ran != all || ran < 40 {
			t.Fatalf("%d posts were taken and %d ran; error %v", all, ran, err)
		}
	}
}

func TestWorkInFlightKeepsTheLoopAlive(t *testing.T) {
	expect(t, "7 1s", func(j *journal) {
		work := loop.Go(j.Loop, func(context.Context) (int, error) { time.Sleep(time.Second); return 7, nil })
		loop.Then(work, func(n int) (int, error) { j.log(n); j.logTime(); return n, nil })
	})
}

func TestStopEndsAnEndlessDrainAndWorkInFlight(t *testing.T) {
	expect(t, "the loop was stopped: terminate", func(j *journal) {
		loop.Go(j.Loop, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, nil })
		var again func()
		again = func() { time.Sleep(ms); j.QueueJob(again) }
		j.SetImmediate(again)
		time.AfterFunc(time.Second, func() { j.Stop(event.ReasonTerminate) })
	})
}

func TestAContextGivesTheReason(t *testing.T) {
	for cause, want := range map[error]event.Reason{nil: event.ReasonTerminate, loop.Stopped(event.ReasonInterrupt): event.ReasonInterrupt} {
		ctx, cancel := context.WithCancelCause(t.Context())
		l := loop.New(loop.Options{})
		l.Hold()
		l.SetImmediate(func() { cancel(cause) })
		if err := l.Run(ctx); !errors.Is(err, loop.Stopped(want)) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestQueuedWorkIsKeptUntilItHasRun(t *testing.T) {
	expect(t, "true false", func(j *journal) {
		payload := new([1024]byte)
		probe := weak.Make(payload)
		alive := func() { runtime.GC(); j.log(probe.Value() != nil) }
		j.SetTimeout(ms, alive)
		j.SetTimeout(2*ms, func() { j.QueueJob(func() { payload[0]++ }) })
		j.SetTimeout(3*ms, alive)
	})
}

type userKey struct{}

func TestTheContextFollowsTimersAndContinuations(t *testing.T) {
	expect(t, "work:ann bob then:ann timer:ann interval:ann interval:<nil>", func(j *journal) {
		as := func(user string, f func()) { j.Post(context.WithValue(context.Background(), userKey{}, user), f) }
		who := func(prefix string) { j.log(prefix, j.Context().Value(userKey{})) }
		shared, r := loop.NewPromise[int](j.Loop)
		as("ann", func() {
			work := loop.Go(j.Loop, func(ctx context.Context) (any, error) { return ctx.Value(userKey{}), nil })
			loop.Then(work, func(user any) (int, error) {
				j.log("work:", user)
				as("bob", func() { who(""); r.Resolve(1) })
				return 0, nil
			})
			shared.Finally(func() error {
				who("then:")
				j.SetTimeout(ms, func() { who("timer:") })
				j.SetTimeout(25*ms, j.SetInterval(10*ms, func() { who("interval:") }).Stop)
				return nil
			})
		})
	})
}
