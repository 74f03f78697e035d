package read

import (
	"fmt"

	"github.com/google/pprof/profile"
)

type heldProfile struct {
	name string
	*profile.Profile
}

// holdProfile keeps a profile until the traces have been read.
func (r *run) holdProfile(name string, s *stream) error {
	data, err := s.whole("a profile")
	if err != nil {
		return err
	}
	p, err := profile.ParseUncompressed(data)
	if err == nil {
		err = p.CheckValid()
	}
	if err != nil {
		return fmt.Errorf("not a sound pprof profile: %w", err)
	}
	r.profiles = append(r.profiles, heldProfile{name, p})
	return nil
}

func (r *run) deliverProfiles() error {
	for _, p := range r.profiles {
		if err := r.Profile(p.name, p.Profile); err != nil {
			return named(p.name, err)
		}
	}
	return nil
}
