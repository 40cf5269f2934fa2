package settings

import (
	"context"

	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/run"
	"bucketwright.io/sdk/internal/wire"
)

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/settings@1.1.0#read
func read(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11 uint32) uint32 {
	bucket := wire.Bucket(abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11))
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, w *abi.Writer) error {
		values, err := d.ReadSettings(ctx, bucket)
		w.Pairs(values)
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/settings@1.1.0#write
func write(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11, address, count uint32) uint32 {
	r := abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11, address, count)
	bucket, changes := wire.Bucket(r), r.Pairs()
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, _ *abi.Writer) error {
		if err := run.RequireTitle(ctx, d, bucket); err != nil {
			return err
		}
		return d.WriteSettings(ctx, bucket, changes)
	})
}
