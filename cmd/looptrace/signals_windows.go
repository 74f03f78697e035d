package main

import (
	"os"
	"syscall"
)

// forwardedSignals are passed on to a recorded command.
var forwardedSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM}
