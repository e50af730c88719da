// Command mqdual consumes from, checks, watches and resets several Apache RocketMQ clusters.
package main

import (
	"log"
	"os"
	"runtime/pprof"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli"
)

func main() {
	if path := os.Getenv("MQDUAL_CPU_PROFILE"); path != "" {
		if err := startProfile(path); err != nil {
			log.Print("MQDUAL_CPU_PROFILE: ", err)
		}
	}
	code := cli.Main()
	pprof.StopCPUProfile()
	os.Exit(code)
}

func startProfile(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}
