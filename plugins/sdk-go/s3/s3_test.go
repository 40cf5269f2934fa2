package s3

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"bucketwright.io/sdk"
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
