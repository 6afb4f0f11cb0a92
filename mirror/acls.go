package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/connectors/kafka"
	"lifeboat/internal/kafkaclient"
	"lifeboat/mirror/state"
)

type aclSet map[connectors.ACL]bool

func (s aclSet) list() []connectors.ACL {
	return slices.SortedFunc(maps.Keys(s), func(a, b connectors.ACL) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

// translateACLs returns the target's rules for now, and those that wait for the
// failover because they would let applications write into a copy. A rule on
// topics becomes one literal rule for each copy that it covers, so that it
// reaches nothing else at the target.
func translateACLs(source []connectors.ACL, copies map[string]state.Topic) (now, held aclSet) {
	now, held = aclSet{}, aclSet{}
	targets := targetsBySource(copies)
	for _, acl := range source {
		switch acl.ResourceType {
		case "GROUP":
			now[acl] = true
		case "TRANSACTIONAL_ID":
			held[acl] = true
		case "TOPIC":
			for _, name := range covered(acl, targets) {
				addTopicACL(acl, name, now, held)
			}
		}
	}
	return now, held
}

// covered returns those of the targets, by source topic, whose source a rule is about.
func covered(acl connectors.ACL, targets map[string]string) map[string]string {
	found := map[string]string{}
	switch name, copied := targets[acl.ResourceName]; {
	case acl.ResourceType != "TOPIC":
	case acl.PatternType == "PREFIXED":
		for source, name := range targets {
			if strings.HasPrefix(source, acl.ResourceName) {
				found[source] = name
			}
		}
	case acl.ResourceName == "*":
		return targets
	case copied:
		found[acl.ResourceName] = name
	}
	return found
}

func addTopicACL(acl connectors.ACL, topic string, now, held aclSet) {
	acl.ResourceName, acl.PatternType = topic, "LITERAL"
	if acl.Permission == "ALLOW" && acl.Operation == "WRITE" {
		held[acl] = true
		return
	}
	if acl.Permission == "ALLOW" && acl.Operation == "ALL" {
		held[acl] = true
		acl.Operation = "READ"
	}
	now[acl] = true
}

// renameACLs returns a backup's rules for a restore. A renamed topic gets a
// literal copy of each rule that covered it; other rules stay as they are.
func renameACLs(source []connectors.ACL, copies map[string]state.Topic) []connectors.ACL {
	rules, targets := aclSet{}, targetsBySource(copies)
	for _, acl := range source {
		keep := true
		for old, name := range covered(acl, targets) {
			if old != name {
				renamed := acl
				renamed.ResourceName, renamed.PatternType = name, "LITERAL"
				rules[renamed], keep = true, keep && (acl.PatternType != "LITERAL" || acl.ResourceName != old)
			}
		}
		if keep {
			rules[acl] = true
		}
	}
	return rules.list()
}

func (u *upkeep) syncACLs(ctx context.Context, c chores) error {
	if !u.sink.config.ACLs || !u.sink.leads() {
		return nil
	}
	if c.inv.ACLsErr != nil {
		return fmt.Errorf("reading the source's ACLs: %w", c.inv.ACLsErr)
	}
	key := state.ACLKey(u.sink.env.Pipeline)
	before, _, err := state.Get(u.target.state, key)
	if err != nil {
		return err
	}
	now, held := translateACLs(c.inv.ACLs, c.copies)
	if u.acls != nil && maps.Equal(now, u.acls) && slices.Equal(held.list(), before.Held) {
		return nil
	}
	if err := u.target.applyACLs(ctx, key, before, now, held, c.copies); err != nil {
		return err
	}
	u.acls = now
	return nil
}

// applyACLs creates the wanted rules that are missing, and removes those that
// the mirror made and the source has since revoked.
func (c *Cluster) applyACLs(ctx context.Context, key state.Key[state.ACLs], before state.ACLs, wanted, held aclSet, copies map[string]state.Topic) error {
	if len(wanted)+len(held)+len(before.Created)+len(before.Held) == 0 {
		return nil
	}
	existing, err := kafka.DescribeACLs(ctx, c.client)
	if err != nil {
		return fmt.Errorf("reading the target's ACLs: %w", err)
	}
	missing, ours, revoked := maps.Clone(wanted), aclSet{}, aclSet{}
	for _, acl := range existing {
		delete(missing, acl)
	}
	maps.Copy(ours, missing)
	for _, acl := range before.Created {
		_, followed := copies[acl.ResourceName]
		if ours[acl] = true; !wanted[acl] && (followed || acl.ResourceType != "TOPIC") {
			revoked[acl] = true
		}
	}
	// A rule is recorded before it is made, and forgotten after it is removed.
	if err := c.deleteACLs(ctx, revoked.list()); err != nil {
		return err
	}
	maps.DeleteFunc(ours, func(acl connectors.ACL, _ bool) bool { return revoked[acl] })
	var changes state.Changes
	state.Set(&changes, key, state.ACLs{Created: ours.list(), Held: held.list()})
	if err := c.put(ctx, &changes); err != nil {
		return err
	}
	return c.createACLs(ctx, missing.list())
}

func parseACL(acl connectors.ACL) (rule kmsg.CreateACLsRequestCreation, err error) {
	rule.ResourceName, rule.Principal, rule.Host = acl.ResourceName, acl.Principal, acl.Host
	return rule, errors.Join(
		rule.ResourceType.UnmarshalText([]byte(acl.ResourceType)), rule.ResourcePatternType.UnmarshalText([]byte(acl.PatternType)),
		rule.Operation.UnmarshalText([]byte(acl.Operation)), rule.PermissionType.UnmarshalText([]byte(acl.Permission)))
}

func (c *Cluster) createACLs(ctx context.Context, acls []connectors.ACL) error {
	for portion := range slices.Chunk(acls, maxAdminWeight) {
		req := kmsg.NewPtrCreateACLsRequest()
		for _, acl := range portion {
			rule, err := parseACL(acl)
			if err != nil {
				return err
			}
			req.Creations = append(req.Creations, rule)
		}
		resp, err := req.RequestWith(ctx, c.client)
		for i := 0; err == nil && i < len(resp.Results); i++ {
			err = kafkaclient.Error(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage)
		}
		if err != nil {
			return fmt.Errorf("creating ACLs at the target: %w", err)
		}
	}
	return nil
}

func (c *Cluster) deleteACLs(ctx context.Context, acls []connectors.ACL) error {
	for portion := range slices.Chunk(acls, maxAdminWeight) {
		req := kmsg.NewPtrDeleteACLsRequest()
		for _, acl := range portion {
			r, err := parseACL(acl)
			if err != nil {
				return err
			}
			req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: r.ResourceType, ResourceName: &r.ResourceName, ResourcePatternType: r.ResourcePatternType,
				Principal: &r.Principal, Host: &r.Host, Operation: r.Operation, PermissionType: r.PermissionType,
			})
		}
		resp, err := req.RequestWith(ctx, c.client)
		for i := 0; err == nil && i < len(resp.Results); i++ {
			err = kafkaclient.Error(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage)
		}
		if err != nil {
			return fmt.Errorf("removing ACLs at the target: %w", err)
		}
	}
	return nil
}
