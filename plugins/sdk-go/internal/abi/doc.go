// Package abi moves values between Go and the host, as the component model's canonical ABI lays them out.
//
// Every type in the driver interface is made of 32-bit words, so a value is read and written as a list of words.
package abi
