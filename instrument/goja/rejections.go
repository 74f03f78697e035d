package gojatrace

import (
	"iter"
	"maps"
	"slices"
	"weak"

	"github.com/dop251/goja"

	"github.com/looptrace/looptrace/instrument/event"
)

// rejections follows the promises that were rejected with no handler.
type rejections struct {
	pending []rejection
	// handled marks those in pending that have got a handler since.
	handled map[*goja.Promise]bool
	// reported numbers those that were taken as unhandled, without keeping them alive.
	reported map[weak.Pointer[goja.Promise]]int64
	count    int64
	pruneAt  int
	late     func(promise *goja.Promise, number int64)
}

type rejection struct {
	promise *goja.Promise
	at      *event.Place // for a reason that has no stack of its own
}

// OnHandledLate sets what is called when a promise that [Probe.Unhandled] has
// yielded gets its first handler.
func (p *Probe) OnHandledLate(f func(promise *goja.Promise, number int64)) { p.rejections.late = f }

func (p *Probe) trackRejection(promise *goja.Promise, op goja.PromiseRejectionOperation) {
	if op == goja.PromiseRejectionHandle {
		p.rejections.handle(promise)
	} else {
		r := rejection{promise: promise}
		if !isError(promise.Result()) {
			if r.at = p.Caller(); r.at == nil {
				r.at = p.job
			}
		}
		p.rejections.pending = append(p.rejections.pending, r)
	}
	if p.opts.Rejections != nil {
		p.opts.Rejections(promise, op)
	}
}

func (r *rejections) handle(promise *goja.Promise) {
	if last := len(r.pending) - 1; last >= 0 && r.pending[last].promise == promise {
		r.pending = slices.Delete(r.pending, last, last+1)
		return
	}
	if len(r.reported) > 0 {
		key := weak.Make(promise)
		if number, ok := r.reported[key]; ok {
			if delete(r.reported, key); r.late != nil {
				r.late(promise, number)
			}
			return
		}
	}
	if r.handled == nil {
		r.handled = map[*goja.Promise]bool{}
	}
	if r.handled[promise] = true; len(r.handled) > len(r.pending)/2 {
		r.compact() // An endless drain never gets to a check.
	}
}

func (r *rejections) compact() {
	if len(r.handled) > 0 {
		r.pending = slices.DeleteFunc(r.pending, func(x rejection) bool { return r.handled[x.promise] })
		r.handled = nil
	}
}

// Candidates counts the promises that [Probe.Unhandled] would yield.
func (p *Probe) Candidates() int {
	p.rejections.compact()
	return len(p.rejections.pending)
}

// Unhandled takes the promises that were rejected since it was last called and
// still have no handler, in order, each with a numbered description.
func (p *Probe) Unhandled() iter.Seq2[*goja.Promise, event.Error] {
	return func(yield func(*goja.Promise, event.Error) bool) {
		r := &p.rejections
		r.compact()
		taken := r.pending
		r.pending = nil
		for _, x := range taken {
			info := p.Describe(x.promise.Result())
			if len(info.Stack) == 0 && x.at != nil {
				info.Stack = event.Stack{*x.at}
			}
			info.Kind, info.Promise = event.Rejection, r.number(x.promise)
			if !yield(x.promise, info) {
				return
			}
		}
	}
}

func (r *rejections) number(promise *goja.Promise) int64 {
	if r.reported == nil {
		r.reported = map[weak.Pointer[goja.Promise]]int64{}
	}
	if len(r.reported) >= r.pruneAt {
		maps.DeleteFunc(r.reported, func(key weak.Pointer[goja.Promise], _ int64) bool { return key.Value() == nil })
		r.pruneAt = 2*len(r.reported) + 64
	}
	r.count++
	r.reported[weak.Make(promise)] = r.count
	return r.count
}
