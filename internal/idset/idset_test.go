package idset

import (
	"math/rand/v2"
	"testing"
)

func TestAgreesWithAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var s, evens Set
	want := map[int64]bool{}
	var shared int64
	for range 40000 {
		n := rng.Int64N(5000) - 2000 // So many draws fill some pages and not others.
		if rng.IntN(100) == 0 {
			n = rng.Int64()
		}
		if s.Has(n) != want[n] || s.Add(n) == want[n] {
			t.Fatalf("wrong about %d", n)
		}
		if want[n] = true; n%2 == 0 && evens.Add(n) {
			shared++
		}
	}
	if s.Shared(&s) != int64(len(want)) || s.Shared(&evens) != shared {
		t.Errorf("%d numbers and %d shared, want %d and %d", s.Shared(&s), s.Shared(&evens), len(want), shared)
	}
}

func TestARunSharesItsPages(t *testing.T) {
	var s Set
	for n := range int64(100 << pageBits) {
		s.Add(n)
	}
	for index, p := range s.pages {
		if p != full {
			t.Fatalf("page %d is kept", index)
		}
	}
}
