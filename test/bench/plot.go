package main

import (
	"fmt"
	"html"
	"math"
	"os"
)

// plot draws each score as a bar from its goal, on a scale of doublings: to the right it is met, to the left missed.
func (b *scoreboard) plot(path string) error {
	const (
		width, rowHeight, top = 960, 18, 48
		labelsEnd, goalAt     = 470, 660
		doubling, maxDoubled  = 90, 2
	)
	height := top + rowHeight*len(b.scores) + 10
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<title>Each ratio beside its goal</title><rect width="100%%" height="100%%" fill="#fff"/>
`, width, height)
	for i, label := range []string{"a quarter", "half as good", "the goal", "twice as good", "4 times"} {
		x := goalAt + (i-maxDoubled)*doubling
		svg = fmt.Appendf(svg, `<path d="M%d %dV%d" stroke="#ccc"/><text x="%[1]d" y="%[4]d" text-anchor="middle">%s</text>`+"\n", x, top-8, height-6, top-16, label)
	}
	svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">ratio (goal)</text>`+"\n", width-6, top-30)
	for i, s := range b.scores {
		y, length := top+i*rowHeight, doubling*max(-maxDoubled, min(maxDoubled, math.Log2(s.margin())))
		colour, sign := "#2a7ab0", "≥"
		if s.margin() < 1 {
			colour = "#d1600f"
		}
		if s.goal.ceiling {
			sign = "≤"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%.0f" y="%d" width="%.0f" height="12" fill="%s"/><text x="%d" y="%[2]d" text-anchor="end">%[9].2f (%s %g)</text>`+"\n",
			labelsEnd, y+10, html.EscapeString(s.name), goalAt+min(0, length), y, max(1, math.Abs(length)), colour, width-6, s.ratio, sign, s.goal.ratio)
	}
	return os.WriteFile(path, append(svg, "</svg>\n"...), 0o600)
}
