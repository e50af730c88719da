package ui

import (
	"slices"
	"strings"
	"testing"
)

func TestTableKeepsEveryCellWholeAndEachRowOnOneLine(t *testing.T) {
	long := strings.Repeat("word ", 40) + "end"
	got := TableLines([]string{"NAME", "LAG", "NOTE"}, [][]string{{"订单", "5,900", long}, {"", "1", ""}, {"\x1b[31ma\x1b[m", "22", "x"}}, 1)
	want := []string{"  NAME    LAG  NOTE", "  订单  5,900  " + long, "            1", "  \x1b[31ma\x1b[m        22  x"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
