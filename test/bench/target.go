package main

import "fmt"

// A target is a figure that Holdfast aims at, and what this run made of it.
type target struct {
	name, goal, got string
	met             bool
}

func (l *lab) atLeast(name string, got, goal float64, unit string) {
	l.targets = append(l.targets, target{name, fmt.Sprintf("≥ %g%s", goal, unit), fmt.Sprintf("%.2f%s", got, unit), got >= goal})
}

func (l *lab) atMost(name string, got, goal float64, unit string) {
	l.targets = append(l.targets, target{name, fmt.Sprintf("≤ %g%s", goal, unit), fmt.Sprintf("%.2f%s", got, unit), got <= goal})
}

// ratio returns the median of a's figure over b's, round by round, if both ran.
func ratio(a, b []turn, figure func(turn) float64) (float64, bool) {
	if len(a) == 0 || len(b) == 0 {
		return 0, false
	}
	ratios := make([]float64, len(a))
	for i := range a {
		ratios[i] = figure(a[i]) / figure(b[i])
	}
	return median(ratios), true
}

// outrun sets the target that a's rate is some times b's.
func (l *lab) outrun(what string, turns map[string][]turn, a, b subject, times float64) {
	if got, ok := ratio(turns[a.name], turns[b.name], turn.rate); ok {
		l.atLeast(fmt.Sprintf("%s, %s to %s", what, a.name, b.name), got, times, "×")
	}
}

func (l *lab) printTargets() {
	if len(l.targets) == 0 {
		return
	}
	heading("Targets", "Measure", "Target", "Measured", "Outcome")
	for _, t := range l.targets {
		outcome := "**missed**"
		if t.met {
			outcome = "met"
		}
		row(t.name, t.goal, t.got, outcome)
	}
}
