package store

import (
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // s3:// URLs
)

// s3Uploader returns a function that sends an object in one request from the
// caller's own memory, where gocloud would copy it into buffers of several
// megabytes first. It returns nil if the bucket is not on S3.
func s3Uploader(blobs *blob.Bucket, name string, query url.Values) func(context.Context, string, [][]byte, bool) error {
	var client *s3.Client
	if !blobs.As(&client) {
		return nil
	}
	return func(ctx context.Context, key string, parts [][]byte, exclusive bool) error {
		in := &s3.PutObjectInput{
			Bucket:        &name,
			Key:           &key,
			Body:          newPartsReader(parts),
			ContentLength: aws.Int64(int64(Size(parts))),
			ContentType:   aws.String(contentType),
		}
		if exclusive {
			in.IfNoneMatch = aws.String("*")
		}
		for _, kind := range types.ServerSideEncryptionAes256.Values() {
			if strings.EqualFold(string(kind), query.Get("ssetype")) {
				in.ServerSideEncryption = kind
			}
		}
		if id := query.Get("kmskeyid"); id != "" {
			in.SSEKMSKeyId = &id
		}
		// The signed CRC32 header guards the body, as it does under TLS, without a SHA-256 pass.
		_, err := client.PutObject(ctx, in, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
		return err
	}
}
