package run

import (
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service"
)

// loadSpecs reads, checks and builds the consumers, at the start and for every reload.
func loadSpecs(env *base.Env, builder consumerBuilder) ([]service.Spec, error) {
	cfg, err := env.LoadConfig()
	if err != nil {
		return nil, err
	}
	if err := applyRunFlags(cfg, builder.flags); err != nil {
		return nil, err
	}
	consumers, err := builder.build(cfg)
	if err != nil {
		return nil, err
	}
	// Those that --only leaves out count too: another process runs them, in the same groups.
	if err := lintOwnConfig(cfg, builder.logger); err != nil {
		return nil, err
	}
	specs := make([]service.Spec, len(consumers))
	for i, consumer := range consumers {
		key := consumer.Name
		if builder.flags.group != "" {
			key = consumer.Cluster.Name
		}
		specs[i] = service.Spec{Consumer: consumer, Declared: cfg.Consumers[key]}
		if sink := specs[i].Declared.Sink; sink.Kind() == "rocketmq" {
			specs[i].Target = cfg.Clusters[sink.RocketMQ.Cluster]
		}
	}
	return specs, nil
}
