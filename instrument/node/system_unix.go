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
	cleanup = func() { os.RemoveAll(dir) }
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

func deliver(p *os.Process, signal os.Signal) error { return p.Signal(signal) }

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
