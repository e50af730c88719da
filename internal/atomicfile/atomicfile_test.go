package atomicfile

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestReadersSeeOnlyWholeFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	const size = 256 << 10
	if err := WriteSynced(path, bytes.Repeat([]byte{'a'}, size)); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	for _, letter := range []byte("bcd") {
		writers.Go(func() {
			for range 20 {
				if err := Write(path, bytes.Repeat([]byte{letter}, size)); err != nil {
					t.Error(err)
				}
				data, err := os.ReadFile(path)
				if err != nil || len(data) != size || bytes.Count(data, data[:1]) != size {
					t.Errorf("read %d bytes, which are not one whole file: %v", len(data), err)
				}
			}
		})
	}
	writers.Wait()
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}
