// Package store exports the optional call about the store as a whole. Importing it adds the export.
package store

import (
	"context"

	"bucketwright.io/sdk"
)

// Report is what a driver can tell of its store.
type Report struct {
	// Facts may have "version", the store's release, and "id", which is the same at each of its addresses.
	Facts map[string]string
	// Warnings are shown on the BucketDriver's status.
	Warnings []Warning
}

// Warning is something that an admin should know, although the store works.
type Warning struct {
	// Reason is one CamelCase word.
	Reason string
	// Message gives the risk, and what ends it.
	Message string
}

// Driver is a driver that inspects its store.
type Driver interface {
	// Inspect changes nothing.
	Inspect(ctx context.Context) (Report, error)
}

var registered struct{ connect sdk.Connect[Driver] }

// Register adds these calls to the driver. Call it from an init function.
func Register[D Driver](connect func(context.Context) (D, error)) {
	registered.connect = func(ctx context.Context) (Driver, error) { return connect(ctx) }
}
