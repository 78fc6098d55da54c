package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"
)

type cell struct {
	heading, text string
}

func (a *app) printTable(rows [][]cell) error { return (&table{to: a.out}).print(rows...) }

// table keeps its columns from one print to the next, and widens them as needed.
type table struct {
	to     io.Writer
	widths []int
}

func (t *table) print(rows ...[]cell) error {
	var lines [][]string
	for _, row := range rows {
		headings, texts := make([]string, len(row)), make([]string, len(row))
		for i, c := range row {
			headings[i], texts[i] = c.heading, cmp.Or(printable(c.text), "-")
		}
		if t.widths == nil && lines == nil {
			lines = append(lines, headings)
		}
		lines = append(lines, texts)
	}
	for _, line := range lines {
		t.widths = append(t.widths, make([]int, max(0, len(line)-len(t.widths)))...)
		for i, text := range line {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(text))
		}
	}
	var all strings.Builder
	for _, line := range lines {
		for i, text := range line {
			if all.WriteString(text); i < len(line)-1 {
				all.WriteString(strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(text)+2))
			}
		}
		all.WriteString("\n")
	}
	_, err := io.WriteString(t.to, all.String())
	return err
}

func age(elapsed time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case elapsed < 2*time.Minute:
		return fmt.Sprintf("%ds", max(elapsed, 0)/time.Second)
	case elapsed < 2*time.Hour:
		return fmt.Sprintf("%dm", elapsed/time.Minute)
	case elapsed < 2*day:
		return fmt.Sprintf("%dh", elapsed/time.Hour)
	default:
		return fmt.Sprintf("%dd", elapsed/day)
	}
}
