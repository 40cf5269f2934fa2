// A driver for MinIO that keeps the vendor's own clients, minio-go and madmin-go.
package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	_ "bucketwright.io/examples/minio-go/adminv3"
	"bucketwright.io/sdk"
	"bucketwright.io/sdk/inventory"
	"bucketwright.io/sdk/provisioner"
	"bucketwright.io/sdk/s3"
	"bucketwright.io/sdk/settings"
	"bucketwright.io/sdk/store"
	"bucketwright.io/sdk/usage"
	"github.com/minio/madmin-go/v4"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func init() {
	provisioner.Register(sdk.Description{
		Name:      "minio-go",
		Version:   "0.1.0",
		Protocols: []string{"s3"},
		Features:  []string{sdk.FeatureReadOnly, sdk.FeatureMultiBucket, settings.Versioning},
		Inputs:    s3.Inputs(),
	}, connect)
	settings.Register(connect)
	usage.Register(connect)
	store.Register(connect)
	inventory.Register(connect)
	// The host retries.
	madmin.MaxRetry = 1
}

func main() {}

type driver struct {
	client *minio.Client
	admin  *madmin.AdminClient
	// The SDK's own client sends nothing here. It reads the config, and says how applications reach a bucket.
	config *s3.Client
}

func connect(ctx context.Context) (d driver, err error) {
	if d.config, err = s3.Connect(ctx); err != nil {
		return d, err
	}
	sdk.RequireHeader(ctx, d.config.API.Endpoint, "X-Amz-Request-Id")
	host, secure := d.config.API.Endpoint.Host, d.config.API.Endpoint.Scheme == "https"
	key := credentials.NewStaticV4(d.config.Key.ID, d.config.Key.Secret, "")
	// Both clients would make a transport of their own, and the sandbox has no sockets.
	d.client, err = minio.New(host, &minio.Options{
		Creds: key, Secure: secure, Transport: http.DefaultTransport,
		Region: d.config.Region, BucketLookup: minio.BucketLookupPath, MaxRetries: 1,
	})
	if err == nil {
		d.admin, err = madmin.NewWithOptions(host, &madmin.Options{Creds: key, Secure: secure, Transport: http.DefaultTransport})
	}
	if err != nil {
		return d, sdk.Errorf(sdk.NeedsChange, "InvalidConfig", "the endpoint is not valid: %v", err)
	}
	return d, nil
}

// madmin keeps the code of a failure, and drops its status.
var adminStatus = map[string]int{"AccessDenied": 403, "InvalidAccessKeyId": 403, "SignatureDoesNotMatch": 403}

// explain turns either client's error into one that tells the host what to do next.
func explain(err error) error {
	if refusal, ok := errors.AsType[minio.ErrorResponse](err); ok {
		// Without a request id the answer was a gateway's, and minio-go has guessed the code.
		if refusal.RequestID == "" {
			refusal.Code = ""
		}
		return sdk.StoreError(refusal.StatusCode, refusal.Code, refusal.Error())
	}
	if refusal, ok := errors.AsType[madmin.ErrorResponse](err); ok {
		// For a reply that it can't read, the code is the status line.
		number, _, _ := strings.Cut(refusal.Code, " ")
		if status, err := strconv.Atoi(number); err == nil {
			return sdk.StoreError(status, "", "the admin API answered "+refusal.Code)
		}
		return sdk.StoreError(cmp.Or(adminStatus[refusal.Code], 500), refusal.Code, refusal.Message)
	}
	// This would repeat the URL's query.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
