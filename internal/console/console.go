// Package console lays text out for a terminal of 80 columns. Whatever it is
// given stays text: no control character gets through.
package console

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Columns is the width that output keeps to.
const Columns = 80

// Style is the parameter of an ANSI colour sequence.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "1;31"
	Green  Style = "1;32"
	Yellow Style = "1;33"
	Cyan   Style = "36"
)

// Writer writes lines. Its first error comes back from Flush.
type Writer struct {
	w      *bufio.Writer
	colour bool
}

// New returns a Writer that applies styles only if colour is set.
func New(w io.Writer, colour bool) *Writer { return &Writer{bufio.NewWriter(w), colour} }

// Flush writes what is buffered.
func (w *Writer) Flush() error { return w.w.Flush() }

// Blank writes an empty line.
func (w *Writer) Blank() { w.styled(Plain, "\n") }

// Text writes a label, and beside it text that wraps under itself.
func (w *Writer) Text(labelStyle Style, label string, style Style, text string) {
	label = Clean(label)
	for i, line := range wrap(Clean(text), Columns-Width(label)) {
		if i == 0 {
			w.styled(labelStyle, label)
		} else {
			w.styled(Plain, Pad("", Width(label)))
		}
		w.styled(style, line)
		w.Blank()
	}
}

// Line is [Writer.Text] for text that must not be broken, such as an address.
func (w *Writer) Line(labelStyle Style, label string, style Style, text string) {
	w.styled(labelStyle, Clean(label))
	w.styled(style, Clean(text))
	w.Blank()
}

func (w *Writer) styled(style Style, s string) {
	if w.colour && style != Plain && strings.TrimSpace(s) != "" {
		s = "\x1b[" + string(style) + "m" + s + "\x1b[0m"
	}
	_, _ = w.w.WriteString(s) // The buffer keeps the error.
}

// Clean turns line breaks and tabs into spaces, and writes as an escape each
// other character that a terminal would act on or hide.
func Clean(s string) string {
	var b strings.Builder
	for _, r := range s { // This turns invalid bytes into U+FFFD.
		switch {
		case r == '\n' || r == '\t':
			b.WriteByte(' ')
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// CleanLines is [Clean] for a message that may have several lines.
func CleanLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// Width counts the columns that clean text takes.
func Width(s string) (columns int) {
	for _, r := range s {
		columns += runeWidth(r)
	}
	return columns
}

// prefix returns the longest start of s that fits.
func prefix(s string, columns int) string {
	for i, r := range s {
		if columns -= runeWidth(r); columns < 0 {
			return s[:i]
		}
	}
	return s
}

// Cut cleans s and shortens it to fit, at its end.
func Cut(s string, columns int) string {
	if s = Clean(s); Width(s) > columns {
		return prefix(s, columns-1) + "…"
	}
	return s
}

// Squeeze cleans s and shortens it to fit, in its middle, so that a place keeps
// both its function and its line.
func Squeeze(s string, columns int) string {
	s = Clean(s)
	excess := Width(s) - columns
	if excess <= 0 {
		return s
	}
	head := prefix(s, columns*2/5)
	rest := s[len(head):]
	return head + "…" + rest[len(prefix(rest, excess+2)):]
}

// Pad fills clean text with spaces on its right.
func Pad(s string, columns int) string { return s + strings.Repeat(" ", max(columns-Width(s), 0)) }

// units stay on the line of the number before them.
var units = map[string]bool{"ns": true, "µs": true, "ms": true, "s": true, "min": true, "h": true}

func wrap(s string, columns int) (lines []string) {
	columns = max(columns, 10)
	for {
		fits := prefix(s, columns)
		if fits == s {
			return append(lines, strings.TrimRight(s, " "))
		}
		end := strings.LastIndexByte(s[:len(fits)+1], ' ')
		if end > 0 {
			next, _, _ := strings.Cut(s[end+1:], " ")
			if before := strings.LastIndexByte(s[:end], ' '); before > 0 && units[strings.TrimRight(next, ".,;:)")] {
				end = before
			}
		}
		if end <= 0 {
			end = len(fits)
		}
		lines = append(lines, strings.TrimRight(s[:end], " "))
		if s = strings.TrimLeft(s[end:], " "); s == "" {
			return lines
		}
	}
}
