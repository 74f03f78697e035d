//go:build unix

package node

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func mustInstall(t *testing.T) string {
	t.Helper()
	entry, release, err := install()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return entry
}

func TestInstallRepairsItsFolderAndTrustsNoOther(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	entry := mustInstall(t)
	if err := os.WriteFile(entry, []byte("changed"), 0o644); err != nil {
		t.Fatal(err)
	}
	again := mustInstall(t)
	if text, _ := os.ReadFile(entry); again != entry || string(text) == "changed" {
		t.Errorf("%s was not repaired", entry)
	}
	if err := os.Chmod(filepath.Dir(entry), 0o777); err != nil {
		t.Fatal(err)
	}
	if mustInstall(t) == entry {
		t.Error("it used a folder that anyone can write to")
	}
}

func TestFolderIsMarkedInUse(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	dir, err := os.Open(filepath.Dir(mustInstall(t)))
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		t.Errorf("a cleaner could lock the folder: %v", err)
	}
}

// Node lets the nearest package.json redirect a require, and any user can put one in /tmp.
func TestPackageInTheTemporaryFolderIsIgnored(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	for name, text := range map[string]string{
		"package.json": `{"name": ".", "exports": {"./wire.cjs": "./other.cjs"}}`,
		"other.cjs":    `console.log('redirected')`,
	} {
		if err := os.WriteFile(filepath.Join(temp, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if out, result, err := recordProgram(t, new(collector), "0"); out != "" || result.Processes != 1 || err != nil {
		t.Errorf("%q, %+v, %v", out, result, err)
	}
}
