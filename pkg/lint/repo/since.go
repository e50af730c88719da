package repo

import "context"

// ReadSince is Read, and fills the result's Before from a git revision, unless that is "".
func ReadSince(ctx context.Context, revision string, paths []string, options Options) (*Result, error) {
	read, err := Read(ctx, paths, options)
	if err != nil || revision == "" {
		return read, err
	}
	before, err := ReadRevision(ctx, revision, paths, options)
	if err != nil {
		return nil, err
	}
	read.Before = before.Consumers
	// A change that mends a broken file must be able to pass.
	for _, problem := range before.Problems {
		problem.Message = "at " + revision + ", " + problem.Message
		read.Skipped = append(read.Skipped, problem)
	}
	return read, nil
}
