package cluster

// Credential is what SCRAM keeps of a password (RFC 5802).
type Credential struct {
	User       string
	Mechanism  string // SCRAM-SHA-256 or SCRAM-SHA-512
	Salt       []byte
	Iterations int
	StoredKey  []byte
	ServerKey  []byte
}

// Credential looks up a user that was added at run time.
func (s *State) Credential(user, mechanism string) (Credential, bool) {
	c, ok := s.Credentials[Command{Credential: &Credential{User: user, Mechanism: mechanism}}.Key()]
	return c, ok
}
