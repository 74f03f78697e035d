package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/looptrace/looptrace/fixtures"
)

const fixturePrefix = "fixture:"

func newFixturesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fixtures [NAME]",
		Short: "List the built-in example programs, or print one",
		Example: `  looptrace fixtures
  looptrace fixtures starvation > app.js
  looptrace record fixture:starvation`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeFixtures(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listFixtures(cmd.OutOrStdout())
			}
			f, err := findFixture(args[0])
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), f.Source)
			}
			return err
		},
	}
}

func listFixtures(w io.Writer) error {
	var list strings.Builder
	for _, f := range fixtures.All() {
		var checks []string
		for _, want := range f.Wants {
			checks = append(checks, want.Check)
		}
		slices.Sort(checks)
		if len(checks) == 0 {
			checks = []string{"healthy"}
		}
		fmt.Fprintf(&list, "%s (%s)\n    %s\n", f.Name, strings.Join(slices.Compact(checks), ", "), f.Summary)
	}
	_, err := fmt.Fprintf(w, "%s\nRecord one with: looptrace record %sNAME\n", &list, fixturePrefix)
	return err
}

func findFixture(name string) (fixtures.Fixture, error) {
	name = strings.TrimPrefix(name, fixturePrefix)
	f, found := fixtures.Get(name)
	if !found {
		return f, fmt.Errorf("there is no fixture %q: 'looptrace fixtures' lists them", name)
	}
	return f, nil
}

func completeFixtures(prefix string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 || !strings.HasPrefix(typed, prefix) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		var names []cobra.Completion
		for _, f := range fixtures.All() {
			names = append(names, cobra.CompletionWithDesc(prefix+f.Name, f.Summary))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
