package s3

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"bucketwright.io/sdk/rest"
)

// Key is an access key.
type Key struct{ ID, Secret string }

// Sign signs requests with AWS's Signature Version 4.
func (k Key) Sign(region, service string) rest.SignIn {
	return func(request *http.Request, body []byte, send rest.Send) (*http.Response, error) {
		k.sign(request, body, region, service, time.Now())
		return send(request)
	}
}

func (k Key) sign(request *http.Request, body []byte, region, service string, now time.Time) {
	stamp, payload := now.UTC().Format("20060102T150405Z"), fmt.Sprintf("%x", sha256.Sum256(body))
	request.Header.Set("X-Amz-Date", stamp)
	request.Header.Set("X-Amz-Content-Sha256", payload)
	values, names := map[string]string{"host": request.URL.Host}, []string{"host"}
	for name, all := range request.Header {
		name = strings.ToLower(name)
		values[name], names = strings.Join(strings.Fields(strings.Join(all, ",")), " "), append(names, name)
	}
	slices.Sort(names)
	// A rest.Client has escaped the path and sorted the query.
	lines := []string{request.Method, cmp.Or(request.URL.EscapedPath(), "/"), request.URL.RawQuery}
	for _, name := range names {
		lines = append(lines, name+":"+values[name])
	}
	signed := strings.Join(names, ";")
	canonical := sha256.Sum256([]byte(strings.Join(append(lines, "", signed, payload), "\n")))

	steps := []string{stamp[:8], region, service, "aws4_request"}
	scope, signature := strings.Join(steps, "/"), []byte("AWS4"+k.Secret)
	for _, step := range append(steps, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, scope, canonical)) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(step))
		signature = mac.Sum(nil)
	}
	const authorization = "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x"
	request.Header.Set("Authorization", fmt.Sprintf(authorization, k.ID, scope, signed, signature))
}
