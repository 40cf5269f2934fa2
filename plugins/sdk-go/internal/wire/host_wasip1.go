package wire

import (
	"log/slog"
	"slices"
	"strings"
	"unsafe"

	"bucketwright.io/sdk/internal/abi"
)

//go:wasmimport bucketwright:driver/host@1.1.0 [method]context.config
func config(handle uint32, key string, result unsafe.Pointer)

//go:wasmimport bucketwright:driver/host@1.1.0 [method]context.secret
func secret(handle uint32, key string, result unsafe.Pointer)

//go:wasmimport bucketwright:driver/host@1.1.0 [method]context.requester
func requester(handle uint32, key string, result unsafe.Pointer)

//go:wasmimport bucketwright:driver/host@1.1.0 [method]context.remaining-milliseconds
func remainingMilliseconds(handle uint32) uint64

//go:wasmimport bucketwright:driver/host@1.1.0 [resource-drop]context
func dropContext(handle uint32)

//go:wasmimport bucketwright:driver/host@1.1.0 log
func log(level uint32, message string)

//go:wasmimport bucketwright:driver/host@1.1.0 cache-get
func cacheGet(key string, result unsafe.Pointer)

//go:wasmimport bucketwright:driver/host@1.1.0 cache-set
func cacheSet(key, value string, seconds uint32)

// host is the handle of a call's context.
type host uint32

func optionalText(call func(unsafe.Pointer)) (text string) {
	abi.Import(call, func(r *abi.Reader) { text = r.OptionalText() })
	return text
}

func (h host) Config(key string) string {
	return optionalText(func(result unsafe.Pointer) { config(uint32(h), abi.Valid(key), result) })
}

func (h host) Secret(key string) string {
	return optionalText(func(result unsafe.Pointer) { secret(uint32(h), abi.Valid(key), result) })
}

func (h host) Requester(key string) string {
	return optionalText(func(result unsafe.Pointer) { requester(uint32(h), abi.Valid(key), result) })
}

func (host) CacheGet(key string) string {
	return optionalText(func(result unsafe.Pointer) { cacheGet(abi.Valid(key), result) })
}

func (host) CacheSet(key, value string, seconds uint32) {
	cacheSet(abi.Valid(key), abi.Valid(value), seconds)
}

// The host adds the time, and filters by level.
var logOptions = slog.HandlerOptions{
	Level: slog.LevelDebug,
	ReplaceAttr: func(groups []string, attribute slog.Attr) slog.Attr {
		if len(groups) == 0 && attribute.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attribute
	},
}

// logWriter takes lines such as `level=INFO msg=hello`.
type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	level, message, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(string(line)), "level="), " ")
	matches := func(name string) bool { return strings.HasPrefix(level, name) }
	log(uint32(max(slices.IndexFunc([]string{"ERROR", "WARN", "INFO", "DEBUG"}, matches), 0)), abi.Valid(message))
	return len(line), nil
}
