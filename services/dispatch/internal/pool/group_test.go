package pool

import "testing"

func TestServersShareOneCap(t *testing.T) {
	withRig(t, 1, Config{}, func(r *rig) {
		r.join("ann", "s1", `{}`).call()
		first := <-r.started

		r.pool = r.pool.NewPool(r.pool.config)
		bob := r.join("bob", "s2", `{}`)
		r.contains(received(bob.call()), "limit of 1 processes")

		first.finish()
		bob.call()
		if first.alive() || len(r.started) != 1 {
			t.Error("the other server's idle child did not make room")
		}
	})
}

func TestRetiredServerFinishesItsCalls(t *testing.T) {
	withRig(t, 2, Config{}, func(r *rig) {
		r.join("ann", "s1", `{}`).call()
		idle := <-r.started
		idle.finish()
		call := r.join("bob", "s2", `{}`).call()
		busy := <-r.started

		r.pool.Retire()
		if idle.alive() || !busy.alive() {
			t.Fatal("Retire must close the idle child alone")
		}
		busy.finish()
		r.contains(received(call), `"result"`)
		if busy.alive() {
			t.Error("the child outlived its last call")
		}
	})
}
