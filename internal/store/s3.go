package store

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob/s3blob"
)

// tuneS3 gives a bucket on S3 a client that suits many requests at once.
func (b *bucket) tuneS3(ctx context.Context, name string, query url.Values) (err error) {
	var client *s3.Client
	if !b.blobs.As(&client) {
		return nil
	}
	client = s3.New(client.Options(), func(o *s3.Options) {
		o.DisableLogOutputChecksumValidationSkipped = true // or each ranged read prints a line
		if standard, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = standard.WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = 64 })
		}
	})
	if err := b.blobs.Close(); err != nil {
		return err
	}
	options := &s3blob.Options{KMSEncryptionID: query.Get("kmskeyid"), RequestChecksumCalculation: client.Options().RequestChecksumCalculation}
	for _, kind := range types.ServerSideEncryptionAes256.Values() {
		if strings.EqualFold(string(kind), query.Get("ssetype")) {
			options.EncryptionType = kind
		}
	}
	b.upload = b.s3Uploader(client, name, options)
	// gocloud would ask first whether the object is there, and take a missing bucket for a no.
	b.remove = func(ctx context.Context, key string) error {
		if escaped(key) {
			return b.removePortably(ctx, key)
		}
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: &key})
		return err
	}
	b.blobs, err = s3blob.OpenBucket(ctx, client, name, options)
	return err
}

// s3Uploader returns a function that sends an object in one request from the
// caller's own memory, where gocloud would copy it into buffers of several megabytes first.
func (b *bucket) s3Uploader(client *s3.Client, name string, options *s3blob.Options) func(context.Context, string, [][]byte, bool) error {
	return func(ctx context.Context, key string, parts [][]byte, exclusive bool) error {
		if escaped(key) {
			return b.uploadPortably(ctx, key, parts, exclusive)
		}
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
		if in.ServerSideEncryption = options.EncryptionType; options.KMSEncryptionID != "" {
			in.SSEKMSKeyId = &options.KMSEncryptionID
		}
		// The SDK's CRC32 guards the body without a SHA-256 pass. Where that is turned
		// off for an older store, MD5 does, and Object Lock demands one or the other.
		if options.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired {
			in.ContentMD5 = new(base64.StdEncoding.EncodeToString(md5Of(parts)))
		}
		_, err := client.PutObject(ctx, in, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
		return err
	}
}
