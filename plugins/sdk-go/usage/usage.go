// Package usage exports the optional call for how much a bucket holds. Importing it adds the export.
package usage

import (
	"context"

	"bucketwright.io/sdk"
)

// Amounts is what a bucket holds.
type Amounts struct{ Bytes, Objects uint64 }

// Driver is a driver that measures buckets.
type Driver interface {
	// Measure is polled for every bucket. It should read the store's counters, and not list objects.
	// For a bucket that does not exist, it returns [sdk.Bucket.NotFound].
	Measure(ctx context.Context, bucket sdk.Bucket) (Amounts, error)
}

var registered struct{ connect sdk.Connect[Driver] }

// Register adds these calls to the driver. Call it from an init function.
func Register[D Driver](connect func(context.Context) (D, error)) {
	registered.connect = func(ctx context.Context) (Driver, error) { return connect(ctx) }
}
