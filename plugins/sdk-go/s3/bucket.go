package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/rest"
)

// MarkTag is the tag that holds a bucket's mark.
const MarkTag = "bucketwright.io/mark"

type tagging struct {
	XMLName xml.Name `xml:"Tagging"`
	Tags    []tag    `xml:"TagSet>Tag"`
}

type tag struct{ Key, Value string }

func isMark(t tag) bool { return t.Key == MarkTag }

func (t tagging) mark() string {
	if at := slices.IndexFunc(t.Tags, isMark); at >= 0 {
		// An empty tag is still someone's mark.
		return cmp.Or(t.Tags[at].Value, "(empty)")
	}
	return ""
}

// CreateBucket is [sdk.Driver.CreateBucket]. Other tags are kept.
func (c *Client) CreateBucket(ctx context.Context, bucket sdk.Bucket) (sdk.BucketInfo, error) {
	name, isNew := bucket.IDOrName(), false
	tags, err := c.tags(ctx, name)
	if errors.Is(err, sdk.ErrAbsent) {
		if bucket.Title == sdk.Adopted {
			return sdk.BucketInfo{}, bucket.NotFound()
		}
		err = c.make(ctx, name)
		isNew = err == nil
		if err = sdk.Tolerate(err, "BucketAlreadyOwnedByYou"); err == nil {
			// Some stores answer 200 for a bucket that a rival has just made with the same admin key.
			tags, err = c.tags(ctx, name)
		}
	}
	if err == nil && (!isNew || tags.mark() != "") {
		err = bucket.CheckTitle(tags.mark(), func() (bool, error) { return c.IsEmpty(ctx, name) })
	}
	if err == nil && tags.mark() != bucket.Mark {
		tags.Tags = append(slices.DeleteFunc(tags.Tags, isMark), tag{MarkTag, bucket.Mark})
		_, err = c.write(ctx, http.MethodPut, name, url.Values{"tagging": {""}}, tagging{Tags: tags.Tags})
	}
	if errors.Is(err, sdk.ErrAbsent) || sdk.HasReason(err, "NoSuchBucket") {
		err = notVisibleYet(name)
	}
	return c.Info(name), err
}

// GetBucket is [sdk.Driver.GetBucket].
func (c *Client) GetBucket(ctx context.Context, bucket sdk.Bucket) (sdk.Found, error) {
	tags, err := c.tags(ctx, bucket.IDOrName())
	return sdk.Found{Info: c.Info(bucket.IDOrName()), Mark: tags.mark()}, err
}

// DeleteBucket is [sdk.Driver.DeleteBucket].
func (c *Client) DeleteBucket(ctx context.Context, bucket sdk.Bucket, purge bool) error {
	err := c.remove(ctx, bucket, purge)
	switch {
	case errors.Is(err, sdk.ErrAbsent), sdk.HasReason(err, "NoSuchBucket"):
		// One read may lag behind a create, and the bucket would then be left with no record.
		if err = c.exists(ctx, bucket.IDOrName()); errors.Is(err, sdk.ErrAbsent) {
			return nil
		}
		return cmp.Or(err, notVisibleYet(bucket.IDOrName()))
	case purge && sdk.HasReason(err, "BucketNotEmpty"):
		return sdk.ErrInProgress
	}
	return err
}

func (c *Client) remove(ctx context.Context, bucket sdk.Bucket, purge bool) error {
	name := bucket.IDOrName()
	tags, err := c.tags(ctx, name)
	if err != nil {
		return err
	}
	if err := bucket.CheckTitle(tags.mark(), func() (bool, error) { return c.IsEmpty(ctx, name) }); err != nil {
		return err
	}
	if purge {
		if err := c.Purge(ctx, name); err != nil {
			return err
		}
	} else if empty, err := c.IsEmpty(ctx, name); !empty {
		return cmp.Or(err, bucket.NotEmpty())
	}
	_, err = c.API.Send(ctx, rest.Request{Method: http.MethodDelete, Path: []string{name}})
	return err
}

func (c *Client) make(ctx context.Context, bucket string) (err error) {
	// AWS refuses to have its first region named.
	if c.Region == "us-east-1" || c.OmitLocation {
		_, err = c.API.Send(ctx, rest.Request{Method: http.MethodPut, Path: []string{bucket}})
		return err
	}
	type CreateBucketConfiguration struct{ LocationConstraint string }
	_, err = c.write(ctx, http.MethodPut, bucket, nil, CreateBucketConfiguration{c.Region})
	return err
}

func (c *Client) tags(ctx context.Context, bucket string) (tags tagging, err error) {
	err = c.read(ctx, bucket, url.Values{"tagging": {""}}, &tags)
	if sdk.HasReason(err, "NoSuchTagSet", "NoSuchTagSetError") {
		// MinIO says "no tags" of a missing bucket too.
		return tags, c.exists(ctx, bucket)
	}
	return tags, asAbsence(err)
}

func (c *Client) exists(ctx context.Context, bucket string) error {
	_, err := c.API.Send(ctx, rest.Request{Method: http.MethodGet, Path: []string{bucket}, Query: url.Values{"location": {""}}})
	return asAbsence(err)
}

// A name that the store refuses names no bucket, so a claim that asked for it can go.
func asAbsence(err error) error {
	if sdk.HasReason(err, "NoSuchBucket", "InvalidBucketName") {
		return sdk.ErrAbsent
	}
	return err
}

func notVisibleYet(bucket string) error {
	return sdk.Errorf(sdk.Retry, "BucketNotVisibleYet", "the store has made the bucket %q and does not show it yet", bucket)
}
