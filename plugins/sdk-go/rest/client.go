// Package rest is a small client for a store's admin API, with the usual ways to sign in.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"bucketwright.io/sdk"
)

// Client sends requests to one API.
type Client struct {
	Endpoint *url.URL
	// SignIn adds credentials to each request. It may be nil.
	SignIn SignIn
	// CodeField and MessageField say where a failure's JSON has them, as in "errors.0.code". By default they are "code"
	// and "message" at the top of JSON, or anywhere in XML.
	CodeField, MessageField string
}

// Request is one request. Its path and query are escaped, so that names stay names.
type Request struct {
	Method string
	// Path has the segments that follow the endpoint's own.
	Path   []string
	Query  url.Values
	Header http.Header
	// Body is sent as it is. JSON is encoded and sent in its place.
	Body []byte
	JSON any
}

// Send returns the body of a success. Any other status gives an [sdk.Error] whose reason is the store's code.
func (c Client) Send(ctx context.Context, r Request) ([]byte, error) {
	request, body, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	// Query values stay out of messages, because some APIs put secrets there.
	label := fmt.Sprintf("%s %s://%s%s", request.Method, request.URL.Scheme, request.URL.Host, request.URL.EscapedPath())
	var response *http.Response
	if c.SignIn == nil {
		response, err = send(request, body)
	} else {
		response, err = c.SignIn(request, body, func(signed *http.Request) (*http.Response, error) { return send(signed, body) })
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		return nil, c.refusal(label, response, reply)
	}
	return reply, err
}

// Fetch is [Client.Send] for a reply in JSON.
func (c Client) Fetch(ctx context.Context, r Request, reply any) error {
	body, err := c.Send(ctx, r)
	if err == nil && json.Unmarshal(body, reply) != nil {
		return sdk.Errorf(sdk.Retry, "UnexpectedReply", "the reply to /%s is not the expected JSON", strings.Join(r.Path, "/"))
	}
	return err
}

func (c Client) build(ctx context.Context, r Request) (request *http.Request, body []byte, err error) {
	target := c.Endpoint.Scheme + "://" + c.Endpoint.Host + c.Endpoint.EscapedPath()
	for _, segment := range r.Path {
		target += "/" + escape(segment)
	}
	if request, err = http.NewRequestWithContext(ctx, r.Method, target, nil); err != nil {
		return nil, nil, err
	}
	request.URL.RawQuery = strings.ReplaceAll(r.Query.Encode(), "+", "%20")
	for name, values := range r.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	if r.JSON == nil {
		return request, r.Body, nil
	}
	request.Header.Set("Content-Type", "application/json")
	body, err = json.Marshal(r.JSON)
	return request, body, err
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// A redirect is not followed, since it would take the credentials elsewhere.
func send(request *http.Request, body []byte) (*http.Response, error) {
	request = request.Clone(request.Context())
	if len(body) > 0 {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return http.DefaultTransport.RoundTrip(request)
}
