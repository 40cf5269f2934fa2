package drivertest

import (
	"context"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/run"
)

// Driver calls a driver as the sandbox does: connected anew for each call, and with titles checked before a grant.
func Driver[D sdk.Driver](h *Host, connect func(context.Context) (D, error)) sdk.Driver {
	return hosted{h, func(ctx context.Context) (sdk.Driver, error) { return connect(ctx) }}
}

type hosted struct {
	host    *Host
	connect sdk.Connect[sdk.Driver]
}

func (h hosted) call(ctx context.Context, work func(context.Context, sdk.Driver) error) error {
	return h.host.Call(ctx, func(ctx context.Context) error {
		driver, err := h.connect(ctx)
		if err != nil {
			return err
		}
		return work(ctx, driver)
	})
}

func (h hosted) Check(ctx context.Context) error {
	return h.call(ctx, func(ctx context.Context, d sdk.Driver) error { return d.Check(ctx) })
}

func (h hosted) CreateBucket(ctx context.Context, bucket sdk.Bucket) (info sdk.BucketInfo, err error) {
	err = h.call(ctx, func(ctx context.Context, d sdk.Driver) error {
		info, err = d.CreateBucket(ctx, bucket)
		return err
	})
	return info, err
}

func (h hosted) GetBucket(ctx context.Context, bucket sdk.Bucket) (found sdk.Found, err error) {
	err = h.call(ctx, func(ctx context.Context, d sdk.Driver) error {
		found, err = d.GetBucket(ctx, bucket)
		return err
	})
	return found, err
}

func (h hosted) DeleteBucket(ctx context.Context, bucket sdk.Bucket, purge bool) error {
	return h.call(ctx, func(ctx context.Context, d sdk.Driver) error { return d.DeleteBucket(ctx, bucket, purge) })
}

func (h hosted) Grant(ctx context.Context, account sdk.Account) (granted sdk.Credentials, err error) {
	err = h.call(ctx, func(ctx context.Context, d sdk.Driver) error {
		granted, err = run.Grant(ctx, d, account)
		return err
	})
	return granted, err
}

func (h hosted) Revoke(ctx context.Context, account sdk.Account) error {
	return h.call(ctx, func(ctx context.Context, d sdk.Driver) error { return d.Revoke(ctx, account) })
}
