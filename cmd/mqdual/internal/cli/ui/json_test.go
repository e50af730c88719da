package ui

import (
	"strings"
	"testing"
)

func TestJSONHoldsNoRawControlCode(t *testing.T) {
	var out strings.Builder
	if err := WriteJSON(&out, "订\x1b\x7f\u009b©"); err != nil || out.String() != `"订\u001b\u007f\u009b©"`+"\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
