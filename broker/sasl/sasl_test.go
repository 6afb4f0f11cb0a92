package sasl

import (
	"crypto/rand"
	"testing"

	"lifeboat/broker/cluster"
)

func FuzzNobodyLogsInWithoutThePassword(f *testing.F) {
	f.Add([]byte("n,,n=admin,r=nonce"), []byte("c=biws,r=nonce,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="))
	f.Add([]byte("\x00admin\x00guess"), []byte("admin\x00admin\x00"))
	users := NewUsers(map[string]string{"admin": rand.Text()}, func() *cluster.State { return &cluster.State{} })
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, mechanism := range Mechanisms {
			exchange := users.Begin(mechanism)
			_, user, err := exchange.Step(first)
			if err == nil && user == "" {
				_, user, _ = exchange.Step(second)
			}
			if user != "" {
				t.Fatalf("%s let %q in", mechanism, user)
			}
		}
	})
}
