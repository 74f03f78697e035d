package analyze

import (
	"fmt"

	"github.com/google/pprof/profile"

	"github.com/looptrace/looptrace/analyze/report"
)

type namedProfile struct {
	name    string
	profile *profile.Profile
}

func (a *Analyzer) addProfiles(*report.Report, bool) error {
	return fmt.Errorf("%s: other tools' profiles cannot be analyzed", a.profiles[0].name)
}
