package store

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	_ "gocloud.dev/blob/azureblob" // azblob:// URLs
)

// tuneAzure has a bucket on Azure send each object in one request, from the caller's own memory
// and with a checksum. gocloud sends none, and stages blocks that a racing writer's commit drops.
func (b *bucket) tuneAzure() {
	var client *container.Client
	if !b.blobs.As(&client) {
		return
	}
	b.upload = func(ctx context.Context, key string, parts [][]byte, exclusive bool) error {
		if escaped(key) || strings.ContainsAny(key, `\"#%?`) {
			return b.uploadPortably(ctx, key, parts, exclusive)
		}
		options := &blockblob.UploadOptions{
			HTTPHeaders:             &blob.HTTPHeaders{BlobContentType: new(contentType)},
			TransactionalValidation: blob.TransferValidationTypeMD5(md5Of(parts)),
		}
		if exclusive {
			options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
		}
		_, err := client.NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(newPartsReader(parts)), options)
		return err
	}
}
