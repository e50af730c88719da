// Command acknowledge is an exec sink's worker that accepts every message unread.
package main

import (
	"bytes"
	"os"
)

func main() {
	buffer := make([]byte, 256<<10)
	for {
		n, err := os.Stdin.Read(buffer)
		if lines := bytes.Count(buffer[:n], []byte("\n")); lines > 0 {
			_, err = os.Stdout.Write(bytes.Repeat([]byte("ok\n"), lines))
		}
		if err != nil {
			return
		}
	}
}
