// Package settings exports the optional calls for what can change on a bucket later. Importing it adds the export.
package settings

import (
	"context"

	"bucketwright.io/sdk"
)

// Each key is also a feature to declare. driver.wit gives the form of each value.
const (
	MaxBytes        = "max-bytes"
	MaxObjects      = "max-objects"
	Versioning      = "versioning"
	ExpireDays      = "expire-days"
	BucketPolicy    = "bucket-policy"
	BucketLifecycle = "bucket-lifecycle"
	BucketOwner     = "bucket-owner"
	ObjectLock      = "object-lock"
	Encryption      = "encryption"
	CORS            = "cors"
	PublicRead      = "public-read"
	Lifecycle       = "lifecycle"
)

// TagKeyStart is followed by a tag's key. Such settings need [sdk.FeatureTags].
const TagKeyStart = "tag:"

// Driver is a driver with settings. An empty value means off, and a value has to read back as it was written.
type Driver interface {
	sdk.Driver
	// ReadSettings returns the present value of each declared key.
	ReadSettings(ctx context.Context, bucket sdk.Bucket) (map[string]string, error)
	// WriteSettings sets these keys and leaves all else alone. The SDK has checked the bucket's title.
	WriteSettings(ctx context.Context, bucket sdk.Bucket, changes map[string]string) error
}

var registered struct{ connect sdk.Connect[Driver] }

// Register adds these calls to the driver. Call it from an init function.
func Register[D Driver](connect func(context.Context) (D, error)) {
	registered.connect = func(ctx context.Context) (Driver, error) { return connect(ctx) }
}
