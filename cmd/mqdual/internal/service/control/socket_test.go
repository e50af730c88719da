//go:build unix

package control

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func listen(t *testing.T, path string) *Socket {
	t.Helper()
	socket, err := Listen(path)
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheOwnerMayUseASocketWhateverItsPath(t *testing.T) {
	t.Chdir(t.TempDir())
	paths := []string{"run.sock", "@run.sock", "控制.sock"}
	if deep := filepath.Join(strings.Repeat("deep/", 40), "run.sock"); runtime.GOOS == "linux" {
		must(t, os.MkdirAll(filepath.Dir(deep), 0o700))
		paths = append(paths, deep)
	}
	for _, path := range paths {
		listen(t, path)
		info, err := os.Stat(path)
		if must(t, err); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		connection, err := dial(t.Context(), path)
		must(t, err)
		connection.Close()
	}
}

func TestListenReplacesOnlyAnAbandonedSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("file", []byte("kept"), 0o600))
	live := listen(t, "live")
	for path, reason := range map[string]string{"file": "not a socket", "live": "in use", "no/folder": "no/folder", strings.Repeat("x", 200): "too long"} {
		if _, err := Listen(path); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", path, err, reason)
		}
	}
	must(t, live.Listener.Close()) // As after kill -9, the file stays.
	listen(t, "live")
}

func TestAFolderThatOthersCanWriteToIsNeitherUsedNorTrusted(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("open", 0o700))
	must(t, os.Chmod("open", 0o777))
	must(t, os.Symlink(".", "link"))
	listen(t, "open/1-planted.sock")
	socket, err := ListenIn([]string{"missing/folder", "open", "link", "own"})
	must(t, err)
	defer socket.Close()
	if filepath.Dir(socket.Path) != "own" {
		t.Errorf("the socket is %s", socket.Path)
	}
	if found := Find(t.Context(), []string{"open"}, 0); len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

func TestCtlInALoginSessionLooksWhereAServiceWithoutOnePutsItsSocket(t *testing.T) {
	service := Folders(func(string) string { return "" })
	session := Folders(func(name string) string { return map[string]string{"XDG_RUNTIME_DIR": "/run/user/1"}[name] })
	if !slices.Equal(session[1:], service) {
		t.Fatalf("a session has %v, a service %v", session, service)
	}
}

func TestARequestWithAnUnknownFieldChangesNothing(t *testing.T) {
	response := httptest.NewRecorder()
	Routes(struct{ Run }{}).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/set", strings.NewReader(`{"consumer":"pay","cluster":"a"}`)))
	if response.Code != http.StatusBadRequest {
		t.Fatalf("got %d", response.Code)
	}
}
