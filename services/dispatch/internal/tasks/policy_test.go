package tasks

import (
	"errors"
	"testing"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/serverspec"
)

func TestPolicyDecides(t *testing.T) {
	for _, tc := range []struct {
		policy          Policy
		declared, retry bool
		after           time.Duration
		adopt           bool
		err             error
	}{
		{policy: Policy{}},
		{policy: Policy{}, declared: true, after: 5 * time.Second, adopt: true},
		{policy: Policy{Mode: serverspec.TaskNever}, declared: true},
		{policy: Policy{Mode: serverspec.TaskAlways}},
		{policy: Policy{Mode: serverspec.TaskAlways}, declared: true, adopt: true},
		{policy: Policy{Mode: serverspec.TaskRequired}, declared: true, adopt: true},
		{policy: Policy{Mode: serverspec.TaskRequired, AskFirst: true}, err: ErrUndeclared},
		{policy: Policy{Mode: serverspec.TaskAlways, AskFirst: true}, declared: true},
		{policy: Policy{Mode: serverspec.TaskAlways, AskFirst: true}, declared: true, retry: true, adopt: true},
	} {
		after, adopt, err := tc.policy.Decide(tc.declared, tc.retry)
		if after != tc.after || adopt != tc.adopt || !errors.Is(err, tc.err) {
			t.Errorf("%+v: got %v, %v, %v", tc, after, adopt, err)
		}
	}
}
