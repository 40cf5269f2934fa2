package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

var (
	// ErrAbsent is what GetBucket returns when the store says that there is no such bucket.
	ErrAbsent = errors.New("the bucket is absent")
	// ErrInProgress is what DeleteBucket returns when some of the bucket is gone. The host calls again.
	ErrInProgress = errors.New("the deletion is in progress")
)

// Error tells the host what to do after a failure. It may be wrapped. Any other error counts as [Retry].
type Error struct {
	Kind ErrorKind
	// Reason is one CamelCase word, often the store's own code.
	Reason string
	// Message is for the person who made the claim: the cause, and what to change.
	Message string
	// RetryAfter is the pause that the store asked for, with the kind [Retry].
	RetryAfter time.Duration
	// MayLand says that a change may still take effect. The SDK sets it for any request that got no clear answer.
	MayLand bool
}

// ErrorKind is what the host does after a failure.
type ErrorKind uint8

const (
	// Retry has the host call again soon.
	Retry ErrorKind = iota
	// NeedsChange says that a person has to change the config, a secret or a parameter.
	NeedsChange
	// Conflict says that the bucket exists, and that its title does not cover it.
	Conflict
	// NotFound says that the bucket does not exist.
	NotFound
	// NotEmpty says that the bucket has content, and that no purge was asked for.
	NotEmpty
)

func (e *Error) Error() string { return e.Message }

// Errorf makes an [Error].
func Errorf(kind ErrorKind, reason, format string, args ...any) *Error {
	return &Error{Kind: kind, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// HasReason reports whether err is an [Error] with one of these reasons.
func HasReason(err error, reasons ...string) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(reasons, known.Reason)
}

// Tolerate returns nil if err has one of these reasons, and otherwise err.
func Tolerate(err error, reasons ...string) error {
	if HasReason(err, reasons...) {
		return nil
	}
	return err
}

// StoreError makes an [Error] of a refusal by the store. Without a code its reason is Http404 or the like, so that a
// proxy's "not found" is never taken for the store's.
func StoreError(status int, code, message string) *Error {
	e := &Error{Reason: cmp.Or(code, fmt.Sprintf("Http%d", status)), Message: message}
	switch {
	case status == http.StatusTooManyRequests, code == "SlowDown", code == "Throttling":
		e.RetryAfter = 5 * time.Second
	case code == "NoSuchBucket":
		e.Kind = NotFound
	case code == "BucketNotEmpty":
		e.Kind = NotEmpty
	case code == "BucketAlreadyExists":
		e.Kind = Conflict
	case code == "RequestTimeTooSkewed", code == "RequestTimeout":
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.Kind = NeedsChange
		e.Message += "; check the admin credentials in the driver's Secret, and their rights"
	case status == http.StatusNotFound, status == http.StatusRequestTimeout, status == http.StatusConflict:
	case status >= 300 && status < 500, status == http.StatusNotImplemented:
		e.Kind = NeedsChange
	}
	return e
}
