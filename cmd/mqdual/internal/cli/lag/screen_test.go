package lag

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lag"
)

func screenOf(width, height, clusters, groups int) *screen {
	screen := &screen{session: &session{Env: &base.Env{}}, colours: ui.Palette{On: true}}
	for i := range clusters {
		look := &lag.Cluster{Name: fmt.Sprint("cluster", i), History: []int64{-1, 0, 700}}
		for j := range groups {
			g := &lag.Group{Name: fmt.Sprint(strings.Repeat("订单_", j%9), j), State: lag.Behind, Lag: new(int64(j * 1e5)), History: look.History}
			if j%3 == 0 {
				g.Notes = []lag.Note{{Kind: lag.Expired, Message: strings.Repeat("gone ", 40)}}
			}
			look.Groups = append(look.Groups, g)
		}
		screen.clusters = append(screen.clusters, config.Cluster{Name: look.Name})
		screen.latest.Put(look)
	}
	screen.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return screen
}

func TestLagScreenFitsItsTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(40, 240).Draw(t, "width"), rapid.IntRange(13, 50).Draw(t, "height")
		screen := screenOf(width, height, rapid.IntRange(1, 4).Draw(t, "clusters"), rapid.IntRange(0, 40).Draw(t, "groups"))
		for range rapid.IntRange(0, 3).Draw(t, "pages") {
			screen.Update(tea.KeyPressMsg{Code: tea.KeyPgDown})
		}
		if text := screen.View().Content; lipgloss.Width(text) > width || lipgloss.Height(text) > height {
			t.Fatalf("it does not fit:\n%s", text)
		}
	})
}

func TestLagScreenPutsClustersSideBySideWhereTheyFit(t *testing.T) {
	for width, want := range map[int]bool{80: false, 160: true} {
		heading := strings.Split(screenOf(width, 24, 2, 3).View().Content, "\n")[1]
		if !strings.Contains(heading, "·▁█") || strings.Contains(heading, "cluster1") != want {
			t.Errorf("at %d columns: %s", width, heading)
		}
	}
}
