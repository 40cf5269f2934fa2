package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/drivertest"
)

// scripted is the driver, in front of a store that answers as the handler says.
func scripted(t *testing.T, handler http.HandlerFunc) sdk.Driver {
	store := httptest.NewServer(handler)
	t.Cleanup(store.Close)
	return drivertest.Driver(&drivertest.Host{
		Config:  map[string]string{"endpoint": store.URL},
		Secrets: map[string]string{"accessKeyId": "admin", "secretAccessKey": "password"},
	}, connect)
}

var account = drivertest.Account("app", drivertest.Bucket("photos"), sdk.ReadWrite)

func TestNoKeyIsMadeForAnotherClaimsBucket(t *testing.T) {
	driver := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the driver sent %s %s", r.Method, r.URL)
		}
		w.Header().Set("X-Amz-Request-Id", "1")
		fmt.Fprint(w, "<Tagging><TagSet><Tag><Key>bucketwright.io/mark</Key><Value>theirs</Value></Tag></TagSet></Tagging>")
	})
	_, err := driver.Grant(t.Context(), account)
	if failure, ok := errors.AsType[*sdk.Error](err); !ok || failure.Kind != sdk.Conflict {
		t.Errorf("expected a conflict, and got %v", err)
	}
}

func TestARevokeThatAGatewayGaveUpOnMayLand(t *testing.T) {
	driver := scripted(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	err := driver.Revoke(t.Context(), account)
	if failure, ok := errors.AsType[*sdk.Error](err); !ok || !failure.MayLand {
		t.Errorf("expected an error that may land, and got %v", err)
	}
}
