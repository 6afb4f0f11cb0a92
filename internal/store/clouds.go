package store

import (
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	_ "gocloud.dev/blob/azureblob" // azblob:// URLs
	"google.golang.org/api/googleapi"
)

// Errors are judged by the provider's own reply. gocloud's codes would make a
// failed DNS lookup for Azure look like a missing object.

// httpStatus returns the status of the reply behind an error, or 0.
func httpStatus(err error) int {
	var s3 interface{ HTTPStatusCode() int }
	if errors.As(err, &s3) {
		return s3.HTTPStatusCode()
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.StatusCode
	}
	if google, ok := errors.AsType[*googleapi.Error](err); ok {
		return google.Code
	}
	return 0
}

// apiCode returns the code of an error from S3 or Azure, or "".
func apiCode(err error) string {
	var s3 interface{ ErrorCode() string }
	if errors.As(err, &s3) {
		return s3.ErrorCode()
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.ErrorCode
	}
	return ""
}

func bucketMissing(err error) bool {
	return apiCode(err) == "NoSuchBucket" || apiCode(err) == "ContainerNotFound" || errors.Is(err, errNoBucket)
}
