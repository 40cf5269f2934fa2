// Package run is what the SDK does around each call, in the sandbox and in tests alike.
package run

import (
	"context"
	"errors"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/call"
)

// Call runs work, and returns its failure as the host sees it, or nil.
func Call(ctx context.Context, c *call.Call, work func(context.Context) error) *sdk.Error {
	err := work(call.With(ctx, c))
	unanswered := c.Unanswered.Load() > 0
	if err == nil && !unanswered {
		return nil
	}
	var failure sdk.Error
	switch known, ok := errors.AsType[*sdk.Error](err); {
	case err == nil:
		// A client that retries by itself hides the first try, which could land after a later call has undone it.
		failure = *sdk.Errorf(sdk.Retry, "NoAnswer", "a request that changes the store got no clear answer")
	case ok && known == nil:
		failure = *sdk.Errorf(sdk.Retry, "DriverError", "the driver returned a nil *sdk.Error as an error")
	case ok:
		failure = *known
		failure.Message = err.Error()
	case errors.Is(err, context.DeadlineExceeded):
		failure = sdk.Error{Reason: "Timeout", Message: err.Error()}
	default:
		failure = sdk.Error{Reason: "DriverError", Message: err.Error()}
	}
	failure.MayLand = failure.MayLand || unanswered
	return &failure
}

// RequireTitle guards a change to a bucket's rights or settings. Most stores go by name, so without it a key could open
// a bucket that someone else made under that name.
func RequireTitle(ctx context.Context, driver sdk.Driver, bucket sdk.Bucket) error {
	found, err := driver.GetBucket(ctx, bucket)
	if errors.Is(err, sdk.ErrAbsent) {
		return bucket.NotFound()
	} else if err != nil {
		return err
	}
	return bucket.CheckTitle(found.Mark, func() (bool, error) { return true, nil })
}

// Grant checks each bucket's title, and then grants.
func Grant(ctx context.Context, driver sdk.Driver, account sdk.Account) (sdk.Credentials, error) {
	for _, permission := range account.Permissions {
		if err := RequireTitle(ctx, driver, permission.Bucket); err != nil {
			return sdk.Credentials{}, err
		}
	}
	return driver.Grant(ctx, account)
}
