package wire

import (
	"fmt"
	"unsafe"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/internal/abi"
)

// The cases of WASI's error-code that get a message of their own.
const (
	dnsTimeout            = 0
	dnsError              = 1
	destinationNotFound   = 2
	destinationDown       = 3
	destinationProhibited = 4
	destinationUnroutable = 5
	connectionRefused     = 6
	connectionTimeout     = 8
	tlsProtocolError      = 12
	tlsCertificateError   = 13
	requestDenied         = 15
	responseBodySize      = 28
	internalError         = 38
)

// outcomeOf reads a handle or an error-code, inside this many other options and results.
func outcomeOf(depth int, call func(unsafe.Pointer)) (handle uint32, err error) {
	abi.Import(call, func(r *abi.Reader) {
		r.Skip(2 * depth)
		if r.WideTag() == 0 {
			handle = r.Word()
		} else {
			err = explain(r)
		}
	})
	return handle, err
}

func explain(r *abi.Reader) error {
	unreachable := func(why string) error {
		return sdk.Errorf(sdk.Retry, "StoreUnreachable", "the store %s; check the driver's endpoint and that it is up", why)
	}
	switch code := r.WideTag(); code {
	case requestDenied, destinationProhibited:
		const advice = "the sandbox denied the request; add its host to the BucketDriver's allowedHosts"
		return sdk.Errorf(sdk.NeedsChange, "HostNotAllowed", advice)
	case tlsCertificateError:
		const advice = "the store's certificate is not trusted for that name; give the BucketDriver its CA bundle"
		return sdk.Errorf(sdk.NeedsChange, "UntrustedCertificate", advice)
	case tlsProtocolError:
		return unreachable("failed the TLS handshake")
	case dnsTimeout, dnsError, destinationNotFound:
		return unreachable("was not found in DNS")
	case connectionRefused:
		return unreachable("refused the connection")
	case connectionTimeout, destinationDown, destinationUnroutable:
		return unreachable("could not be reached")
	case responseBodySize:
		return unanswered("ReplyTooLarge", "the reply is over the sandbox's size limit")
	case internalError:
		return unanswered("NoAnswer", fmt.Sprintf("the store did not answer (%s)", r.OptionalText()))
	default:
		return unanswered("NoAnswer", fmt.Sprintf("the store did not answer (case %d of WASI's error-code)", code))
	}
}

func unanswered(reason, message string) error {
	return &sdk.Error{Reason: reason, Message: message, MayLand: true}
}
