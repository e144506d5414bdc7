package pool

import "testing"

func TestAnUpdateOfAPartReachesOnlyItsOwnUsersSubscribers(t *testing.T) {
	for scope, want := range map[Scope]bool{PerUser: true, Shared: false} {
		withRig(t, 1, Config{Scope: scope}, func(r *rig) {
			ann := r.join("ann", "s1", "{}")
			ann.SetSubscribed(ann.link.subscription("file:///a"), true)
			if got := ann.link.follows(ann.Client, "file:///a/b"); got != want || ann.link.follows(ann.Client, "file:///ab") {
				r.Errorf("with scope %d a part is followed: %v, want %v, and a neighbour never", scope, got, want)
			}
		})
	}
}
