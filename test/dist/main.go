// Command dist builds the release archives, from the repository's root:
//
//	dist [-version V] [-out FOLDER] OS/ARCH...
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	version := flag.String("version", "devel", "what --version prints")
	out := flag.String("out", "dist", "the folder for the archives")
	flag.Parse()
	if err := buildAll(*version, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func buildAll(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, platform := range platforms {
		name, archive, err := build(version, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), checksums, 0o644)
}

// build returns an archive that unpacks into one folder of its own name.
func build(version, platform string) (name string, archive []byte, err error) {
	system, architecture, _ := strings.Cut(platform, "/")
	stage, err := os.MkdirTemp("", "mqdual-dist")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	name = fmt.Sprintf("mqdual_%s_%s_%s", version, system, architecture)
	folder := filepath.Join(stage, name)

	compile := exec.Command("go", "build", "-trimpath", "-o", folder+"/",
		"-ldflags", stamp(version), "./cmd/mqdual")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	compile.Stderr = os.Stderr
	if err := compile.Run(); err != nil {
		return "", nil, err
	}
	if err := addManuals(folder, version); err != nil {
		return "", nil, err
	}

	var packed bytes.Buffer
	if system == "windows" {
		w := zip.NewWriter(&packed)
		err = errors.Join(w.AddFS(os.DirFS(stage)), w.Close())
		return name + ".zip", packed.Bytes(), err
	}
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	err = errors.Join(w.AddFS(os.DirFS(stage)), w.Close(), compressed.Close())
	return name + ".tar.gz", packed.Bytes(), err
}

// stamp is the linker's flags for a release.
func stamp(version string) string {
	return "-s -w -X github.com/mqdual/mqdual/cmd/mqdual/internal/cli.release=" + version
}

// addManuals writes the docs, the deployment files, the man pages and the completion scripts.
func addManuals(folder, version string) error {
	scripts := map[string]string{"mqdual.bash": "bash", "_mqdual": "zsh", "mqdual.fish": "fish", "mqdual.ps1": "powershell"}
	// The archive's own binary may be for another platform.
	mqdual := func(args ...string) ([]byte, error) {
		command := exec.Command("go", append([]string{"run", "-tags", "man", "-ldflags", stamp(version), "./cmd/mqdual"}, args...)...)
		command.Stderr = os.Stderr
		return command.Output()
	}
	_, err := mqdual("man", filepath.Join(folder, "man"))
	err = cmp.Or(
		err,
		os.Mkdir(filepath.Join(folder, "completions"), 0o755),
		os.CopyFS(filepath.Join(folder, "docs"), os.DirFS("docs")),
		os.CopyFS(filepath.Join(folder, "deploy"), os.DirFS("deploy")),
	)
	for name, shell := range scripts {
		script, scriptErr := mqdual("completion", shell)
		err = cmp.Or(err, scriptErr, os.WriteFile(filepath.Join(folder, "completions", name), script, 0o644))
	}
	for _, name := range []string{"README.md", "README.zh-CN.md", "CHANGELOG.md"} {
		text, readErr := os.ReadFile(name)
		err = cmp.Or(err, readErr, os.WriteFile(filepath.Join(folder, name), text, 0o644))
	}
	return err
}
