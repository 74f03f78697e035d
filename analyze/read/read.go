// Package read is the front door for recordings. It tells formats apart by
// their content, undoes compression, and streams what it finds into a [Sink].
package read

import (
	"context"
	"errors"
	"io"

	"github.com/looptrace/looptrace/analyze/read/input"
)

// Sink takes what the inputs hold.
type Sink = input.Sink

// Note is a remark about one input.
type Note = input.Note

// Options adjusts [Files]. The zero value is ready to use.
type Options struct {
	// Stdin is what the path "-" reads. It defaults to standard input.
	Stdin io.Reader
	// Progress is called now and then, from any goroutine but never twice at
	// once, with the bytes read so far and the size of all the files. The
	// size is 0 if it is unknown.
	Progress func(done, total int64)
}

// Files reads the files at paths into sink. The path "-" is standard input.
//
// Each error begins with the name of the file. A file that is cut off is read
// as far as it goes, and gets a [Note]. It is an error if the files hold
// nothing to analyze.
func Files(ctx context.Context, sink Sink, paths []string, opts Options) error {
	return errors.ErrUnsupported
}
