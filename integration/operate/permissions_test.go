//go:build interop

package operate

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/integration/harness"
)

func startGuarded(t harness.T, properties ...string) *harness.Cluster {
	return harness.StartKafka(t, harness.KafkaOptions{Secure: true, Properties: append(properties,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")})
}

// guarded lets the harness do anything, and its user only what ACLs allow.
var guarded = harness.Shared(func(t harness.T) *harness.Cluster { return startGuarded(t) })

func asUser(c *harness.Cluster) string {
	return fmt.Sprintf("{brokers: [%q], tls: {ca_file: %q}, sasl: {mechanism: plain, username: %s, password: %s}}", c.Secure.SASL, c.Secure.CA, harness.User, harness.Password)
}

// documented returns the other cells of the rows of docs/permissions.md that are for a job.
func documented(t *testing.T, job string, cells int) (rows [][]string) {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "permissions.md"))
	harness.Check(t, err)
	for line := range strings.Lines(strings.ReplaceAll(string(text), "`", "")) {
		if row := strings.Split(strings.Trim(line, "| \n"), " | "); len(row) == cells+1 && strings.Split(row[0], ", ")[0] == job {
			rows = append(rows, row[1:])
		}
	}
	if len(rows) == 0 {
		t.Fatalf("no rights are listed for %s", job)
	}
	return rows
}

type acl = kmsg.CreateACLsRequestCreation

func aclsFor(t *testing.T, topic, pipeline string, jobs ...string) (acls []acl) {
	for _, job := range jobs {
		for _, row := range documented(t, job, 3) {
			a := acl{Principal: "User:" + harness.User, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral}
			a.ResourceName = strings.NewReplacer("TOPICS", topic, "GROUPS", topic+"-reader", "NAME", pipeline).Replace(row[1])
			if prefix, prefixed := strings.CutSuffix(a.ResourceName, "*"); prefixed {
				a.ResourceName, a.ResourcePatternType = prefix, kmsg.ACLResourcePatternTypePrefixed
			}
			harness.Check(t, a.ResourceType.UnmarshalText([]byte(row[0])))
			for operation := range strings.SplitSeq(row[2], ", ") {
				harness.Check(t, a.Operation.UnmarshalText([]byte(operation)))
				acls = append(acls, a)
			}
		}
	}
	return acls
}

// grant leaves the cluster with exactly these ACLs.
func grant(t *testing.T, c *harness.Cluster, acls []acl) {
	const anything = 1 // in each of the four enumerations
	holds := func(want int) {
		harness.Eventually(t, "the ACLs", func() error {
			resp, err := (&kmsg.DescribeACLsRequest{ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}).RequestWith(t.Context(), c.Client)
			harness.Check(t, err)
			left := want
			for _, resource := range resp.Resources {
				left -= len(resource.ACLs)
			}
			if left != 0 {
				return fmt.Errorf("there are %d, want %d", want-left, want)
			}
			return nil
		})
	}
	_, err := (&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}}}).RequestWith(t.Context(), c.Client)
	harness.Check(t, err)
	holds(0)
	_, err = (&kmsg.CreateACLsRequest{Creations: acls}).RequestWith(t.Context(), c.Client)
	harness.Check(t, err)
	holds(len(acls))
}

