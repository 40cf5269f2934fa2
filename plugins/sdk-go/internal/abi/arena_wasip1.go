package abi

import "unsafe"

// The host asks for memory in the middle of an import, where a garbage collection would call the host again and trap.
// So what it hands over lands outside Go's heap, and is copied out at once.
var (
	// It holds the arguments of a call, or the result of one import.
	arena [2 << 20]byte
	// Below floor is what the WASI adapter took while Go started, and keeps.
	floor, top uint32
)

func init() { floor = top }

//lint:ignore U1000 The host calls it.
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, align, size uint32) uint32 {
	base := uint32(uintptr(unsafe.Pointer(&arena)))
	start := (base + top + align - 1) &^ (align - 1)
	if uint64(start-base)+uint64(size) > uint64(len(arena)) {
		// The host refuses an address outside the memory.
		return ^uint32(0) &^ (align - 1)
	}
	top = start - base + size
	return start
}

func bytesAt(address, length uint32) []byte {
	if length == 0 {
		return nil
	}
	return arena[address-uint32(uintptr(unsafe.Pointer(&arena))):][:length]
}

func rewind() { top = floor }

// Release frees the arguments of a call, once they are read.
func Release() { rewind() }
