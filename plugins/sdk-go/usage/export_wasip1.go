package usage

import (
	"context"

	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/wire"
)

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/usage@1.1.0#measure
func measure(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11 uint32) uint32 {
	bucket := wire.Bucket(abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11))
	return wire.Serve(handle, registered.connect, wire.Wide, func(ctx context.Context, d Driver, w *abi.Writer) error {
		amounts, err := d.Measure(ctx, bucket)
		w.Wide(amounts.Bytes).Wide(amounts.Objects)
		return err
	})
}
