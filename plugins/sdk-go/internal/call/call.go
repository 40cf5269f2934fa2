// Package call holds the state of one call of a driver.
package call

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"sync/atomic"
)

// Host is the sandbox, or a test's stand-in for it.
type Host interface {
	Config(key string) string
	Secret(key string) string
	Requester(key string) string
	CacheGet(key string) string
	CacheSet(key, value string, seconds uint32)
}

// Call is one call.
type Call struct {
	Host Host
	// Unanswered counts the changes that are in flight, or that got no clear answer.
	Unanswered atomic.Int32
	// RequiredHeaders has a header's name for each [Address].
	RequiredHeaders sync.Map
}

// Address is a URL's host and port. Some clients drop a port that is the scheme's own.
func Address(u *url.URL) string {
	return u.Hostname() + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// Only is set in the sandbox, where an instance serves one call. Clients that drop the context still belong to it.
var Only *Call

type key struct{}

// HarmlessKey is in the context of a request that changes nothing.
type HarmlessKey struct{}

// With returns a context that belongs to the call.
func With(ctx context.Context, c *Call) context.Context { return context.WithValue(ctx, key{}, c) }

// Find returns the call that ctx belongs to, or nil.
func Find(ctx context.Context) *Call {
	if c, ok := ctx.Value(key{}).(*Call); ok {
		return c
	}
	return Only
}

// Of is like [Find], for code that makes no sense outside a call.
func Of(ctx context.Context) *Call {
	c := Find(ctx)
	if c == nil {
		panic("this context belongs to no call of a driver; in a test, get one from package drivertest")
	}
	return c
}
