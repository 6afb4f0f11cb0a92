//go:build bench

package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

const (
	chartWidth, labelWidth, lineHeight = 760, 230, 18
	// doubling is the length of a bar for each factor of two, up to longestBar.
	doubling, longestBar = 110, 20
)

// drawChart draws a bar for each row that should beat its peer, on a logarithmic scale, with a tick at its target.
func drawChart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.target <= 1 || len(r.Peer) == 0 })
	length := func(ratio float64) float64 { return doubling * math.Log2(min(max(ratio, 1), longestBar)) }
	var body bytes.Buffer
	text := func(x float64, y int, attributes, s string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(s))
	}
	rect := func(x float64, y int, width float64, height int, fill string) {
		fmt.Fprintf(&body, "<rect x=\"%.0f\" y=\"%d\" width=\"%.0f\" height=\"%d\" fill=%q/>\n", x, y, width, height, fill)
	}
	y, peer := lineHeight, ""
	text(10, y, "", fmt.Sprintf("How many times better than the peer, on a logarithmic scale up to %dx. A tick marks the target; orange misses it.", longestBar))
	for _, r := range results {
		if r.peer != peer {
			y, peer = y+lineHeight*3/2, r.peer
			text(10, y, ` font-weight="bold"`, "against "+peer)
		}
		y += lineHeight
		fill := "#2a7ab9"
		if r.missed() {
			fill = "#e08a1e"
		}
		text(labelWidth-8, y, ` text-anchor="end"`, r.name)
		rect(labelWidth, y-11, length(r.ratio()), 13, fill)
		rect(labelWidth+length(r.target)-1, y-13, 2, 17, "#222")
		text(labelWidth+length(max(r.ratio(), r.target))+6, y, "", fmt.Sprintf("%.3gx", r.ratio()))
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+lineHeight, &body)
}
