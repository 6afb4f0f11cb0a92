package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/connectors"
	"lifeboat/internal/kafkaclient"
)

// An aclReader reads a cluster's access rules. Having been turned away, it does
// not fill the broker's audit log by asking again with every inventory.
type aclReader struct {
	refusal  error
	askAgain time.Time
}

func (a *aclReader) read(ctx context.Context, client *kafkaclient.Client, inv *connectors.Inventory) error {
	if inv.Time.After(a.askAgain) {
		acls, err := DescribeACLs(ctx, client)
		if err == nil {
			inv.ACLs = acls
			return nil
		}
		if err = fmt.Errorf("reading ACLs, which takes Describe on the cluster: %w", err); kafkaclient.Transient(err) {
			return err
		}
		a.refusal, a.askAgain = err, inv.Time.Add(10*time.Minute)
	}
	if !errors.Is(a.refusal, kerr.SecurityDisabled) {
		inv.ACLsErr = a.refusal
	}
	return nil
}

// DescribeACLs returns all of a cluster's access rules.
func DescribeACLs(ctx context.Context, client *kafkaclient.Client) (acls []connectors.ACL, err error) {
	req := kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, resource := range resp.Resources {
		for _, rule := range resource.ACLs {
			acls = append(acls, connectors.ACL{
				ResourceType: resource.ResourceType.String(), ResourceName: resource.ResourceName, PatternType: resource.ResourcePatternType.String(),
				Principal: rule.Principal, Host: rule.Host, Operation: rule.Operation.String(), Permission: rule.PermissionType.String(),
			})
		}
	}
	return acls, kafkaclient.Error(resp.ErrorCode, resp.ErrorMessage)
}
