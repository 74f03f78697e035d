package otlpfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// DefaultLimit is how much a recording may write before compression: about 15
// million spans.
const DefaultLimit = 8 << 30

// ErrLimit means that a file has reached its limit. It ends with a whole line.
var ErrLimit = errors.New("the recording reached its size limit")

type compressor interface {
	io.WriteCloser
	Flush() error
}

// Create returns an exporter to a new file, compressed if its name ends in
// .zst or .gz. A file that is already there becomes path + ".old". The
// exporter fails with [ErrLimit] rather than write more than limit bytes
// before compression; a limit of 0 means [DefaultLimit].
func Create(path string, limit int64) (*Exporter, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		_ = os.Remove(path + ".old") // A rename over a file makes ext4 write out the whole trace first.
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return nil, err
	}
	x, err := NewNamed(f, path)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	x.to = &limited{x.to, path, cmp.Or(limit, DefaultLimit)}
	finish := x.finish
	x.finish = func(closing bool) error {
		if closing {
			return cmp.Or(finish(true), f.Close())
		}
		return finish(false)
	}
	return x, nil
}

// NewNamed is like [New], and compresses as [Create] does for a file of that name.
func NewNamed(w io.Writer, name string) (*Exporter, error) {
	var c compressor
	var err error
	switch filepath.Ext(name) {
	case ".zst":
		c, err = zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	case ".gz":
		c, err = gzip.NewWriterLevel(w, gzip.BestSpeed)
	default:
		x := New(w)
		x.finish = func(bool) error { return nil }
		return x, nil
	}
	x := New(c)
	x.finish = func(closing bool) error {
		if closing {
			return c.Close()
		}
		return c.Flush()
	}
	return x, err
}

type limited struct {
	w    io.Writer
	name string
	left int64
}

func (l *limited) Write(lines []byte) (int, error) {
	if l.left -= int64(len(lines)); l.left < 0 {
		return 0, fmt.Errorf("%s: %w", l.name, ErrLimit)
	}
	return l.w.Write(lines)
}
