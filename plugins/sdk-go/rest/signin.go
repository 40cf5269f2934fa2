package rest

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"bucketwright.io/sdk"
)

// SignIn adds credentials to a request, and passes it to send. The body is there for those that sign it.
type SignIn func(request *http.Request, body []byte, send Send) (*http.Response, error)

// Send sends a request with its body. It may be called more than once.
type Send func(*http.Request) (*http.Response, error)

// Basic signs in with a user and a password.
func Basic(user, password string) SignIn {
	return func(request *http.Request, _ []byte, send Send) (*http.Response, error) {
		request.SetBasicAuth(user, password)
		return send(request)
	}
}

// Bearer signs in with a token that does not change.
func Bearer(token string) SignIn {
	return func(request *http.Request, _ []byte, send Send) (*http.Response, error) {
		request.Header.Set("Authorization", "Bearer "+token)
		return send(request)
	}
}

// ClientCredentials signs in with OAuth's client-credentials grant. The scope may be empty.
//
// The token stays in the driver's cache for most of its life. If a cached one is refused, it signs in again.
func ClientCredentials(tokenURL *url.URL, id, secret, scope string) SignIn {
	cacheKey := fmt.Sprintf("oauth %x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", tokenURL, id, scope)))
	// The standard wants both parts form-encoded before they are joined.
	signIn := Basic(url.QueryEscape(id), url.QueryEscape(secret))
	issuer := Client{Endpoint: tokenURL, SignIn: signIn, CodeField: "error", MessageField: "error_description"}
	return func(request *http.Request, body []byte, send Send) (*http.Response, error) {
		ctx := request.Context()
		if token := sdk.CacheGet(ctx, cacheKey); token != "" {
			response, err := Bearer(token)(request, body, send)
			if err != nil || response.StatusCode != http.StatusUnauthorized {
				return response, err
			}
			response.Body.Close()
			sdk.CacheSet(ctx, cacheKey, "", 0)
		}
		token, life, err := issuer.token(ctx, scope)
		if err != nil {
			return nil, signInFailed(err)
		}
		sdk.CacheSet(ctx, cacheKey, token, life/5*4)
		return Bearer(token)(request, body, send)
	}
}

// The issuer's code must not be taken for the store's, which a caller may tolerate.
func signInFailed(err error) error {
	failed := &sdk.Error{Reason: "SignInFailed", Message: err.Error()}
	if known, ok := errors.AsType[*sdk.Error](err); ok && known.Kind == sdk.NeedsChange {
		failed.Kind = sdk.NeedsChange
	}
	return failed
}

func (c Client) token(ctx context.Context, scope string) (string, time.Duration, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if scope != "" {
		form.Set("scope", scope)
	}
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	var reply struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
	}
	err := c.Fetch(sdk.Harmless(ctx), Request{Method: http.MethodPost, Header: header, Body: []byte(form.Encode())}, &reply)
	if err == nil && reply.Token == "" {
		err = sdk.Errorf(sdk.Retry, "UnexpectedReply", "the sign-in gave no token")
	}
	life := 5 * time.Minute
	if seconds, unknown := reply.Seconds.Int64(); unknown == nil {
		life = time.Duration(min(seconds, 24*60*60)) * time.Second
	}
	return reply.Token, life, err
}
