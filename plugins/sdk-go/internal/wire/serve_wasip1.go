package wire

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/abi"
	"bucketwright.io/sdk/internal/call"
	"bucketwright.io/sdk/internal/run"
)

// Layout says where the value of a result starts.
type Layout int

const (
	// Narrow is for most results.
	Narrow Layout = iota
	// Wide is for a result that holds a 64-bit number, and so has a word of padding.
	Wide
)

func init() {
	http.DefaultTransport = run.Guard{Next: transport{}}
	slog.SetDefault(slog.New(slog.NewTextHandler(logWriter{}, &logOptions)))
}

// Serve answers one call, whose arguments have been read. It returns the address of the result.
func Serve[D any](handle uint32, connect sdk.Connect[D], layout Layout, work func(context.Context, D, *abi.Writer) error) uint32 {
	abi.Release()
	// The host traps a call that keeps what it has borrowed.
	defer dropContext(handle)
	// The driver stops a little before the host stops it, so that it can still say why.
	limit := time.Duration(remainingMilliseconds(handle)) * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), limit-min(limit/20, time.Second))
	defer cancel()

	call.Only = &call.Call{Host: host(handle)}
	result := new(abi.Writer).Words(0).Words(make([]uint32, layout)...)
	failure := run.Call(ctx, call.Only, func(ctx context.Context) error {
		if connect == nil {
			return errors.New("the driver imports a package of the SDK, and does not call its Register in an init function")
		}
		driver, err := connect(ctx)
		if err == nil {
			err = work(ctx, driver, result)
		}
		if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
			return fmt.Errorf("%w; the sandbox has no sockets, so the driver must give its client http.DefaultTransport", err)
		}
		return err
	})
	if failure != nil {
		result = new(abi.Writer).Words(1).Words(make([]uint32, layout)...)
		writeError(result, failure)
	}
	return result.Address()
}
