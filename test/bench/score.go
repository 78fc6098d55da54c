package main

import "fmt"

// A goal is what a ratio should reach.
type goal struct {
	ratio float64
	// ceiling is set where less is better.
	ceiling bool
}

func atLeast(ratio float64) goal { return goal{ratio: ratio} }
func atMost(ratio float64) goal  { return goal{ratio: ratio, ceiling: true} }

func (g goal) String() string {
	if g.ceiling {
		return fmt.Sprintf("at most %g", g.ratio)
	}
	return fmt.Sprintf("at least %g", g.ratio)
}

type score struct {
	name  string
	ratio float64
	goal  goal
}

// margin is 1 for a score that just meets its goal, and more for a better one.
func (s score) margin() float64 {
	if s.goal.ceiling {
		return s.goal.ratio / s.ratio
	}
	return s.ratio / s.goal.ratio
}

// scoreboard collects the ratios that have a goal, for the end of the run.
type scoreboard struct{ scores []score }

func (b *scoreboard) add(name string, ratio float64, g goal) {
	b.scores = append(b.scores, score{name, ratio, g})
}

func (b *scoreboard) print() {
	if len(b.scores) > 0 {
		fmt.Println("\nRatios and their goals")
	}
	for _, s := range b.scores {
		verdict := "met"
		if s.margin() < 1 {
			verdict = "MISSED"
		}
		fmt.Printf("%-68s %6.2f  %-13s %s\n", s.name, s.ratio, s.goal, verdict)
	}
}
