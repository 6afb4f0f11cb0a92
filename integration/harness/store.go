package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/blob/s3blob"
)

// The keys of every MinIO that the harness starts.
const (
	S3AccessKey = "lifeboat"
	S3SecretKey = "not-a-real-s3-key"
)

// S3Env gives a process those keys, and keeps its SDK from looking anywhere else for others.
var S3Env = []string{
	"AWS_ACCESS_KEY_ID=" + S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + S3SecretKey, "AWS_SESSION_TOKEN=",
	"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
}

// S3 is a running MinIO.
type S3 struct {
	*Process
	Addr   string
	client *s3.Client
}

// MinIO is one server for the whole package of tests.
var MinIO = Shared(StartMinIO)

// StartMinIO starts MinIO on an empty folder.
func StartMinIO(t T) *S3 {
	t.Helper()
	addr := FreeAddr(t)
	cmd := exec.Command(Tool(t, "minio"), "server", "--quiet", "--address", addr, "--certs-dir", TempDir(t), TempDir(t))
	cmd.Env = append(os.Environ(), "MINIO_UPDATE=off", "MINIO_BROWSER=off",
		"MINIO_ROOT_USER="+S3AccessKey, "MINIO_ROOT_PASSWORD="+S3SecretKey)
	s := &S3{Process: Spawn(t, cmd), Addr: addr, client: s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: new("http://" + addr), UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(S3AccessKey, S3SecretKey, ""),
	})}
	s.Await(t, "MinIO to answer", func() error {
		_, err := s.client.ListBuckets(Context(t), &s3.ListBucketsInput{})
		return err
	})
	return s
}

// Store is an empty place for a repository, and a way to look inside it or damage it.
type Store struct {
	URL    string // what lifeboat is given
	Name   string // the bucket, or the folder
	bucket *blob.Bucket
}

// NewBucket creates a bucket.
func (s *S3) NewBucket(t T) *Store {
	t.Helper()
	name := Name("bucket")
	_, err := s.client.CreateBucket(Context(t), &s3.CreateBucketInput{Bucket: &name})
	Check(t, err)
	bucket, err := s3blob.OpenBucket(Context(t), s.client, name, nil)
	Check(t, err)
	return &Store{URL: S3URL(s.Addr, name), Name: name, bucket: bucket}
}

// S3URL names a bucket at an address, which may be that of a proxy.
func S3URL(addr, bucket string) string {
	return fmt.Sprintf("s3://%s?endpoint=http://%s&region=us-east-1&use_path_style=true", bucket, addr)
}

// NewFolder creates a folder.
func NewFolder(t T) *Store {
	t.Helper()
	dir := TempDir(t)
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	Check(t, err)
	return &Store{URL: dir, Name: dir, bucket: bucket}
}

// List returns the objects whose names start with prefix, in order.
func (s *Store) List(t T, prefix string) []*blob.ListObject {
	t.Helper()
	var objects []*blob.ListObject
	ctx := Context(t)
	for it := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
		object, err := it.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects
		}
		Check(t, err)
		objects = append(objects, object)
	}
}

// Size is the sum of the sizes of the objects whose names start with prefix.
func (s *Store) Size(t T, prefix string) int64 {
	t.Helper()
	var sum int64
	for _, object := range s.List(t, prefix) {
		sum += object.Size
	}
	return sum
}

// Get reads an object.
func (s *Store) Get(t T, key string) []byte {
	t.Helper()
	data, err := s.bucket.ReadAll(Context(t), key)
	Check(t, err)
	return data
}

// Put writes or replaces an object.
func (s *Store) Put(t T, key string, data []byte) {
	t.Helper()
	Check(t, s.bucket.WriteAll(Context(t), key, data, nil))
}

// Delete removes an object.
func (s *Store) Delete(t T, key string) {
	t.Helper()
	Check(t, s.bucket.Delete(Context(t), key))
}
