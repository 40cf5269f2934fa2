// Package s3 does a driver's bucket calls on any store that speaks S3, with a tag as the mark of ownership.
package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/rest"
)

// Inputs has the keys that [Connect] reads.
func Inputs() []sdk.Input {
	return []sdk.Input{
		{Name: "endpoint", Help: "The URL of the store's S3 API.", Required: true, LocatesStore: true},
		{Name: "region", Help: "The store's region; us-east-1 by default."},
		{Name: "publicEndpoint", Help: "The URL that applications are given; the endpoint by default."},
		{Name: "accessKeyId", Kind: sdk.SecretInput, Help: "The id of the admin's key.", Required: true},
		{Name: "secretAccessKey", Kind: sdk.SecretInput, Help: "The secret of the admin's key.", Required: true},
	}
}

// Client is the admin's client. Embed it to give a driver its CreateBucket, GetBucket and DeleteBucket.
type Client struct {
	// API signs with Key. It also serves for an admin API that is signed like S3.
	API            rest.Client
	Key            Key
	Region         string
	PublicEndpoint *url.URL
	// OmitLocation leaves the region out when making a bucket. Ceph refuses a region that is no zone group.
	OmitLocation bool
}

// Connect reads [Inputs].
func Connect(ctx context.Context) (*Client, error) {
	endpoint, err := sdk.Endpoint(ctx, "endpoint")
	if err != nil {
		return nil, err
	}
	c := &Client{
		Key:            Key{sdk.Secret(ctx, "accessKeyId"), sdk.Secret(ctx, "secretAccessKey")},
		Region:         cmp.Or(strings.TrimSpace(sdk.Config(ctx, "region")), "us-east-1"),
		PublicEndpoint: endpoint,
	}
	c.API = rest.Client{Endpoint: endpoint, SignIn: c.Key.Sign(c.Region, "s3")}
	if sdk.Config(ctx, "publicEndpoint") != "" {
		c.PublicEndpoint, err = sdk.Endpoint(ctx, "publicEndpoint")
	}
	return c, err
}

// Info says how applications reach a bucket.
func (c *Client) Info(bucket string) sdk.BucketInfo {
	return sdk.BucketInfo{ID: bucket, Details: map[string]string{
		"s3.endpoint": c.PublicEndpoint.String(), "s3.region": c.Region, "s3.bucket": bucket, "s3.addressingStyle": "path",
	}}
}

func (c *Client) read(ctx context.Context, bucket string, query url.Values, reply any) error {
	body, err := c.API.Send(ctx, rest.Request{Method: http.MethodGet, Path: []string{bucket}, Query: query})
	if err != nil {
		return err
	}
	return parse(body, reply)
}

// Each reply's type names its root element, so that some other server's page never reads as an empty list.
func parse(body []byte, reply any) error {
	if err := xml.Unmarshal(body, reply); err != nil {
		return sdk.Errorf(sdk.Retry, "UnexpectedReply", "the store's reply is not the expected XML (%v)", err)
	}
	return nil
}

func (c *Client) write(ctx context.Context, method, bucket string, query url.Values, document any) ([]byte, error) {
	body, err := xml.Marshal(document)
	if err != nil {
		return nil, err
	}
	checksum := md5.Sum(body)
	header := http.Header{"Content-Type": {"application/xml"}, "Content-Md5": {base64.StdEncoding.EncodeToString(checksum[:])}}
	return c.API.Send(ctx, rest.Request{Method: method, Path: []string{bucket}, Query: query, Header: header, Body: body})
}
