package abi

import (
	"maps"
	"slices"
	"strings"
	"unsafe"
)

// Writer lays out values for the host, in order.
type Writer struct{ words []uint32 }

// The host reads by address, which the collector can't see. An instance serves one call, so nothing is freed.
var kept []unsafe.Pointer

func keep(pointer unsafe.Pointer) uint32 {
	kept = append(kept, pointer)
	return uint32(uintptr(pointer))
}

// Words writes numbers, handles, tags or padding.
func (w *Writer) Words(words ...uint32) *Writer {
	w.words = append(w.words, words...)
	return w
}

// Wide writes a 64-bit number. The caller has padded up to it.
func (w *Writer) Wide(number uint64) *Writer { return w.Words(uint32(number), uint32(number>>32)) }

// Bit is a bool as a word.
func Bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// Valid is text that the host takes as a string. Anything else would trap.
func Valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Bytes writes a list of bytes.
func (w *Writer) Bytes(bytes string) *Writer {
	return w.Words(keep(unsafe.Pointer(unsafe.StringData(bytes))), uint32(len(bytes)))
}

// Text writes a string.
func (w *Writer) Text(text string) *Writer { return w.Bytes(Valid(text)) }

// OptionalText writes empty as none.
func (w *Writer) OptionalText(text string) *Writer { return w.Words(Bit(text != "")).Text(text) }

// Texts writes a list of strings.
func (w *Writer) Texts(texts []string) *Writer {
	return List(w, texts, func(w *Writer, text string) { w.Text(text) })
}

// Pairs writes a string map, in the same order each time.
func (w *Writer) Pairs(pairs map[string]string) *Writer {
	return List(w, slices.Sorted(maps.Keys(pairs)), func(w *Writer, key string) { w.Text(key).Text(pairs[key]) })
}

// List writes a list.
func List[T any](w *Writer, elements []T, write func(*Writer, T)) *Writer {
	var inner Writer
	for _, element := range elements {
		write(&inner, element)
	}
	return w.Words(inner.Address(), uint32(len(elements)))
}

// Address puts what was written where the host can read it.
func (w *Writer) Address() uint32 {
	// Aligned for any type. The host wants room for a result's largest case, whichever was written.
	memory := make([]uint64, len(w.words)/2+8)
	copy(unsafe.Slice((*uint32)(unsafe.Pointer(&memory[0])), len(w.words)), w.words)
	return keep(unsafe.Pointer(&memory[0]))
}
