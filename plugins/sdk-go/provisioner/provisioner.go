// Package provisioner exports the calls that every driver has.
package provisioner

import (
	"context"

	"bucketwright.io/sdk"
)

var registered struct {
	description sdk.Description
	connect     sdk.Connect[sdk.Driver]
}

// Register makes the program a driver. Call it from an init function, since main never runs.
func Register[D sdk.Driver](description sdk.Description, connect func(context.Context) (D, error)) {
	registered.description = description
	registered.connect = func(ctx context.Context) (sdk.Driver, error) { return connect(ctx) }
}
