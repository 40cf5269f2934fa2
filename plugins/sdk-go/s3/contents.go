package s3

import (
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/rest"
)

// The most that one DeleteObjects takes.
const pageSize = 1000

// entry is an object, version, delete marker or upload.
type entry struct {
	Key       string
	VersionID string `xml:"VersionId,omitempty"`
	UploadID  string `xml:"UploadId,omitempty"`
}

// IsEmpty reports whether the bucket holds no object, old version, delete marker or unfinished upload.
func (c *Client) IsEmpty(ctx context.Context, bucket string) (bool, error) {
	page, err := c.contents(ctx, bucket, 1)
	for _, e := range page {
		if e.UploadID == "" {
			return false, nil
		}
		// Some releases of MinIO list every bucket's uploads, unless they are asked for one key's.
		if own, err := c.uploads(ctx, bucket, e.Key, 1); err != nil || len(own) > 0 {
			return false, err
		}
	}
	return err == nil, err
}

// Purge removes all of those. It returns [sdk.ErrInProgress] once half of the call's remaining time is gone.
func (c *Client) Purge(ctx context.Context, bucket string) error {
	deadline, hasDeadline := ctx.Deadline()
	stop := deadline.Add(-time.Until(deadline) / 2)
	isLate := func() bool { return hasDeadline && time.Now().After(stop) }
	var previous []entry
	// An upload that is still listed afterwards is another bucket's, as in IsEmpty.
	aborted := map[entry]bool{}
	for {
		// What was removed drops out of the listing, so the first page is always the next one.
		page, err := c.contents(ctx, bucket, pageSize)
		page = slices.DeleteFunc(page, func(e entry) bool { return aborted[e] || hasNoURL(e) })
		if err != nil || len(page) == 0 {
			return err
		} else if slices.Equal(page, previous) {
			return sdk.Errorf(sdk.Retry, "PurgeStalled", "the store still lists what it has removed from the bucket %q", bucket)
		}
		for batch := range slices.Chunk(slices.DeleteFunc(slices.Clone(page), needsOwnRequest), pageSize) {
			if err := c.deleteBatch(ctx, bucket, batch); err != nil {
				return err
			}
		}
		for _, e := range page {
			if needsOwnRequest(e) {
				if err := c.deleteOne(ctx, bucket, e); err != nil {
					return err
				}
				aborted[e] = e.UploadID != ""
			}
			if isLate() {
				return sdk.ErrInProgress
			}
		}
		previous = page
	}
}

// An upload that no URL can name is left to go with its bucket.
func hasNoURL(e entry) bool {
	segments := strings.Split(e.Key, "/")
	return e.UploadID != "" && (slices.Contains(segments, ".") || slices.Contains(segments, ".."))
}

// A batch takes no uploads, and no key that XML can't carry.
func needsOwnRequest(e entry) bool {
	return e.UploadID != "" || strings.ContainsFunc(e.Key, func(r rune) bool { return r < ' ' || r >= 0xfffd && r <= 0xffff })
}

func (c *Client) contents(ctx context.Context, bucket string, limit int) ([]entry, error) {
	versions, err := c.versions(ctx, bucket, limit)
	if err != nil {
		return nil, err
	}
	uploads, err := c.uploads(ctx, bucket, "", limit)
	return append(versions, uploads...), err
}

func (c *Client) versions(ctx context.Context, bucket string, limit int) ([]entry, error) {
	query := url.Values{"versions": {""}, "encoding-type": {"url"}, "max-keys": {strconv.Itoa(limit)}}
	for {
		var page struct {
			XMLName                     xml.Name `xml:"ListVersionsResult"`
			EncodingType, NextKeyMarker string
			IsTruncated                 bool
			Version, DeleteMarker       []entry
		}
		if err := c.read(ctx, bucket, query, &page); err != nil {
			return nil, err
		}
		// A store may send an empty page that is not the last.
		if found := append(page.Version, page.DeleteMarker...); len(found) > 0 || !page.IsTruncated {
			return decoded(found, page.EncodingType), nil
		}
		marker := decoded([]entry{{Key: page.NextKeyMarker}}, page.EncodingType)[0].Key
		if marker == query.Get("key-marker") {
			return nil, sdk.Errorf(sdk.Retry, "UnexpectedReply", "the listing of the bucket %q does not move on", bucket)
		}
		query.Set("key-marker", marker)
	}
}

func (c *Client) uploads(ctx context.Context, bucket, prefix string, limit int) ([]entry, error) {
	var page struct {
		XMLName      xml.Name `xml:"ListMultipartUploadsResult"`
		EncodingType string
		Upload       []entry
	}
	query := url.Values{"uploads": {""}, "max-uploads": {strconv.Itoa(limit)}}
	if prefix != "" {
		query.Set("prefix", prefix)
	}
	err := c.read(ctx, bucket, query, &page)
	// Some stores claim to have encoded these keys and have not, so ask only if XML can't carry one.
	if sdk.HasReason(err, "UnexpectedReply") {
		page.Upload = nil
		query.Set("encoding-type", "url")
		err = c.read(ctx, bucket, query, &page)
	}
	return decoded(page.Upload, page.EncodingType), err
}

func decoded(entries []entry, encoding string) []entry {
	for i := range entries {
		if key, err := url.QueryUnescape(entries[i].Key); encoding == "url" && err == nil {
			entries[i].Key = key
		}
	}
	return entries
}

func (c *Client) deleteOne(ctx context.Context, bucket string, e entry) error {
	query := url.Values{}
	if e.UploadID != "" {
		query.Set("uploadId", e.UploadID)
	} else if e.VersionID != "" {
		query.Set("versionId", e.VersionID)
	}
	path := append([]string{bucket}, strings.Split(e.Key, "/")...)
	_, err := c.API.Send(ctx, rest.Request{Method: http.MethodDelete, Path: path, Query: query})
	return sdk.Tolerate(err, "NoSuchUpload", "NoSuchKey", "NoSuchVersion")
}

func (c *Client) deleteBatch(ctx context.Context, bucket string, batch []entry) error {
	type Delete struct {
		Object []entry
		Quiet  bool
	}
	body, err := c.write(ctx, http.MethodPost, bucket, url.Values{"delete": {""}}, Delete{batch, true})
	if err != nil {
		return err
	}
	var result struct {
		XMLName xml.Name `xml:"DeleteResult"`
		Error   []struct{ Code, Message string }
	}
	if err := parse(body, &result); err != nil {
		return err
	}
	for _, failed := range result.Error {
		if failed.Code != "NoSuchKey" && failed.Code != "NoSuchVersion" {
			return sdk.Errorf(sdk.Retry, failed.Code, "the store keeps an object of the bucket %q: %s", bucket, failed.Message)
		}
	}
	return nil
}