// keysFor returns an environment whose S3 keys allow only what is documented for a job.
func keysFor(t *testing.T, bucket *harness.Store, job string) []string {
	row := documented(t, job, 2)[0]
	allow := func(actions, resource string) map[string]any {
		return map[string]any{"Effect": "Allow", "Action": strings.Split(actions, ", "), "Resource": []string{"arn:aws:s3:::" + resource}}
	}
	policy, err := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": []any{allow(row[0], bucket.Name), allow(row[1], bucket.Name+"/*")}})
	harness.Check(t, err)
	role, err := sts.New(sts.Options{
		Region: "us-east-1", BaseEndpoint: new("http://" + harness.MinIO(t).Addr),
		Credentials: credentials.NewStaticCredentialsProvider(harness.S3AccessKey, harness.S3SecretKey, ""),
	}).AssumeRole(t.Context(), &sts.AssumeRoleInput{RoleArn: new("arn:aws:iam::0:role/unused"), RoleSessionName: new("test"), Policy: new(string(policy))})
	harness.Check(t, err)
	keys := role.Credentials
	return []string{"AWS_ACCESS_KEY_ID=" + *keys.AccessKeyId, "AWS_SECRET_ACCESS_KEY=" + *keys.SecretAccessKey, "AWS_SESSION_TOKEN=" + *keys.SessionToken}
}

func runWith(t *testing.T, env []string, code int, args ...string) string {
	t.Helper()
	cmd := harness.Command(t, args...)
	cmd.Env = append(cmd.Env, env...)
	return harness.Spawn(t, cmd).Expect(t, code).Output()
}

// enough checks that an ACL of each resource, or in the long form each ACL, is missed when it is
// left out, and that with all of them the pipeline runs.
func enough(t *testing.T, c *harness.Cluster, acls []acl, env []string, config string) (file string) {
	t.Helper()
	file = harness.WriteFile(t, "job.yaml", config)
	existing := c.Topics(t)
	for i, a := range acls {
		another := i > 0 && acls[i-1].ResourceName == a.ResourceName
		if a.Operation == kmsg.ACLOperationCreate && slices.Contains(existing, a.ResourceName) || another && !harness.Long() {
			continue
		}
		grant(t, c, slices.Delete(slices.Clone(acls), i, i+1))
		code := 1
		if a.Operation == kmsg.ACLOperationDescribe { // the group is then hidden, and the run goes on
			code = 0
		}
		said := strings.ToUpper(runWith(t, env, code, "check", "--connect", file))
		harness.Mentions(t, said, "ACL is missing", a.ResourceName, strings.ReplaceAll(a.Operation.String(), "_", ""))
	}
	grant(t, c, acls)
	if said := runWith(t, env, 0, "check", "--connect", file); strings.Contains(said, "ACL") {
		t.Errorf("with every right the check says:\n%s", said)
	}
	runWith(t, env, 0, "run", "--once", file)
	return file
}

func filled(t *testing.T, c *harness.Cluster) (topic string) {
	topic = c.CreateTopic(t, harness.Name("orders"), 2, "retention.ms=86400000")
	c.Fill(t, topic, 2, 10)
	c.Commit(t, topic+"-reader", topic, 0, 15)
	return topic
}

func copied(t *testing.T, from, to *harness.Cluster, topic, as string) {
	t.Helper()
	want := from.Read(t, topic)
	got := to.Holds(t, as, want)
	if a, b := from.Resume(t, topic+"-reader", topic, want), to.Resume(t, topic+"-reader", as, got); a[0] != b[0] {
		t.Errorf("the group resumes at %v, want %v", b, a)
	}
}

func TestBackupRestoreAndPruneNeedOnlyTheDocumentedRights(t *testing.T) {
	c, bucket := guarded(t), harness.MinIO(t).NewBucket(t)
	topic := filled(t, c)
	backup := func(keep string) string {
		return fmt.Sprintf("clusters: {c: %s}\npipelines: {job: {source: {type: kafka, cluster: c, topics: [%s], groups: [%[2]s-reader]}, sink: {type: backup, url: %q%s}}}", asUser(c), topic, bucket.URL, keep)
	}
	writer, reader, pruner := keysFor(t, bucket, "back up"), keysFor(t, bucket, "restore"), keysFor(t, bucket, "prune")
	file := enough(t, c, aclsFor(t, topic, "job", "source"), writer, backup(""))
	harness.Mentions(t, runWith(t, reader, 1, "check", "--connect", file), "cannot be written", "s3:PutObject")
	keeping := harness.WriteFile(t, "keep.yaml", backup(", keep: {last: 1}"))
	harness.Mentions(t, runWith(t, writer, 1, "check", "--connect", keeping), "s3:DeleteObject")
	runWith(t, pruner, 0, "check", "--connect", keeping)
	runWith(t, pruner, 0, "run", "--once", keeping)
	runWith(t, reader, 0, "snapshots", bucket.URL)
	runWith(t, reader, 0, "drill", bucket.URL)

	acls := aclsFor(t, topic, "job", "restore")
	for i := range acls {
		if acls[i].ResourceName == topic {
			acls[i].ResourceName = "copy-" + topic
		}
	}
	enough(t, c, acls, reader, fmt.Sprintf("clusters: {c: %s}\npipelines: {job: {source: {type: backup, url: %q}, sink: {type: restore, cluster: c, prefix: copy-}}}", asUser(c), bucket.URL))
	copied(t, c, c, topic, "copy-"+topic)
}

func TestAMirrorNeedsOnlyTheDocumentedRights(t *testing.T) {
	from, to := guarded(t), startGuarded(t)
	topic := filled(t, from)
	grant(t, from, aclsFor(t, topic, "job", "source"))
	config := fmt.Sprintf("clusters: {from: %s, to: %s}\npipelines: {job: {shards: 2, source: {type: kafka, cluster: from, topics: [%s], groups: [%[3]s-reader]}, sink: {type: mirror, cluster: to}}}", asUser(from), asUser(to), topic)
	enough(t, to, aclsFor(t, topic, "job", "mirror", "workers"), nil, config)
	copied(t, from, to, topic, topic)

	// Following the source takes the rights that a first copy does not use.
	_, err := from.Admin.CreatePartitions(t.Context(), 1, topic)
	harness.Check(t, err)
	from.SetConfig(t, topic, "retention.ms", "172800000")
	from.DeleteRecords(t, topic, 0, 10)
	d := startDaemon(t, config)
	d.until(t, "job", "to have both shards", func(p pipeline) bool { return len(p.Shards.Here) == 2 })
	d.caughtUp(t, "job")
	before := len(d.Output()) // going from one shard to two may itself fence one
	harness.Run(t, "check", "--connect", d.file)
	from.Fill(t, topic, 1, 10)
	d.caughtUp(t, "job")
	d.Await(t, "the log start to follow", func() error { return harness.Differ(from.Read(t, topic), to.Read(t, topic), false) })
	if said := d.Output(); strings.Contains(said[before:], "fenced") || strings.Contains(said, "AUTHORIZATION") {
		t.Errorf("the daemon was disturbed:\n%s", said)
	}
}

func TestAKafkaSinkNeedsOnlyTheDocumentedRights(t *testing.T) {
	c, topic := guarded(t), harness.Name("made")
	enough(t, c, aclsFor(t, topic, "job", "kafka sink"), nil,
		fmt.Sprintf("clusters: {c: %s}\npipelines: {job: {source: {type: generate, count: 100}, sink: {type: kafka, cluster: c, topic: %s}}}", asUser(c), topic))
	if n := c.Read(t, topic).Count(); n != 100 {
		t.Errorf("the topic holds %d records", n)
	}
}
