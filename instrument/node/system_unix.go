//go:build unix

package node

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

func listen() (_ net.Listener, _ address, cleanup func(), _ error) {
	dir, err := os.MkdirTemp("", "looptrace")
	if err != nil {
		return nil, address{}, nil, err
	}
	release := markInUse(dir)
	cleanup = func() { release(); os.RemoveAll(dir) }
	path, _ := filepath.Abs(filepath.Join(dir, "s"))
	listener, err := net.Listen("unix", path)
	if err != nil {
		cleanup()
	}
	return listener, address{Path: path}, cleanup, err
}

func onlyOurs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid() && info.Mode()&0o022 == 0
}

// markInUse locks a folder, which tells systemd-tmpfiles not to age it out
// during a recording that runs for days. Someone else could then take its name.
func markInUse(dir string) (release func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // Not every file system has locks.
	return func() { f.Close() }
}

func deliver(p *os.Process, signal os.Signal) error { return p.Signal(signal) }

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
