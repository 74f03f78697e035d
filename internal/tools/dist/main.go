// Command dist builds looptrace for each OS/ARCH that it is given, and writes
// archives with a checksum file. Run it from the top of the checkout.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	version := flag.String("version", "dev", "the version to build")
	out := flag.String("o", "dist", "the folder for the archives")
	flag.Parse()
	if err := run(*version, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := build(version, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	fmt.Printf("%s", sums)
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

func build(version, platform string) (name string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "dist")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	goos, goarch, _ := strings.Cut(platform, "/")
	name = strings.Join([]string{"looptrace", version, goos, goarch}, "_")
	dir := filepath.Join(stage, name)
	if err := os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("docs")); err != nil {
		return "", nil, err
	}
	readme, err := os.ReadFile("README.md")
	if err != nil {
		return "", nil, err
	}
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", dir, "./cmd/looptrace")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	if err := cmp.Or(os.WriteFile(filepath.Join(dir, "README.md"), readme, 0o666), cmd.Run()); err != nil {
		return "", nil, err
	}
	var buf bytes.Buffer
	if goos == "windows" {
		z := zip.NewWriter(&buf)
		err = cmp.Or(z.AddFS(os.DirFS(stage)), z.Close())
		return name + ".zip", buf.Bytes(), err
	}
	z := gzip.NewWriter(&buf)
	t := tar.NewWriter(z)
	err = cmp.Or(t.AddFS(os.DirFS(stage)), t.Close(), z.Close())
	return name + ".tar.gz", buf.Bytes(), err
}
