package event

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
)

const (
	exceptionEvent   = "exception"
	handledLateEvent = "eventloop.rejection_handled"

	typeKey       = "exception.type"
	messageKey    = "exception.message"
	stacktraceKey = "exception.stacktrace"
	errorKindKey  = "eventloop.error.kind"
	stackKey      = "eventloop.stack"
	promiseKey    = "eventloop.promise.id"
	countKey      = "eventloop.error.count"
)

// SpanEvent returns the name and the attributes, all of them strings, of the
// span event that carries the error.
func (x *Error) SpanEvent() (name string, attrs [][2]string) {
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, [2]string{key, value})
		}
	}
	add(typeKey, x.Type)
	add(messageKey, x.Message)
	add(errorKindKey, string(x.Kind))
	if len(x.Stack) > 0 {
		add(stacktraceKey, x.Stack.String())
		add(stackKey, marshal(x.Stack))
	}
	if x.Promise != 0 {
		add(promiseKey, strconv.FormatInt(x.Promise, 10))
	}
	if x.Count != 0 {
		add(countKey, strconv.FormatInt(x.Count, 10))
	}
	if x.Kind == HandledLate {
		return handledLateEvent, attrs
	}
	return exceptionEvent, attrs
}

// AddSpanEvent is the inverse of [Error.SpanEvent]. It ignores span events that
// are not errors. Kind must be set: an exception that does not say what it is
// counts as a rejection on a RejectionCheck, and as uncaught elsewhere.
func (e *Event) AddSpanEvent(name string, unixNano int64, attrs map[string]string) error {
	x := Error{Kind: Uncaught, Time: unixNano, Type: attrs[typeKey], Message: attrs[messageKey]}
	switch {
	case name == handledLateEvent:
		x.Kind = HandledLate
	case name != exceptionEvent:
		return nil
	case e.Kind == RejectionCheck:
		x.Kind = Rejection
	}
	x.Kind = cmp.Or(ErrorKind(attrs[errorKindKey]), x.Kind)
	for key, n := range map[string]*int64{promiseKey: &x.Promise, countKey: &x.Count} {
		var err error
		if *n, err = strconv.ParseInt(cmp.Or(attrs[key], "0"), 10, 64); err != nil {
			return fmt.Errorf("attribute %s: %w", key, err)
		}
	}
	if err := json.Unmarshal([]byte(cmp.Or(attrs[stackKey], "null")), &x.Stack); err != nil {
		return fmt.Errorf("attribute %s: %w", stackKey, err)
	}
	e.Errors = append(e.Errors, x)
	return nil
}

// Failure returns the message of the span's error status, and whether it has
// one: it does if an exception or a rejection was reported in it.
func (e *Event) Failure() (message string, failed bool) {
	for i := range e.Errors {
		if x := &e.Errors[i]; x.Kind != HandledLate {
			return cmp.Or(x.Message, x.Type), true
		}
	}
	return "", false
}
