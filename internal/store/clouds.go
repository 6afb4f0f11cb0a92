package store

import (
	"errors"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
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

// withoutQuery takes the query out of the URL that a failed connection's error
// quotes, since that is where an Azure SAS token travels.
func withoutQuery(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if _, query, _ := strings.Cut(failed.URL, "?"); query != "" {
			return errors.New(strings.ReplaceAll(err.Error(), "?"+query, ""))
		}
	}
	return err
}
