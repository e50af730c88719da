package lint

import (
	"os"

	"github.com/mqdual/mqdual/pkg/config"
)

// CheckConfig applies the rules to the consumers of a config alone, as is done before they start.
// A finding with StopsRun is a fault with which they must not start.
func CheckConfig(cfg *config.Config) (*Report, error) {
	linter, err := New(cfg)
	if err != nil {
		return nil, err
	}
	consumers, err := FromConfig(cfg, cfg.File)
	if err != nil {
		return nil, err
	}
	model := &Model{Consumers: consumers}
	// The text serves only for comments that suppress findings, and a pipe cannot be read again.
	if info, err := os.Stat(cfg.File); err == nil && info.Mode().IsRegular() {
		data, err := os.ReadFile(cfg.File)
		if err != nil {
			return nil, config.Errorf("cannot read the config: %v", err)
		}
		model.Sources = map[string]*Source{cfg.File: NewSource(cfg.File, data)}
	}
	return linter.Check(model)
}
