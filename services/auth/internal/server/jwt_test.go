package server

import "testing"

func TestJWTHasOneIDHoweverItIsSpelled(t *testing.T) {
	want := jwtID("e30.e30.c2ln")
	for _, spelling := range []string{"e30.e30.b3RoZXI", "e31.e30.c2ln", "e30.e30=.c2ln", "e30.e\n30.c2ln"} {
		if jwtID(spelling) != want {
			t.Errorf("%q has an id of its own", spelling)
		}
	}
	if jwtID("e30.eyJhIjoxfQ.c2ln") == want {
		t.Error("other claims have the same id")
	}
}
