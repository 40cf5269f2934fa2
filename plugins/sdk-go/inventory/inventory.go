// Package inventory exports the optional calls that list what is on the store. Importing it adds the export.
package inventory

import (
	"context"

	"bucketwright.io/sdk"
)

// MaxPage is the most entries that a page may have.
const MaxPage = 5000

// Bucket is a bucket in a listing.
type Bucket struct {
	Name string
	// ID is the store's own identifier, where that is not the name.
	ID string
	// Mark is nil if the listing does not show marks, and empty if the bucket has none.
	Mark *string
	// Contents is nil if the listing does not show them.
	Contents *Contents
}

// Contents is what a bucket holds.
type Contents struct{ Bytes, Objects uint64 }

// Account is an account in a listing.
type Account struct {
	// ID is as in [sdk.Credentials].
	ID string
	// Name is the name that it was granted under, if this driver made it.
	Name string
}

// Driver is a driver that lists its store. The cursor is empty for the first page, and next is empty on the last.
type Driver interface {
	ListBuckets(ctx context.Context, cursor string) (page []Bucket, next string, err error)
	ListAccounts(ctx context.Context, cursor string) (page []Account, next string, err error)
	// HasAccount says whether a granted account is still there. It returns false only when the store said so.
	HasAccount(ctx context.Context, account sdk.Account) (bool, error)
}

var registered struct{ connect sdk.Connect[Driver] }

// Register adds these calls to the driver. Call it from an init function.
func Register[D Driver](connect func(context.Context) (D, error)) {
	registered.connect = func(ctx context.Context) (Driver, error) { return connect(ctx) }
}
