package sdk

import (
	"context"
	"net/url"
	"strings"
	"time"

	"bucketwright.io/sdk/internal/call"
)

// Config is a value of the driver's configuration, or empty. The host has checked that required keys are given.
func Config(ctx context.Context, key string) string { return call.Of(ctx).Host.Config(key) }

// Secret is a value of the driver's admin Secret, or empty. The host redacts it from logs and messages.
func Secret(ctx context.Context, key string) string { return call.Of(ctx).Host.Secret(key) }

// Requester is a fact about who is asking: "cluster", "kind", "namespace", "name" or "uid". Any may be empty.
func Requester(ctx context.Context, key string) string { return call.Of(ctx).Host.Requester(key) }

// Endpoint reads a config key that holds a URL.
func Endpoint(ctx context.Context, key string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(Config(ctx, key)), "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		// The value is not repeated, since it may hold a password.
		const advice = "the config key %q must be a URL such as https://store.example.com:9000, with no user or query"
		return nil, Errorf(NeedsChange, "InvalidConfig", advice, key)
	}
	return u, nil
}

// CacheGet returns what [CacheSet] stored, or empty. A value may vanish at any time.
func CacheGet(ctx context.Context, key string) string { return call.Of(ctx).Host.CacheGet(key) }

// CacheSet keeps a value for later calls, such as a session's token. A life under one second removes it.
func CacheSet(ctx context.Context, key, value string, life time.Duration) {
	call.Of(ctx).Host.CacheSet(key, value, uint32(min(max(life, 0), 24*time.Hour)/time.Second))
}

// Harmless marks requests that change nothing although their method is not GET or HEAD, such as a sign-in.
func Harmless(ctx context.Context) context.Context {
	return context.WithValue(ctx, call.HarmlessKey{}, true)
}

// RequireHeader has a success from this endpoint's host count only if it has this header, such as a request's id. That
// tells the store's 200 from a gateway's.
func RequireHeader(ctx context.Context, endpoint *url.URL, name string) {
	call.Of(ctx).RequiredHeaders.Store(call.Address(endpoint), name)
}
