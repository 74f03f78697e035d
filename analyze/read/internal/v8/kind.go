package v8

import "bytes"

// kind is what a trace event means to us. Of two slices that begin and end
// together, the one with the lesser kind is the outer one.
type kind uint8

const (
	ignored kind = iota

	// Chromium.
	runTask
	commitLoad
	timerFire
	animationFrame
	idleCallback
	dispatch
	rendering
	evaluate
	evaluateModule
	functionCall
	timerInstall
	frameRequest
	idleRequest
	firstPaint

	// Node.
	runTimers
	checkImmediate
	timerCallback
	immediateCallback
	ioCallback
	httpCallback
	rejected
	handled

	// Both.
	microtasks
	tick
	promiseJob
	collector
	interrupt

	// These describe a thread, a page or a profile, and make no slice.
	threadName
	created
	nodeVersion
	environment
	atExit
	budget // common enough to show that v8.execute was on
	frames
	profileStart
	profileChunk
)

var kinds = map[string]kind{
	"RunTask": runTask, "ThreadControllerImpl::RunTask": runTask, "CommitLoad": commitLoad,
	"TimerFire": timerFire, "FireAnimationFrame": animationFrame, "FireIdleCallback": idleCallback,
	"EventDispatch": dispatch, "XHRLoad": dispatch, "XHRReadyStateChange": dispatch, "HandlePostMessage": dispatch,
	"RunPostTaskCallback": dispatch,
	"ParseHTML":           rendering, "ParseAuthorStyleSheet": rendering, "UpdateLayoutTree": rendering,
	"Layout": rendering, "Paint": rendering,
	"EvaluateScript": evaluate, "v8.evaluateModule": evaluateModule, "FunctionCall": functionCall,
	"TimerInstall": timerInstall, "RequestAnimationFrame": frameRequest, "RequestIdleCallback": idleRequest,
	"firstContentfulPaint":    firstPaint,
	"TracingStartedInBrowser": frames, "FrameCommittedInBrowser": frames, "ProcessReadyInBrowser": frames,
	"Profile": profileStart, "ProfileChunk": profileChunk,

	"RunTimers": runTimers, "CheckImmediate": checkImmediate, "Timeout_CALLBACK": timerCallback,
	"Immediate_CALLBACK": immediateCallback, "TickObject_CALLBACK": tick, "PROMISE_CALLBACK": promiseJob,
	"Microtask_CALLBACK": promiseJob, "rejections": rejected,
	"HTTPINCOMINGMESSAGE_CALLBACK": httpCallback, "HTTPCLIENTREQUEST_CALLBACK": httpCallback,
	"PROMISE": created, "TickObject": created, "Timeout": created, "Immediate": created,
	"version": nodeVersion, "Environment": environment, "AtExit": atExit,

	"RunMicrotasks": microtasks, "MinorGC": collector, "MajorGC": collector,
	"V8.InvokeApiInterruptCallbacks": interrupt, "thread_name": threadName,
	"V8.BytecodeBudgetInterrupt": budget,
}

func kindOf(name []byte) kind {
	k := kinds[string(name)]
	if k == ignored && bytes.HasSuffix(name, []byte("_CALLBACK")) {
		return ioCallback
	}
	return k
}
