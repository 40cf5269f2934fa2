package rest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/drivertest"
	"bucketwright.io/sdk/rest"
)

func serve(t *testing.T, handler http.HandlerFunc) *url.URL {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	endpoint, _ := url.Parse(server.URL)
	return endpoint
}

func send(t *testing.T, host *drivertest.Host, client rest.Client, request rest.Request) sdk.Error {
	err := host.Call(t.Context(), func(ctx context.Context) error {
		sdk.RequireHeader(ctx, client.Endpoint, "X-Request-Id")
		_, err := client.Send(ctx, request)
		return err
	})
	if failure, ok := errors.AsType[*sdk.Error](err); ok {
		return *failure
	}
	return sdk.Error{}
}

func TestFailuresSayWhatTheHostDoesNextAndWhetherTheyMayLand(t *testing.T) {
	for _, row := range []struct {
		status       int
		body, reason string
		kind         sdk.ErrorKind
		mayLand      bool
	}{
		{404, "<R><Error><Code>NoSuchBucket</Code></Error></R>", "NoSuchBucket", sdk.NotFound, false},
		{404, "<html>no such route", "Http404", sdk.Retry, false},
		{403, `{"errors": [{"code": "user_not_allowed"}]}`, "UserNotAllowed", sdk.NeedsChange, false},
		{400, `{"errors": [{"code": 4012}]}`, "Code4012", sdk.NeedsChange, false},
		{400, `{"errors": []}`, "Http400", sdk.NeedsChange, false},
		{503, "<Error><Code>SlowDown</Code></Error>", "SlowDown", sdk.Retry, false},
		{503, "upstream reset", "Http503", sdk.Retry, true},
		{504, "", "Http504", sdk.Retry, true},
		{200, "\n<!DOCTYPE html><title>Sign in</title>", "UnexpectedReply", sdk.Retry, true},
		{200, "", "UnexpectedReply", sdk.Retry, true},
		{200, "OK", "UnexpectedReply", sdk.Retry, true},
		{204, "", "", sdk.Retry, false},
	} {
		client := rest.Client{CodeField: "errors.0.code", Endpoint: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if row.reason == "" {
				w.Header().Set("X-Request-Id", "1")
			}
			w.WriteHeader(row.status)
			fmt.Fprint(w, row.body)
		})}
		for _, method := range []string{http.MethodPut, http.MethodGet} {
			got := send(t, &drivertest.Host{}, client, rest.Request{Method: method})
			if got.Reason != row.reason || got.Kind != row.kind || got.MayLand != (row.mayLand && method == http.MethodPut) {
				t.Errorf("%s %+v: %+v", method, row, got)
			}
		}
	}
}

func TestARetryThatSucceedsDoesNotHideTheLostRequest(t *testing.T) {
	status := http.StatusGatewayTimeout
	client := rest.Client{Endpoint: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		status = http.StatusOK
	})}
	err := new(drivertest.Host).Call(t.Context(), func(ctx context.Context) error {
		_, _ = client.Send(ctx, rest.Request{Method: http.MethodPut})
		_, err := client.Send(ctx, rest.Request{Method: http.MethodPut})
		return err
	})
	if failure, ok := errors.AsType[*sdk.Error](err); !ok || !failure.MayLand {
		t.Error(err)
	}
}

func TestTextStaysTextInAURL(t *testing.T) {
	var got string
	client := rest.Client{Endpoint: serve(t, func(_ http.ResponseWriter, r *http.Request) { got = r.RequestURI })}
	send(t, &drivertest.Host{}, client, rest.Request{Path: []string{"a/b?c", "é %2e"}, Query: url.Values{"z": {"1&admin=a b"}}})
	refused := send(t, &drivertest.Host{}, client, rest.Request{Path: []string{"bucket", "..", "other"}})
	if got != "/a%2Fb%3Fc/%C3%A9%20%252e?z=1%26admin%3Da%20b" || refused.Reason != "InvalidPath" {
		t.Error(got, refused)
	}
}

func TestOneTokenServesUntilTheStoreRefusesIt(t *testing.T) {
	var issued, oldestGood int
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		token, err := strconv.Atoi(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if id, secret, _ := r.BasicAuth(); id == "a%3Ab" && secret == "c" && r.FormValue("scope") == "admin" {
			issued++
			w.Header().Set("X-Request-Id", "1")
			fmt.Fprintf(w, `{"access_token": "%d", "expires_in": "60"}`, issued)
		} else if err == nil && token >= oldestGood {
			w.Header().Set("X-Request-Id", "1")
		} else {
			http.Error(w, `{"error": "invalid_client", "error_description": "unknown client"}`, http.StatusUnauthorized)
		}
	})
	host := &drivertest.Host{}
	signedIn := func(secret string) sdk.Error {
		client := rest.Client{Endpoint: endpoint, SignIn: rest.ClientCredentials(endpoint, "a:b", secret, "admin")}
		return send(t, host, client, rest.Request{Method: http.MethodPut})
	}
	if got := signedIn("wrong"); got.Reason != "SignInFailed" || !strings.Contains(got.Message, "unknown client") {
		t.Errorf("%+v", got)
	}
	for _, oldestGood = range []int{1, 1, 2, 2} {
		if got := signedIn("c"); got.Reason != "" || issued != oldestGood {
			t.Errorf("%d sign-ins for token %d: %+v", issued, oldestGood, got)
		}
	}
}
