// The DRIVER-NAME driver: buckets through S3, and keys through the store's own admin API.
//
// sdk/wit/deps/bucketwright/driver.wit says what each call must do. Any call may be cut off anywhere, and repeated.
package main

import (
	"context"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/provisioner"
	"bucketwright.io/sdk/s3"
)

var description = sdk.Description{
	Name:      "DRIVER-NAME",
	Version:   "0.1.0",
	Protocols: []string{"s3"},
	// Declare only what your store enforces. `bucketwright driver test` tries each.
	Features: []string{sdk.FeatureReadOnly, sdk.FeatureMultiBucket},
	Inputs:   s3.Inputs(),
}

// driver gets its bucket calls from the S3 client. The others are in accounts.go.
type driver struct{ *s3.Client }

func connect(ctx context.Context) (driver, error) {
	client, err := s3.Connect(ctx)
	if err == nil {
		// Change this if your store sends its request ids under another name.
		sdk.RequireHeader(ctx, client.API.Endpoint, "X-Amz-Request-Id")
	}
	return driver{client}, err
}

func init() { provisioner.Register(description, connect) }

// The host calls the driver, and never main.
func main() {}
