package props

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mqdual/mqdual/pkg/lint"
)

// Resource is a Kubernetes ConfigMap, or one container of a workload.
type Resource struct {
	// Names are its own name, then those of its container and image, which may name the application.
	Names     []string
	Namespace string
	Container bool
	// Files are a ConfigMap's YAML and properties files.
	Files []EmbeddedFile
	// Variables are a ConfigMap's other keys, or a container's env.
	Variables Layer
	// Uses are the ConfigMaps that a container mounts or takes variables from.
	Uses []string
	// References maps a container's variable to the key of a ConfigMap that fills it.
	References map[string]string
}

// EmbeddedFile is a file within a ConfigMap.
type EmbeddedFile struct {
	Name   string
	Layers []Layer
}

// ParseManifest reads the ConfigMaps and containers of a Kubernetes manifest or Helm template.
// Its error is an *Error.
func ParseManifest(source *lint.Source) ([]Resource, error) {
	at := func(line, column int) lint.Location {
		return lint.Location{File: source.File, Line: line, Column: column}
	}
	documents, err := decodeYAML(source.Text, at)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		if scalar(document, "kind") == "List" {
			documents = append(documents, child(document, "items").Content...)
		}
	}
	var resources []Resource
	for _, document := range documents {
		resource := Resource{
			Names: []string{scalar(document, "metadata", "name")}, Namespace: scalar(document, "metadata", "namespace"),
			Variables: Layer{Variables: true},
		}
		if scalar(document, "kind") != "ConfigMap" {
			resources = append(resources, containers(resource, child(document, "spec", "template", "spec"), at)...)
			continue
		}
		for pair := range slices.Chunk(child(document, "data").Content, 2) {
			if len(pair) < 2 {
				break
			}
			key, value := pair[0], pair[1]
			if !IsFile(key.Value) {
				resource.Variables.Entries = append(resource.Variables.Entries, Entry{key.Value, value.Value, at(key.Line, key.Column)})
				continue
			}
			layers, err := parse(key.Value, value.Value, within(source, value))
			if err != nil && (strings.HasPrefix(key.Value, "application") || strings.Contains(strings.ToLower(value.Value), "rocketmq")) {
				return nil, err
			}
			resource.Files = append(resource.Files, EmbeddedFile{key.Value, layers})
		}
		resources = append(resources, resource)
	}
	return resources, nil
}

// within locates positions in the text of a scalar. Only a literal block keeps its lines.
func within(source *lint.Source, node *yaml.Node) locator {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	lines := strings.Split(node.Value, "\n")
	return func(line, column int) lint.Location {
		if node.Style&yaml.LiteralStyle == 0 || line > len(lines) {
			return lint.Location{File: source.File, Line: node.Line, Column: node.Column}
		}
		margin := indent(source.Line(node.Line+line)) - indent(lines[line-1])
		return lint.Location{File: source.File, Line: node.Line + line, Column: column + max(margin, 0)}
	}
}

func containers(workload Resource, pod *yaml.Node, at locator) (resources []Resource) {
	for _, volume := range child(pod, "volumes").Content {
		workload.Uses = append(workload.Uses, scalar(volume, "configMap", "name"))
	}
	for _, container := range child(pod, "containers").Content {
		image := scalar(container, "image")
		image, _, _ = strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
		image, _, _ = strings.Cut(image, "@")
		resource := workload
		resource.Container = true
		resource.References = map[string]string{}
		resource.Uses = slices.Clone(workload.Uses)
		resource.Names = []string{workload.Names[0], scalar(container, "name"), image}
		for _, from := range child(container, "envFrom").Content {
			resource.Uses = append(resource.Uses, scalar(from, "configMapRef", "name"))
		}
		for _, variable := range child(container, "env").Content {
			name := scalar(variable, "name")
			value := child(variable, "value")
			entry := Entry{name, value.Value, at(value.Line, value.Column)}
			if from := child(variable, "valueFrom"); from.Kind != 0 {
				entry = Entry{name, templateMark + name + templateMark, at(from.Line, from.Column)}
				resource.References[name] = scalar(from, "configMapKeyRef", "key")
				resource.Uses = append(resource.Uses, scalar(from, "configMapKeyRef", "name"))
			}
			resource.Variables.Entries = append(resource.Variables.Entries, entry)
		}
		resources = append(resources, resource)
	}
	return resources
}

// child follows keys down from a mapping, and returns an empty node where one is missing.
func child(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		found := &yaml.Node{}
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == key {
				found = node.Content[i+1]
			}
		}
		node = found
	}
	return node
}

func scalar(node *yaml.Node, keys ...string) string { return child(node, keys...).Value }
