package provisioner

import (
	"context"
	"errors"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/run"
	"bucketwright.io/sdk/internal/wire"
)

// The cases of presence.
const (
	absent = iota
	ours
	unmarked
	foreign
)

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#describe
func describe() uint32 {
	d := registered.description
	if registered.connect == nil {
		panic("the driver must call provisioner.Register in an init function, since main never runs")
	}
	w := new(abi.Writer).Text(d.Name).Text(d.Version).Texts(d.Protocols).Texts(d.Features)
	return abi.List(w, d.Inputs, func(w *abi.Writer, input sdk.Input) {
		// Two bools share a word.
		w.Text(input.Name).Words(uint32(input.Kind)).Text(input.Help).Words(abi.Bit(input.Required) | abi.Bit(input.LocatesStore)<<8)
	}).Address()
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#check
func check(handle uint32) uint32 {
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d sdk.Driver, _ *abi.Writer) error {
		return d.Check(ctx)
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#create-bucket
func createBucket(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11 uint32) uint32 {
	bucket := wire.Bucket(abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11))
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d sdk.Driver, w *abi.Writer) error {
		info, err := d.CreateBucket(ctx, bucket)
		writeInfo(w, info)
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#get-bucket
func getBucket(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11 uint32) uint32 {
	bucket := wire.Bucket(abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11))
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d sdk.Driver, w *abi.Writer) error {
		found, err := d.GetBucket(ctx, bucket)
		switch {
		case errors.Is(err, sdk.ErrAbsent):
			w.Words(absent)
			return nil
		case found.Mark == "":
			w.Words(unmarked)
		case found.Mark == bucket.Mark:
			w.Words(ours)
		default:
			w.Words(foreign)
		}
		writeInfo(w, found.Info)
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#delete-bucket
func deleteBucket(handle, b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11, purge uint32) uint32 {
	bucket := wire.Bucket(abi.Arguments(b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11))
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d sdk.Driver, w *abi.Writer) error {
		err := d.DeleteBucket(ctx, bucket, purge != 0)
		inProgress := errors.Is(err, sdk.ErrInProgress)
		w.Words(abi.Bit(inProgress))
		if inProgress {
			return nil
		}
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#grant
func grant(arguments uint32) uint32 {
	handle, account := wire.ContextAndAccount(arguments)
	return wire.Serve(handle, registered.connect, wire.Wide, func(ctx context.Context, d sdk.Driver, w *abi.Writer) error {
		granted, err := run.Grant(ctx, d, account)
		w.Text(granted.ID).Pairs(granted.State).Pairs(granted.Secrets)
		w.Words(abi.Bit(!granted.ExpiresAt.IsZero()), 0).Wide(uint64(max(granted.ExpiresAt.Unix(), 0)))
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/provisioner@1.1.0#revoke
func revoke(arguments uint32) uint32 {
	handle, account := wire.ContextAndAccount(arguments)
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d sdk.Driver, _ *abi.Writer) error {
		return d.Revoke(ctx, account)
	})
}

func writeInfo(w *abi.Writer, info sdk.BucketInfo) {
	w.Text(info.ID).Pairs(info.State).Pairs(info.Details)
}
