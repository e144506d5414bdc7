package rpc

import (
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
)

// FuzzEnvelope checks that a caller arrives as it was sent, and that no edit of
// its envelope opens.
func FuzzEnvelope(f *testing.F) {
	keys, err := NewKeys("a secret that is long enough", "")
	if err != nil {
		f.Fatal(err)
	}
	f.Add("holdfast", "ada", "read", uint16(0), uint16(1), "x")
	f.Add("", "\x00\n", "é", uint16(32), uint16(1000), "")
	f.Add("https://idp.example.com", "ada", "", uint16(1000), uint16(0), "\x22\x00")
	f.Add("\xff", "", "", uint16(0), uint16(1000), "")
	f.Fuzz(func(t *testing.T, issuer, subject, scope string, at, cut uint16, insert string) {
		caller := &clusterv1.Caller{User: &clusterv1.User{Issuer: issuer, Subject: subject}, Scopes: []string{scope}}
		sealed, err := keys.seal("edge", "/a", caller)
		if isText := utf8.ValidString(issuer) && utf8.ValidString(subject) && utf8.ValidString(scope); isText != (err == nil) {
			t.Fatalf("sealing gave %v", err)
		}
		if err != nil {
			return
		}
		if opened, err := keys.open(sealed, "/a"); err != nil || !proto.Equal(opened.GetCaller(), caller) {
			t.Fatalf("%v came back as %v, %v", caller, opened, err)
		}
		if _, err := keys.open(sealed, "/a/"+insert); err == nil {
			t.Fatal("it opened another method")
		}
		edited := sealed[:min(int(at), len(sealed))] + insert + sealed[min(int(at)+int(cut), len(sealed)):]
		if _, err := keys.open(edited, "/a"); err == nil && edited != sealed {
			t.Fatalf("%q opened", edited)
		}
	})
}
