package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
)

func (a *app) getenv(name string) string {
	value, _ := a.Env(name)
	return value
}

// loadConfig reads the config file, if there is one, and applies -n or NAMESRV_ADDR.
func (a *app) loadConfig() (*config.Config, error) {
	cfg, err := a.readConfig()
	if err != nil {
		return nil, err
	}
	a.locate(cfg)
	return cfg, nil
}

// locate tells each cluster where its brokers are remembered, and how this command line found it.
func (a *app) locate(cfg *config.Config) {
	state, _ := config.StateFolder(a.getenv) // Reading and consuming need none.
	for name, settings := range cfg.Clusters {
		settings.State = state
		if a.configFile != "" && cfg.File != "" {
			settings.SourceArgs = []string{"--config", a.configFile}
		}
		if len(a.nameServers) > 0 {
			settings.SourceArgs = append(settings.SourceArgs, "-n", name+"="+strings.Join(settings.NameServers, ";"))
		}
		cfg.Clusters[name] = settings
	}
}

func (a *app) readConfig() (*config.Config, error) {
	cfg := &config.Config{}
	if path := a.configPath(); path != "" {
		var err error
		if cfg, err = config.Load(path, a.Env); err != nil {
			return nil, err
		}
	}
	if len(a.nameServers) > 0 {
		return cfg, cfg.UseNameServers(a.nameServers, "-n", a.Env)
	}
	if addresses := a.getenv("NAMESRV_ADDR"); addresses != "" && cfg.File == "" {
		return cfg, cfg.UseNameServers([]string{addresses}, "NAMESRV_ADDR", a.Env)
	}
	return cfg, nil
}

func (a *app) configPath() string {
	if named := cmp.Or(a.configFile, a.getenv("MQDUAL_CONFIG")); named != "" {
		return named
	}
	candidates := []string{"mqdual.yaml"}
	if folder, err := os.UserConfigDir(); err == nil {
		candidates = append(candidates, filepath.Join(folder, "mqdual", "mqdual.yaml"))
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// selectClusters returns the named clusters, or all of them when names is empty.
func selectClusters(cfg *config.Config, names ...string) ([]config.Cluster, error) {
	if len(cfg.Clusters) == 0 {
		return nil, config.Errorf("no cluster is configured; give -n NAME=HOST:9876, or list clusters in mqdual.yaml")
	}
	if len(names) == 0 {
		names = cfg.ClusterNames()
	}
	clusters := make([]config.Cluster, len(names))
	for i, name := range names {
		var err error
		if clusters[i], err = cfg.Cluster(name); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

// zone is the zone for times that name none. chosen is false when it is merely the machine's.
func (a *app) zone(cfg *config.Config) (zone *time.Location, chosen bool, err error) {
	if a.timezone != "" {
		if zone, err = config.ParseZone(a.timezone); err != nil {
			return nil, false, config.Errorf("--tz: %v", err)
		}
		return zone, true, nil
	}
	zone, err = cfg.Zone()
	return cmp.Or(zone, time.Local), zone != nil, err
}
