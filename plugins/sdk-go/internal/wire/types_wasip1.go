package wire

import (
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/abi"
)

// Sizes in words. Fields are read and written in the order of driver.wit.
const (
	permissionWords        = 15
	contextAndAccountWords = 19
)

// Bucket reads a bucket.
func Bucket(r *abi.Reader) sdk.Bucket {
	return sdk.Bucket{
		Name: r.Text(), Mark: r.Text(), Title: sdk.Title(r.Tag()),
		ID: r.OptionalText(), State: r.Pairs(), Parameters: r.Pairs(),
	}
}

// ContextAndAccount reads the arguments of a call about an account. They are too many to pass directly.
func ContextAndAccount(address uint32) (uint32, sdk.Account) {
	r := abi.At(address, contextAndAccountWords)
	handle := r.Word()
	account := sdk.Account{Name: r.Text(), ID: r.OptionalText(), State: r.Pairs(), Parameters: r.Pairs(), Protocol: r.Text()}
	if r.Tag() == 0 {
		r.Skip(4)
	} else {
		account.ServiceAccount = &sdk.ServiceAccount{Namespace: r.Text(), Name: r.Text()}
	}
	r.Each(permissionWords, func(r *abi.Reader) {
		permission := sdk.Permission{Bucket: Bucket(r), Mode: sdk.Mode(r.Tag())}
		r.Each(2, func(r *abi.Reader) { permission.Extras = append(permission.Extras, r.Text()) })
		account.Permissions = append(account.Permissions, permission)
	})
	return handle, account
}

var errorKinds = map[sdk.ErrorKind]uint32{sdk.NeedsChange: 2, sdk.Conflict: 3, sdk.NotFound: 4, sdk.NotEmpty: 5}

func writeError(w *abi.Writer, e *sdk.Error) {
	if e.Kind == sdk.Retry && e.RetryAfter > 0 {
		w.Words(1, uint32((min(e.RetryAfter, 24*time.Hour)+time.Second-1)/time.Second))
	} else {
		w.Words(errorKinds[e.Kind], 0)
	}
	w.Text(e.Reason).Text(e.Message).Words(abi.Bit(e.MayLand))
}
