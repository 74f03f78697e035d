package node

import (
	"io/fs"
	"net"
	"os"
)

// listen uses loopback, because Node on Windows has no Unix sockets.
func listen() (_ net.Listener, _ address, cleanup func(), _ error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, address{}, nil, err
	}
	return listener, address{Port: listener.Addr().(*net.TCPAddr).Port}, func() {}, nil
}

// onlyOurs holds because each user has a temporary folder of their own.
func onlyOurs(fs.FileInfo) bool { return true }

func markInUse(string) (release func()) { return func() {} }

// deliver leaves Ctrl-C to the console, which sends it to every process.
func deliver(p *os.Process, signal os.Signal) error {
	if signal == os.Interrupt {
		return nil
	}
	return p.Kill()
}

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }
