package profiles

import (
	"time"

	"github.com/google/pprof/profile"
)

var Parse, Analyzed = parse, analyzed

// OnLoop is the time that a Go CPU profile sampled on loops.
func OnLoop(p *profile.Profile) time.Duration { return whole(readGo(p).samples).time }
