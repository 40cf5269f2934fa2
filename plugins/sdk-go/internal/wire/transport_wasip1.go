package wire

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/abi"
)

const (
	// The most that blocking-write-and-flush takes.
	writeChunk = 4096
	readChunk  = 64 << 10
	// How long a wait may hold up other goroutines and timers.
	pollInterval = 5 * time.Millisecond
	otherMethod  = 9
)

// The host sets these itself, and refuses a request that has them.
var hostsHeaders = []string{
	"connection", "content-length", "host", "http2-settings", "keep-alive", "proxy-authenticate", "proxy-authorization",
	"proxy-connection", "te", "transfer-encoding", "upgrade",
}

// transport sends requests through wasi:http. An error's MayLand says whether the request may have left.
type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var content []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if content, err = io.ReadAll(request.Body); err != nil {
			return nil, sdk.Errorf(sdk.Retry, "DriverError", "cannot read the request's body: %v", err)
		}
	}
	if err := request.Context().Err(); err != nil {
		return nil, notSent{err}
	}
	outgoing, ok := prepare(request, len(content))
	if !ok {
		return nil, sdk.Errorf(sdk.NeedsChange, "InvalidRequest", "the request's URL or headers are not valid HTTP")
	}
	body, _ := handleOf(func(result unsafe.Pointer) { requestBody(outgoing, result) })
	future, err := outcomeOf(0, func(result unsafe.Pointer) { handleRequest(outgoing, 0, 0, result) })
	if err != nil {
		return nil, err
	}
	defer dropFuture(future)
	write(body, string(content))
	if err := wait(request.Context(), futureSubscribe(future)); err != nil {
		return nil, err
	}
	// The outcome is inside an option and a result, which both hold it once the future is ready.
	incoming, err := outcomeOf(2, func(result unsafe.Pointer) { futureGet(future, result) })
	if err != nil {
		return nil, err
	}
	defer dropResponse(incoming)
	return read(request, incoming)
}

// notSent is a context's error, for a request that has not left.
type notSent struct{ error }

func (e notSent) Unwrap() []error {
	return []error{e.error, &sdk.Error{Reason: "Timeout", Message: e.Error()}}
}

func prepare(request *http.Request, length int) (outgoing uint32, ok bool) {
	var headers abi.Writer
	var count uint32
	add := func(name, value string) {
		headers.Text(name).Bytes(strings.TrimSpace(value))
		count++
	}
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		for _, value := range request.Header[name] {
			if !slices.Contains(hostsHeaders, strings.ToLower(name)) {
				add(name, value)
			}
		}
	}
	if length > 0 {
		add("content-length", strconv.Itoa(length))
	}
	fields, ok := handleOf(func(result unsafe.Pointer) { fieldsFromList(headers.Address(), count, result) })
	scheme := slices.Index([]string{"http", "https"}, request.URL.Scheme)
	if !ok || scheme < 0 {
		return 0, false
	}
	outgoing = newRequest(fields)
	failures := setMethod(outgoing, otherMethod, abi.Valid(cmp.Or(request.Method, http.MethodGet))) +
		setScheme(outgoing, 1, uint32(scheme), "") +
		setAuthority(outgoing, 1, abi.Valid(request.URL.Host)) +
		setPathWithQuery(outgoing, 1, abi.Valid(request.URL.RequestURI()))
	return outgoing, failures == 0
}

// A write fails when the request was refused early, and the response then says why.
func write(body uint32, content string) {
	stream, ok := handleOf(func(result unsafe.Pointer) { bodyWrite(body, result) })
	for ; ok && content != ""; content = content[min(len(content), writeChunk):] {
		_, ok = handleOf(func(result unsafe.Pointer) { streamWrite(stream, content[:min(len(content), writeChunk)], result) })
	}
	dropOutputStream(stream)
	handleOf(func(result unsafe.Pointer) { bodyFinish(body, 0, 0, result) })
}

// Blocking on the pollable would stop every goroutine and timer, deadlines too.
func wait(ctx context.Context, pollable uint32) error {
	defer dropPollable(pollable)
	for pollableReady(pollable) == 0 {
		runtime.Gosched()
		if err := ctx.Err(); err != nil {
			return err
		}
		either := [2]uint32{pollable, subscribeDuration(uint64(pollInterval))}
		abi.Import(func(result unsafe.Pointer) { poll(unsafe.Pointer(&either), 2, result) }, func(*abi.Reader) {})
		dropPollable(either[1])
	}
	return nil
}

// The host has the whole body by now, so no read waits.
func read(request *http.Request, incoming uint32) (*http.Response, error) {
	status := int(responseStatus(incoming))
	response := &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Request: request,
	}
	fields := responseHeaders(incoming)
	abi.Import(func(result unsafe.Pointer) { fieldsEntries(fields, result) }, func(r *abi.Reader) {
		r.Each(4, func(r *abi.Reader) { response.Header.Add(r.Text(), r.Text()) })
	})
	dropFields(fields)

	body, _ := handleOf(func(result unsafe.Pointer) { responseConsume(incoming, result) })
	defer dropIncomingBody(body)
	stream, _ := handleOf(func(result unsafe.Pointer) { bodyStream(body, result) })
	defer dropInputStream(stream)
	var content bytes.Buffer
	var ended, broken bool
	for !ended {
		abi.Import(func(result unsafe.Pointer) { streamRead(stream, readChunk, result) }, func(r *abi.Reader) {
			if ended = r.Tag() != 0; ended {
				broken = r.Tag() == 0
			} else {
				content.WriteString(r.Text())
			}
		})
	}
	if broken {
		return nil, unanswered("NoAnswer", "the store's answer broke off")
	}
	response.Body, response.ContentLength = io.NopCloser(&content), int64(content.Len())
	if request.Method == http.MethodHead {
		response.ContentLength, _ = strconv.ParseInt(cmp.Or(response.Header.Get("Content-Length"), "-1"), 10, 64)
	}
	return response, nil
}

// handleOf reads a result whose error says nothing of use.
func handleOf(call func(unsafe.Pointer)) (handle uint32, ok bool) {
	abi.Import(call, func(r *abi.Reader) { ok, handle = r.Tag() == 0, r.Word() })
	return handle, ok
}
