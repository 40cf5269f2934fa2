package run

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/call"
)

var (
	webPage   = regexp.MustCompile(`(?i)^\x{feff}?\s*<(html|!doctype html)`)
	errorCode = regexp.MustCompile(`(?i)<code>\w|"code"\s*:`)
)

// Guard is a transport that counts the changes that got no clear answer, and refuses a gateway's success.
type Guard struct{ Next http.RoundTripper }

// RoundTrip reads the whole response, since an answer that breaks off is no answer.
func (g Guard) RoundTrip(request *http.Request) (*http.Response, error) {
	c := call.Find(request.Context())
	if c == nil {
		return g.Next.RoundTrip(request)
	}
	// URL parsers resolve these even when encoded, which would aim the request at something else.
	if segments := strings.Split(request.URL.EscapedPath(), "/"); slices.ContainsFunc(segments, isDots) {
		return nil, sdk.Errorf(sdk.NeedsChange, "InvalidPath", "a name may not be . or ..")
	}
	var changes int32
	isRead := slices.Contains([]string{"", http.MethodGet, http.MethodHead}, request.Method)
	if !isRead && request.Context().Value(call.HarmlessKey{}) == nil {
		changes = 1
	}
	c.Unanswered.Add(changes)
	response, err := g.Next.RoundTrip(request)
	if err != nil {
		if !mayHaveLeft(err) {
			c.Unanswered.Add(-changes)
		}
		return nil, withoutMayLand(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		if webPage.Match(body[:min(len(body), 200)]) {
			return nil, sdk.Errorf(sdk.Retry, "UnexpectedReply", "the answer is a web page")
		}
		if name, ok := c.RequiredHeaders.Load(call.Address(request.URL)); ok && response.Header.Get(name.(string)) == "" {
			return nil, sdk.Errorf(sdk.Retry, "UnexpectedReply", "the answer lacks the header %s, so it is not the store's", name)
		}
	}
	if isClear(response.StatusCode, body) {
		c.Unanswered.Add(-changes)
	}
	whole := *response
	whole.Body = io.NopCloser(bytes.NewReader(body))
	return &whole, nil
}

func isDots(segment string) bool {
	plain := strings.ReplaceAll(strings.ToLower(segment), "%2e", ".")
	return plain == "." || plain == ".."
}

func mayHaveLeft(err error) bool {
	if known, ok := errors.AsType[*sdk.Error](err); ok {
		return known.MayLand
	}
	failed, ok := errors.AsType[*net.OpError](err)
	return !ok || failed.Op != "dial"
}

// From here on the count decides, which knows that a read can't land.
func withoutMayLand(err error) error {
	if known, ok := errors.AsType[*sdk.Error](err); ok {
		known.MayLand = false
	}
	return err
}

// A gateway that gave up says nothing of the store behind it, and neither does a store that broke halfway.
func isClear(status int, body []byte) bool {
	isOwnRefusal := status == http.StatusServiceUnavailable && errorCode.Match(body)
	return status < 500 || status == http.StatusNotImplemented || isOwnRefusal
}
