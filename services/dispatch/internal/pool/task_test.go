package pool

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func (m member) startTask() *child {
	call := m.request(`"id":1,"method":"tools/call","params":{"task":{}}`)
	server := <-m.rig.started
	server.say(`"id":%s,"result":{"task":{"taskId":"t1","ttl":60000}}`, server.expect("tools/call").ID())
	m.rig.contains(received(call), `"t1"`)
	return server
}

func TestOnlyItsUserReachesASharedTask(t *testing.T) {
	withRig(t, 1, Config{Scope: Shared}, func(r *rig) {
		r.join("ann", "s1", "{}").startTask()
		bob, annAgain := r.join("bob", "s2", "{}"), r.join("ann", "s3", "{}")
		for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel"} {
			request := `"id":2,"method":"` + method + `","params":{"taskId":"t1"}`
			r.contains(received(bob.request(request)), "the task is not known")
			r.contains(received(annAgain.request(request)), `"result"`)
		}
	})
}

func TestATaskKeepsItsChild(t *testing.T) {
	for name, end := range map[string]func(member){
		"until it is collected": func(m member) { m.request(`"id":2,"method":"tasks/result","params":{"taskId":"t1"}`) },
		"until it expires":      func(member) { time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 1, Config{}, func(r *rig) {
				ann, bob := r.join("ann", "s1", "{}"), r.join("bob", "s2", "{}")
				server := ann.startTask()
				r.contains(received(bob.call()), "all are busy")
				end(ann)
				synctest.Wait()
				bob.call()
				if server.alive() {
					r.Error("the child did not make room")
				}
				(<-r.started).finish()
			})
		})
	}
}

func TestOnlyItsUserRelatesACallToASharedTask(t *testing.T) {
	withRig(t, 1, Config{Scope: Shared}, func(r *rig) {
		ann, bob := r.join("ann", "s1", "{}"), r.join("bob", "s2", "{}")
		ann.startTask()
		request := func(related string) string {
			return `"id":2,"method":"tasks/get","params":{"taskId":"t1","_meta":{"` + relatedTask + `":` + related + `}}`
		}
		r.contains(received(ann.request(request(`{"taskId":"t1"}`))), `"result"`)
		r.contains(received(ann.request(request(`{"taskId":"t2"}`))), "the task is not known")
		misspelt := `"id":3,"method":"prompts/get","params":{"_META":{"` + strings.ToUpper(relatedTask) + `":{"taskId":"t1"}}}`
		r.contains(received(bob.request(misspelt)), "the task is not known")
		for related, want := range map[string]string{
			`{"taskId":"t1"}`:               "the task is not known",
			`{"TaskId":"t1"}`:               "the task is not known",
			`{"taskId":"t1","taskId":"t1"}`: "appears twice",
		} {
			r.contains(received(bob.request(`"id":3,"method":"prompts/get","params":{"_meta":{"`+relatedTask+`":`+related+`}}`)), want)
		}
	})
}
