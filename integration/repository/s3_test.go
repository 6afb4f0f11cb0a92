//go:build interop

package repository_test

import (
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	h "lifeboat/integration/harness"
	"lifeboat/internal/store/storetest"
)

func useMinIOKeys(t *testing.T) {
	for _, pair := range h.S3Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func TestS3(t *testing.T) {
	useMinIOKeys(t)
	bucket := h.MinIO(t).NewBucket(t)
	serves(t, func(prefix string) string { return h.S3URL(h.MinIO(t).Addr, bucket.Name+"/"+prefix) })
	h.Mentions(t, h.RunExit(t, 1, "snapshots", h.S3URL(h.MinIO(t).Addr, "absent")).Stderr, "bucket does not exist")
}

// Under TLS, as on AWS, the SDK sends bodies in another encoding, with the checksum at the end.
func TestS3UnderTLS(t *testing.T) {
	useMinIOKeys(t)
	bucket, minio := h.MinIO(t).NewBucket(t), h.MinIO(t).Addr
	front := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", minio }})
	t.Cleanup(front.Close)
	t.Setenv("AWS_CA_BUNDLE", h.WriteFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))))
	storetest.Run(t, strings.Replace(h.S3URL(front.Listener.Addr().String(), bucket.Name), "http://", "https://", 1))
}

func TestALockedBucketIsPrunedAndOutlivesADeletion(t *testing.T) {
	ctx, name := h.Context(t), h.Name("locked")
	client := s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: new("http://" + h.MinIO(t).Addr), UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(h.S3AccessKey, h.S3SecretKey, ""),
	})
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name, ObjectLockEnabledForBucket: new(true)})
	h.Check(t, err)
	_, err = client.PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{Bucket: &name, ObjectLockConfiguration: &types.ObjectLockConfiguration{
		ObjectLockEnabled: types.ObjectLockEnabledEnabled,
		Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))}},
	}})
	h.Check(t, err)
	versions := func() *s3.ListObjectVersionsOutput {
		listed, err := client.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &name})
		h.Check(t, err)
		return listed
	}
	remove := func(key, version *string) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: key, VersionId: version})
		return err
	}

	j := newJob(t, "", 1)
	for night, options := range []string{"", "&request_checksum_calculation=when_required"} {
		j.url = h.S3URL(h.MinIO(t).Addr, name) + options
		j.Fill(t, j.topic, 2, 5)
		j.DeleteRecords(t, j.topic, 0, int64(10*night))
		h.Run(t, j.backup()...)
	}
	h.Mentions(t, h.Run(t, "prune", j.url, "--keep-last", "1", "--grace", "0", "--json").Stdout, `"deleted_objects": 1`)
	h.Run(t, "verify", j.url, "--deep")

	for _, v := range versions().Versions {
		if h.Check(t, remove(v.Key, nil)); remove(v.Key, v.VersionId) == nil {
			t.Fatalf("%s was not locked", *v.Key)
		}
	}
	h.Mentions(t, h.RunExit(t, 1, "snapshots", j.url).Stderr, "holds no Lifeboat backup")
	for _, marker := range versions().DeleteMarkers {
		h.Check(t, remove(marker.Key, marker.VersionId))
	}
	h.Run(t, "verify", j.url, "--deep")
	j.Fill(t, j.topic, 1, 1)
	h.Run(t, j.backup()...)
	j.restores(t, j.Read(t, j.topic))
	written := map[string]bool{}
	for _, v := range versions().Versions {
		if written[*v.Key] {
			t.Errorf("%s was written twice", *v.Key)
		}
		written[*v.Key] = true
	}
}
