package cli

import (
	"os/exec"
	"testing"
)

func TestPrintedCommandStopsAtTheLeader(t *testing.T) {
	for address, want := range map[string]string{
		"b:1":                 "b:1\n",
		"[::1]:1+b:1+c:1":     "[::1]:1\nb:1\n",
		"$(echo a):1+b:1+c:1": "$(echo a):1\nb:1\n",
	} {
		script := atLeader(address, func(member string) string { return "echo " + member + " && test " + member + " = b:1" })
		if tried, err := exec.Command("sh", "-ec", script).Output(); err != nil || string(tried) != want {
			t.Errorf("%s tried %q (%v), want %q", script, tried, err, want)
		}
	}
}
