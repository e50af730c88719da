package peek

import (
	"bufio"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/pkg/peek"
)

// printer writes the messages of all clusters to stdout, and notes about them to stderr.
type printer struct {
	env  *base.Env
	json bool

	// mu keeps the clusters' lines whole.
	mu   sync.Mutex
	out  *bufio.Writer
	line []byte
}

func newPrinter(env *base.Env, output string) *printer {
	return &printer{env: env, json: output == "json", out: bufio.NewWriterSize(env.Out, 64<<10)}
}

// keepFlushing returns when ctx ends or the output breaks. Lines are written in blocks, and this
// keeps any from waiting long for a slow queue or the next message.
func (p *printer) keepFlushing(ctx context.Context) {
	for cluster.Sleep(ctx, 20*time.Millisecond) == nil {
		err := p.flush()
		if err != nil {
			return // The writer keeps its error.
		}
	}
}

func (p *printer) flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Flush()
}

func (p *printer) tell(kind, clusterName, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.out.Flush() // The writer keeps its error.
	fmt.Fprintf(p.env.Err, "%s %s: %s\n", kind, ui.Safe(clusterName), ui.SafeLines(text))
}

func (p *printer) write(m *message.Message, verdict *peek.Verdict) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := p.line[:0]
	switch {
	case p.json && verdict != nil:
		group, err := ui.MarshalJSON(verdict)
		if err != nil {
			return err
		}
		line = m.AppendJSON(line)
		line = fmt.Appendf(line[:len(line)-1], `,"group":%s}`, group)
	case p.json:
		line = m.AppendJSON(line)
	case verdict != nil:
		line = ui.AppendMessageLine(m, fmt.Appendf(line, "%-13s  ", verdict.State))
	default:
		line = ui.AppendMessageLine(m, line)
	}
	line = append(line, '\n')
	p.line = line
	_, err := p.out.Write(line)
	return err
}
