package v8

import (
	"net/url"
	"strings"

	"github.com/go-faster/jx"

	"github.com/looptrace/looptrace/instrument/event"
)

// placeID is an index into places. The zero placeID is the unknown place.
type placeID int32

// places interns places, so that what is kept for each task holds no pointers.
type places struct {
	all   []event.Place
	ids   map[event.Place]placeID
	files map[string]string
}

func newPlaces() *places {
	return &places{all: []event.Place{{}}, ids: map[event.Place]placeID{{}: 0}, files: map[string]string{}}
}

// callFrame is a position as the inspector protocol has it.
type callFrame struct {
	function, url string
	line, column  int
}

// readField reads one key of an object that has a call frame's keys among others.
func (f *callFrame) readField(d *jx.Decoder, key []byte) (err error) {
	switch string(key) {
	case "functionName":
		f.function, err = text(d)
	case "url":
		f.url, err = text(d)
	case "lineNumber":
		f.line, err = integer(d)
	case "columnNumber":
		f.column, err = integer(d)
	default:
		err = d.Skip()
	}
	return err
}

// text reads a string. Trace events give one key values of several types, so
// any other value counts as empty.
func text(d *jx.Decoder) (string, error) {
	if d.Next() != jx.String {
		return "", d.Skip()
	}
	return d.Str()
}

// integer is like text, for a number.
func integer(d *jx.Decoder) (int, error) {
	if d.Next() != jx.Number {
		return 0, d.Skip()
	}
	f, err := d.Float64()
	return int(min(max(f, -1<<53), 1<<53)), err
}

// object is like text, for an object.
func object(d *jx.Decoder, field func(d *jx.Decoder, key []byte) error) error {
	if d.Next() != jx.Object {
		return d.Skip()
	}
	return d.ObjBytes(field)
}

// array is like text, for an array.
func array(d *jx.Decoder, element func(d *jx.Decoder) error) error {
	if d.Next() != jx.Array {
		return d.Skip()
	}
	return d.Arr(element)
}

// place converts a frame whose lines and columns count from 1.
func (ps *places) place(f callFrame) event.Place {
	file, ok := ps.files[f.url]
	if !ok {
		file = fileOf(f.url)
		ps.files[f.url] = file
	}
	p := event.Place{Function: f.function, File: file}
	if file != "" {
		p.Line, p.Column = max(f.line, 0), max(f.column, 0)
	}
	if file == "" || hasPrefix(file, "node:", "ext:", "bun:", "internal:") {
		p.Runtime = event.Builtin
	}
	return p
}

func (ps *places) intern(f callFrame) placeID {
	if f.function == "" && f.url == "" {
		return 0
	}
	p := ps.place(f)
	id, ok := ps.ids[p]
	if !ok {
		id = placeID(len(ps.all))
		ps.ids[p], ps.all = id, append(ps.all, p)
	}
	return id
}

// fileOf returns the path of a file URL, and any other URL without the parts
// that may hold secrets.
func fileOf(address string) string {
	if strings.HasPrefix(address, "data:") {
		return "data:"
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || !strings.Contains(address, "://"):
		address, _, _ = strings.Cut(address, "?")
		return address
	case u.Scheme != "file":
		return (&url.URL{Scheme: u.Scheme, Opaque: u.Opaque, Host: u.Host, Path: u.Path}).String()
	case len(u.Path) > 2 && u.Path[2] == ':': // file:///C:/app.js
		return u.Path[1:]
	}
	return u.Path
}

// ofBrowser reports whether a script or page belongs to the browser or to an extension.
func ofBrowser(file string) bool {
	return hasPrefix(file, "chrome:", "chrome-", "devtools:", "edge:", "extensions::")
}

func hasPrefix(s string, prefixes ...string) bool {
	for _, p := range prefixes {
		if strings.HasPrefix(s, p) {
			return true
		}
	}
	return false
}
