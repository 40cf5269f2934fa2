// Package sdk is for writing a Bucketwright storage driver in Go.
//
//	func init() { provisioner.Register(description, connect) }
//
//	func main() {}
//
// `bucketwright driver build` makes a WebAssembly component of such a program. Each call runs in a fresh instance, may
// be cut off anywhere, and may be repeated. wit/deps/bucketwright/driver.wit has the rules for each call.
//
// Requests go through http.DefaultTransport, which the SDK replaces. A client that brings a transport of its own must
// be given that one.
package sdk

import "context"

// Driver is what every driver implements. The packages settings, usage, store and inventory add optional calls.
type Driver interface {
	// Check succeeds if the config is valid and the store accepts the admin credentials. It changes nothing.
	Check(ctx context.Context) error

	// CreateBucket makes the bucket and marks it, or finishes doing so. [Bucket.CheckTitle] says whether it may touch
	// a bucket that exists.
	CreateBucket(ctx context.Context, bucket Bucket) (BucketInfo, error)

	// GetBucket says what is on the store under the bucket's name. It returns [ErrAbsent] only when the store said so.
	GetBucket(ctx context.Context, bucket Bucket) (Found, error)

	// DeleteBucket removes the bucket if its title covers it. An absent bucket is a success. Without purge, any
	// content makes it return [Bucket.NotEmpty]. A long purge stops early with [ErrInProgress].
	DeleteBucket(ctx context.Context, bucket Bucket, purge bool) error

	// Grant makes the account, with exactly these permissions. Repeated, it leaves one live key: the one returned.
	// The SDK has checked the title of each bucket.
	Grant(ctx context.Context, account Account) (Credentials, error)

	// Revoke ends every key of the account, and removes whatever a whole or partial Grant made.
	Revoke(ctx context.Context, account Account) error
}

// Connect reads the config and secrets, and returns the driver for one call.
type Connect[D any] func(ctx context.Context) (D, error)
