package store

import (
	"context"

	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/wire"
)

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/store@1.1.0#inspect
func inspect(handle uint32) uint32 {
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, w *abi.Writer) error {
		report, err := d.Inspect(ctx)
		abi.List(w.Pairs(report.Facts), report.Warnings, func(w *abi.Writer, warning Warning) {
			w.Text(warning.Reason).Text(warning.Message)
		})
		return err
	})
}
