package abi

import (
	"encoding/binary"
	"sync"
	"unsafe"
)

// Reader takes values from the host, in order.
type Reader struct{ words []uint32 }

// Arguments reads an export's arguments.
func Arguments(words ...uint32) *Reader { return &Reader{words} }

// At reads this many words from where the host put them.
func At(address, count uint32) *Reader {
	bytes, words := bytesAt(address, count*4), make([]uint32, count)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(bytes[i*4:])
	}
	return &Reader{words}
}

var (
	importing sync.Mutex
	result    [8]uint64
)

// Import calls a function of the host that writes its result to memory, and has read take it from there.
func Import(call func(result unsafe.Pointer), read func(*Reader)) {
	// Another goroutine's import would rewind the arena.
	importing.Lock()
	defer importing.Unlock()
	defer rewind()
	call(unsafe.Pointer(&result))
	read(&Reader{unsafe.Slice((*uint32)(unsafe.Pointer(&result)), 2*len(result))})
}

// Word reads a 32-bit number or a handle.
func (r *Reader) Word() uint32 {
	word := r.words[0]
	r.words = r.words[1:]
	return word
}

// Tag reads an enum, or the case of a variant, option or result. In memory only its first byte is written.
func (r *Reader) Tag() uint8 { return uint8(r.Word()) }

// WideTag is [Reader.Tag] for a type that holds a 64-bit number, and so is padded.
func (r *Reader) WideTag() uint8 {
	defer r.Skip(1)
	return r.Tag()
}

// Skip passes over padding, or a case that is not there.
func (r *Reader) Skip(words int) { r.words = r.words[words:] }

// Text reads a string or a list of bytes.
func (r *Reader) Text() string { return string(bytesAt(r.Word(), r.Word())) }

// OptionalText reads none as empty.
func (r *Reader) OptionalText() string {
	if r.Tag() == 0 {
		r.Skip(2)
		return ""
	}
	return r.Text()
}

// Each reads a list whose elements have this many words.
func (r *Reader) Each(words uint32, read func(*Reader)) {
	address, count := r.Word(), r.Word()
	elements := At(address, count*words)
	for range count {
		read(elements)
	}
}

// Pairs reads a string map.
func (r *Reader) Pairs() map[string]string {
	pairs := map[string]string{}
	r.Each(4, func(pair *Reader) {
		key := pair.Text()
		pairs[key] = pair.Text()
	})
	return pairs
}
