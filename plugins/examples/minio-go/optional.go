package main

import (
	"context"
	"maps"
	"slices"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/inventory"
	"bucketwright.io/sdk/settings"
	"bucketwright.io/sdk/store"
	"bucketwright.io/sdk/usage"
)

func (d driver) ReadSettings(ctx context.Context, bucket sdk.Bucket) (map[string]string, error) {
	versioning, err := d.client.GetBucketVersioning(ctx, bucket.IDOrName())
	if versioning.Enabled() {
		return map[string]string{settings.Versioning: "true"}, nil
	}
	return nil, explain(err)
}

func (d driver) WriteSettings(ctx context.Context, bucket sdk.Bucket, changes map[string]string) error {
	switch value, given := changes[settings.Versioning]; {
	case !given:
		return nil
	case value == "":
		return explain(d.client.SuspendVersioning(ctx, bucket.IDOrName()))
	default:
		return explain(d.client.EnableVersioning(ctx, bucket.IDOrName()))
	}
}

func (d driver) Measure(ctx context.Context, bucket sdk.Bucket) (usage.Amounts, error) {
	// The report has nothing on a bucket that is new, just as on one that is missing.
	if _, err := d.client.GetBucketVersioning(ctx, bucket.IDOrName()); err != nil {
		return usage.Amounts{}, explain(err)
	}
	all, err := d.admin.DataUsageInfo(ctx)
	own := all.BucketsUsage[bucket.IDOrName()]
	return usage.Amounts{Bytes: own.Size, Objects: own.ObjectsCount}, explain(err)
}

func (d driver) Inspect(ctx context.Context) (store.Report, error) {
	info, err := d.admin.ServerInfo(ctx)
	return store.Report{Facts: map[string]string{"id": info.DeploymentID}}, explain(err)
}

func (d driver) ListBuckets(ctx context.Context, cursor string) (page []inventory.Bucket, next string, err error) {
	buckets, err := d.client.ListBuckets(ctx)
	if err != nil {
		return nil, "", explain(err)
	}
	all, err := d.admin.DataUsageInfo(ctx)
	contents := map[string]*inventory.Contents{}
	for _, bucket := range buckets {
		own := all.BucketsUsage[bucket.Name]
		contents[bucket.Name] = &inventory.Contents{Bytes: own.Size, Objects: own.ObjectsCount}
	}
	names, next := pageAfter(cursor, contents)
	for _, name := range names {
		page = append(page, inventory.Bucket{Name: name, Contents: contents[name]})
	}
	return page, next, explain(err)
}

func (d driver) ListAccounts(ctx context.Context, cursor string) (page []inventory.Account, next string, err error) {
	users, err := d.admin.ListUsers(ctx)
	names, next := pageAfter(cursor, users)
	for _, name := range names {
		account := inventory.Account{ID: name}
		// Each user that Grant made has a policy of its own name.
		if users[name].PolicyName == name {
			account.Name = name
		}
		page = append(page, account)
	}
	return page, next, explain(err)
}

func (d driver) HasAccount(ctx context.Context, account sdk.Account) (bool, error) {
	_, err := d.admin.GetUserInfo(ctx, account.IDOrName())
	return err == nil, sdk.Tolerate(explain(err), noSuchUser)
}

// MinIO lists everything at once.
func pageAfter[T any](cursor string, all map[string]T) (names []string, next string) {
	names = slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return name <= cursor })
	if len(names) > inventory.MaxPage {
		return names[:inventory.MaxPage], names[inventory.MaxPage-1]
	}
	return names, ""
}
