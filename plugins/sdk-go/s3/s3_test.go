package s3

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/drivertest"
)

// The example "GET Bucket Lifecycle" in Amazon S3's reference for Signature Version 4.
func TestSignatureMatchesAWS(t *testing.T) {
	request, _ := http.NewRequest(http.MethodGet, "https://examplebucket.s3.amazonaws.com/?lifecycle=", nil)
	key := Key{"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}
	key.sign(request, nil, "us-east-1", "s3", time.Date(2013, 5, 24, 0, 0, 0, 0, time.UTC))
	got := request.Header.Get("Authorization")
	if !strings.HasSuffix(got, "Signature=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543") {
		t.Error(got)
	}
}

func TestBucketNameIsNeverAPattern(t *testing.T) {
	got := Allow([]sdk.Permission{{Bucket: sdk.Bucket{Name: "a*?$"}}}).Statement[0].Resource
	if !slices.Equal(got, []string{"arn:aws:s3:::a${*}${?}${$}", "arn:aws:s3:::a${*}${?}${$}/*"}) {
		t.Error(got)
	}
}

func TestPurgeEndsOnOddListings(t *testing.T) {
	for name, c := range map[string]struct{ versions, uploads, reason string }{
		"an upload that no URL can name": {uploads: "<Upload><Key>a/../b</Key><UploadId>1</UploadId></Upload>"},
		"a listing that stands still":    {versions: "<IsTruncated>true</IsTruncated>", reason: "UnexpectedReply"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("x-amz-request-id", "1")
			if r.URL.Query().Has("versions") {
				fmt.Fprintf(w, "<ListVersionsResult>%s</ListVersionsResult>", c.versions)
			} else {
				fmt.Fprintf(w, "<ListMultipartUploadsResult>%s</ListMultipartUploadsResult>", c.uploads)
			}
		}))
		defer server.Close()
		host := &drivertest.Host{Config: map[string]string{"endpoint": server.URL}}
		err := host.Call(t.Context(), func(ctx context.Context) error {
			client, err := Connect(ctx)
			if err != nil {
				return err
			}
			return client.Purge(ctx, "photos")
		})
		if (err != nil || c.reason != "") && !sdk.HasReason(err, c.reason) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
