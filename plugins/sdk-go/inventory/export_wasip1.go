package inventory

import (
	"context"

	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/wire"
)

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/inventory@1.1.0#list-buckets
func listBuckets(handle, isSome, address, length uint32) uint32 {
	cursor := abi.Arguments(isSome, address, length).OptionalText()
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, w *abi.Writer) error {
		page, next, err := d.ListBuckets(ctx, cursor)
		abi.List(w, page, writeBucket).OptionalText(next)
		return err
	})
}

func writeBucket(w *abi.Writer, bucket Bucket) {
	w.Text(bucket.Name).OptionalText(bucket.ID)
	if bucket.Mark == nil {
		w.Words(0).Text("")
	} else {
		w.Words(1 + abi.Bit(*bucket.Mark != "")).Text(*bucket.Mark)
	}
	if bucket.Contents == nil {
		w.Words(0, 0).Wide(0).Wide(0)
	} else {
		w.Words(1, 0).Wide(bucket.Contents.Bytes).Wide(bucket.Contents.Objects)
	}
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/inventory@1.1.0#list-accounts
func listAccounts(handle, isSome, address, length uint32) uint32 {
	cursor := abi.Arguments(isSome, address, length).OptionalText()
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, w *abi.Writer) error {
		page, next, err := d.ListAccounts(ctx, cursor)
		abi.List(w, page, func(w *abi.Writer, account Account) { w.Text(account.ID).OptionalText(account.Name) })
		w.OptionalText(next)
		return err
	})
}

//lint:ignore U1000 The host calls it.
//go:wasmexport bucketwright:driver/inventory@1.1.0#has-account
func hasAccount(arguments uint32) uint32 {
	handle, account := wire.ContextAndAccount(arguments)
	return wire.Serve(handle, registered.connect, wire.Narrow, func(ctx context.Context, d Driver, w *abi.Writer) error {
		exists, err := d.HasAccount(ctx, account)
		w.Words(abi.Bit(exists))
		return err
	})
}
