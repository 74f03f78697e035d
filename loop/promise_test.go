package loop_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/looptrace/looptrace/loop"
)

var errA, errB = errors.New("a"), errors.New("b")

// show writes down how p settles.
func show[T any](j *journal, p *loop.Promise[T]) {
	loop.Handle(p, func(v T, err error, _ *loop.Resolver[int]) {
		if err != nil {
			j.log("!", strings.ReplaceAll(err.Error(), "\n", ","))
			return
		}
		j.log(v)
	})
}

func after(j *journal, delay time.Duration, v int, err error) *loop.Promise[int] {
	p, r := loop.NewPromise[int](j.Loop)
	j.SetTimeout(delay, func() { r.Settle(v, err) })
	return p
}

type thenable func(*loop.Resolver[int])

func (f thenable) Subscribe(r *loop.Resolver[int]) { f(r) }

func TestAPromiseSettlesOnceAndReactsInAJob(t *testing.T) {
	expect(t, "true sync 1", func(j *journal) {
		p, r := loop.NewPromise[int](j.Loop)
		r.Resolve(1)
		r.Reject(errA)
		r.Adopt(loop.Resolve(j.Loop, 2))
		j.log(p.State() == loop.Fulfilled)
		show(j, p)
		j.log("sync")
	})
}

func TestAThenableIsAdoptedInAJobOfItsOwn(t *testing.T) {
	expect(t, "true subscribed job 1", func(j *journal) {
		p, r := loop.NewPromise[int](j.Loop)
		show(j, p)
		r.Adopt(thenable(func(r *loop.Resolver[int]) { j.log("subscribed"); r.Resolve(1); r.Reject(errA) }))
		r.Reject(errB)
		j.log(p.State() == loop.Pending)
		j.QueueJob(j.logs("job"))
	})
}

func TestAPromiseCannotAdoptItself(t *testing.T) {
	expect(t, "!"+loop.ErrSelfResolution.Error(), func(j *journal) {
		var p *loop.Promise[int]
		p = loop.Chain(loop.Resolve(j.Loop, 0), func(int) *loop.Promise[int] { return p })
		show(j, p)
	})
}

func TestChains(t *testing.T) {
	double := func(n int) (int, error) { return 2 * n, nil }
	expect(t, "6 !a 9 !b 5", func(j *journal) {
		show(j, loop.Then(after(j, ms, 3, nil), double).Catch(nil).Finally(func() error { return nil }))
		show(j, loop.Then(after(j, 2*ms, 0, errA), double).Finally(func() error { return nil }))
		show(j, after(j, 3*ms, 0, errA).Catch(func(error) (int, error) { return 9, nil }))
		show(j, after(j, 4*ms, 1, nil).Finally(func() error { return errB }))
		show(j, loop.Chain(after(j, 5*ms, 5, nil), func(n int) *loop.Promise[int] { return after(j, ms, n, nil) }))
	})
}

func TestCombinators(t *testing.T) {
	expect(t, "[] [] !all promises were rejected", func(j *journal) {
		show(j, loop.All[int](j.Loop))
		show(j, loop.AllSettled[int](j.Loop))
		show(j, loop.Any[int](j.Loop))
		show(j, loop.Race[int](j.Loop))
	})
	expect(t, "!a !a 2 !all promises were rejected,b,a [1 2] [{1 <nil>} {0 a}]", func(j *journal) {
		a, two, b, one := after(j, ms, 0, errA), after(j, 2*ms, 2, nil), after(j, 3*ms, 0, errB), after(j, 4*ms, 1, nil)
		show(j, loop.All(j.Loop, one, b, a))
		show(j, loop.Race(j.Loop, one, a))
		show(j, loop.Any(j.Loop, one, a, two))
		show(j, loop.Any(j.Loop, b, a))
		show(j, loop.All(j.Loop, one, two))
		show(j, loop.AllSettled(j.Loop, one, a))
	})
}

func TestRejectionsAreCheckedAfterTheDrain(t *testing.T) {
	expect(t, "!a [unhandled rejection: b] !b", func(j *journal) {
		j.SetImmediate(func() {
			inTime, late := loop.Reject[int](j.Loop, errA), loop.Reject[int](j.Loop, errB)
			j.QueueJob(func() { j.QueueJob(func() { show(j, inTime) }) })
			j.SetImmediate(func() { show(j, late) })
		})
	})
}

func TestAPanicInAReactionIsReportedOnce(t *testing.T) {
	expect(t, "[panic: oops] true", func(j *journal) {
		p := loop.Then(loop.Resolve(j.Loop, 1), func(int) (int, error) { panic("oops") })
		j.SetImmediate(func() { j.log(p.State() == loop.Rejected) })
	})
}
