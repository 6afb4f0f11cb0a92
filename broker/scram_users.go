package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
	"lifeboat/broker/sasl"
)

// scramMechanisms is indexed by the number that requests use.
var scramMechanisms = map[int8]string{1: sasl.ScramSHA256, 2: sasl.ScramSHA512}

func (s *session) describeUserSCRAMCredentials(r *kmsg.DescribeUserSCRAMCredentialsRequest, response *kmsg.DescribeUserSCRAMCredentialsResponse) {
	if response.ErrorCode = refusal.Code(s.authorizeCluster(opDescribe)); response.ErrorCode != 0 {
		return
	}
	state := s.metadata()
	var names []string
	for _, u := range r.Users {
		names = append(names, u.Name)
	}
	if len(names) == 0 {
		for _, c := range state.Credentials {
			names = append(names, c.User)
		}
		slices.Sort(names)
	}
	for _, name := range distinct(names) {
		out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		for _, number := range slices.Sorted(maps.Keys(scramMechanisms)) {
			if c, ok := state.Credential(name, scramMechanisms[number]); ok {
				out.CredentialInfos = append(out.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: number, Iterations: int32(c.Iterations)})
			}
		}
		if len(out.CredentialInfos) == 0 {
			out.ErrorCode = kerr.ResourceNotFound.Code
		}
		response.Results = append(response.Results, out)
	}
}

// alterUserSCRAMCredentials changes each user's credentials all together or not at all.
func (s *session) alterUserSCRAMCredentials(r *kmsg.AlterUserSCRAMCredentialsRequest, response *kmsg.AlterUserSCRAMCredentialsResponse) {
	plans := map[string]planned{}
	add := func(user string, command cluster.Command, err error) {
		p := plans[user]
		if len(p.commands) >= len(scramMechanisms) || len(p.commands) > 0 && p.commands[0].Key() == command.Key() {
			err = kerr.DuplicateResource
		}
		plans[user] = planned{append(p.commands, command), cmp.Or(p.err, err)}
	}
	for _, d := range r.Deletions {
		c, found := s.metadata().Credential(d.Name, scramMechanisms[d.Mechanism])
		err := s.mayAlterUser(d.Name, d.Mechanism)
		if err == nil && !found {
			err = kerr.ResourceNotFound
		}
		add(d.Name, cluster.Command{Credential: &c, Delete: true}, err)
	}
	for _, u := range r.Upsertions {
		var c cluster.Credential
		err := s.mayAlterUser(u.Name, u.Mechanism)
		if err == nil {
			c, err = sasl.NewCredential(u.Name, scramMechanisms[u.Mechanism], u.Salt, u.SaltedPassword, int(u.Iterations))
		}
		add(u.Name, cluster.Command{Credential: &c}, err)
	}
	users := slices.Sorted(maps.Keys(plans))
	for i, err := range s.change(len(users), false, func(i int) planned { return plans[users[i]] }) {
		response.Results = append(response.Results,
			kmsg.AlterUserSCRAMCredentialsResponseResult{User: users[i], ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)})
	}
}

func (s *session) mayAlterUser(name string, mechanism int8) error {
	switch err := s.authorizeCluster(opAlter); {
	case err != nil:
		return err
	case name == "":
		return refusal.New(kerr.UnacceptableCredential, "Username must not be empty")
	case scramMechanisms[mechanism] == "":
		return kerr.UnsupportedSaslMechanism
	case slices.ContainsFunc(s.config.Users, func(u User) bool { return u.Name == name }):
		return refusal.New(kerr.UnacceptableCredential, "User %s is set in the broker's config; change it there.", name)
	}
	return nil
}
