package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/s3"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/tags"
)

var everyVersion = minio.ListObjectsOptions{Recursive: true, WithVersions: true}

func (d driver) CreateBucket(ctx context.Context, bucket sdk.Bucket) (none sdk.BucketInfo, err error) {
	name := bucket.IDOrName()
	found, err := d.tags(ctx, name)
	if errors.Is(err, sdk.ErrAbsent) {
		if bucket.Title == sdk.Adopted {
			return none, bucket.NotFound()
		}
		if err = explain(d.client.MakeBucket(ctx, name, minio.MakeBucketOptions{})); err == nil {
			// Until it is marked, it is ours because we have just made it and it is empty.
			bucket.Title = sdk.Reserved
		}
		if err = sdk.Tolerate(err, "BucketAlreadyOwnedByYou"); err == nil {
			found, err = d.tags(ctx, name)
		}
	}
	if err == nil {
		err = bucket.CheckTitle(found[s3.MarkTag], func() (bool, error) { return d.isEmpty(ctx, name) })
	}
	if err == nil && found[s3.MarkTag] != bucket.Mark {
		found[s3.MarkTag] = bucket.Mark
		err = d.setTags(ctx, name, found)
	}
	if errors.Is(err, sdk.ErrAbsent) || sdk.HasReason(err, "NoSuchBucket") {
		return none, errNotVisibleYet
	}
	return d.config.Info(name), err
}

var errNotVisibleYet = sdk.Errorf(sdk.Retry, "BucketNotVisibleYet", "the store has made the bucket and does not show it yet")

func (d driver) GetBucket(ctx context.Context, bucket sdk.Bucket) (sdk.Found, error) {
	found, err := d.tags(ctx, bucket.IDOrName())
	return sdk.Found{Info: d.config.Info(bucket.IDOrName()), Mark: found[s3.MarkTag]}, err
}

func (d driver) DeleteBucket(ctx context.Context, bucket sdk.Bucket, purge bool) error {
	err := d.remove(ctx, bucket, purge)
	if purge && sdk.HasReason(err, "BucketNotEmpty") {
		return sdk.ErrInProgress
	} else if !errors.Is(err, sdk.ErrAbsent) && !sdk.HasReason(err, "NoSuchBucket") {
		return err
	}
	// One read may lag behind a create.
	if _, err = d.tags(ctx, bucket.IDOrName()); errors.Is(err, sdk.ErrAbsent) {
		return nil
	}
	return cmp.Or[error](err, errNotVisibleYet)
}

func (d driver) remove(ctx context.Context, bucket sdk.Bucket, purge bool) error {
	name := bucket.IDOrName()
	found, err := d.tags(ctx, name)
	if err == nil {
		err = bucket.CheckTitle(found[s3.MarkTag], func() (bool, error) { return d.isEmpty(ctx, name) })
	}
	if err != nil {
		return err
	}
	if purge {
		if err := d.purge(ctx, name); err != nil {
			return err
		}
	} else if empty, err := d.isEmpty(ctx, name); !empty {
		return cmp.Or(err, bucket.NotEmpty())
	}
	// MinIO drops unfinished uploads with their bucket.
	return explain(d.client.RemoveBucket(ctx, name))
}

func (d driver) purge(ctx context.Context, bucket string) (err error) {
	deadline, _ := ctx.Deadline()
	stop := deadline.Add(-time.Until(deadline) / 2)
	var listing error
	inTime := func(yield func(minio.ObjectInfo) bool) {
		for object := range d.client.ListObjectsIter(ctx, bucket, everyVersion) {
			if listing = explain(object.Err); listing == nil && time.Now().After(stop) {
				listing = sdk.ErrInProgress
			}
			if listing != nil || !yield(object) {
				return
			}
		}
	}
	results, err := d.client.RemoveObjectsWithIter(ctx, bucket, inTime, minio.RemoveObjectsOptions{})
	if err != nil {
		return err
	}
	for result := range results {
		if result.Err != nil {
			return explain(result.Err)
		}
	}
	return listing
}

func (d driver) isEmpty(ctx context.Context, bucket string) (bool, error) {
	first := everyVersion
	first.MaxKeys = 1
	for object := range d.client.ListObjectsIter(ctx, bucket, first) {
		return false, explain(object.Err)
	}
	core := minio.Core{Client: d.client}
	page, err := core.ListMultipartUploads(ctx, bucket, "", "", "", "", 1)
	// Some releases of MinIO list every bucket's uploads, unless they are asked for one key's.
	for _, upload := range page.Uploads {
		if own, err := core.ListMultipartUploads(ctx, bucket, upload.Key, "", "", "", 1); err != nil || len(own.Uploads) > 0 {
			return false, explain(err)
		}
	}
	return err == nil, explain(err)
}

func (d driver) tags(ctx context.Context, bucket string) (map[string]string, error) {
	found, err := d.client.GetBucketTagging(ctx, bucket)
	if err == nil {
		pairs := found.ToMap()
		// An empty tag is still someone's mark.
		if mark, isThere := pairs[s3.MarkTag]; isThere && mark == "" {
			pairs[s3.MarkTag] = "(empty)"
		}
		return pairs, nil
	}
	// MinIO says "no tags" of a missing bucket too.
	if sdk.HasReason(explain(err), "NoSuchTagSet") {
		_, err = d.client.GetBucketVersioning(ctx, bucket)
	}
	if sdk.HasReason(explain(err), "NoSuchBucket", "InvalidBucketName") {
		return nil, sdk.ErrAbsent
	}
	return map[string]string{}, explain(err)
}

func (d driver) setTags(ctx context.Context, bucket string, pairs map[string]string) error {
	all, err := tags.MapToBucketTags(pairs)
	if err != nil {
		return err
	}
	return explain(d.client.SetBucketTagging(ctx, bucket, all))
}
