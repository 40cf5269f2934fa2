// Package drivertest runs a driver's calls under `go test`, against a real server or one from net/http/httptest.
//
//	host := &drivertest.Host{Config: map[string]string{"endpoint": server.URL}}
//	_, err := drivertest.Driver(host, connect).CreateBucket(t.Context(), drivertest.Bucket("photos"))
//
// Errors come back as the host would see them: as an [sdk.Error], with MayLand set.
package drivertest

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/call"
	"bucketwright.io/sdk/internal/run"
)

func init() { http.DefaultTransport = run.Guard{Next: http.DefaultTransport} }

// Host stands in for the sandbox. Its cache lasts from one call to the next.
type Host struct {
	Config, Secrets, Requester map[string]string

	cache sync.Map
}

// Call runs work as one call of a driver, with the default limit of 30 seconds.
func (h *Host) Call(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var answer error
	failure := run.Call(ctx, &call.Call{Host: host{h}}, func(ctx context.Context) error {
		err := work(ctx)
		if errors.Is(err, sdk.ErrAbsent) || errors.Is(err, sdk.ErrInProgress) {
			answer, err = err, nil
		}
		return err
	})
	if failure != nil {
		return failure
	}
	return answer
}

// Bucket is a bucket as the host first asks for it.
func Bucket(name string) sdk.Bucket {
	return sdk.Bucket{Name: name, Mark: "mark-of-" + name, Title: sdk.Reserved}
}

// Account is an account with a key to one bucket.
func Account(name string, bucket sdk.Bucket, mode sdk.Mode) sdk.Account {
	bucket.Title = sdk.Marked
	return sdk.Account{Name: name, Protocol: "s3", Permissions: []sdk.Permission{{Bucket: bucket, Mode: mode}}}
}

type host struct{ *Host }

type cached struct {
	value string
	until time.Time
}

func (h host) Config(key string) string    { return h.Host.Config[key] }
func (h host) Secret(key string) string    { return h.Secrets[key] }
func (h host) Requester(key string) string { return h.Host.Requester[key] }

func (h host) CacheGet(key string) string {
	if entry, ok := h.cache.Load(key); ok && time.Now().Before(entry.(cached).until) {
		return entry.(cached).value
	}
	return ""
}

func (h host) CacheSet(key, value string, seconds uint32) {
	h.cache.Store(key, cached{value, time.Now().Add(time.Duration(seconds) * time.Second)})
}
