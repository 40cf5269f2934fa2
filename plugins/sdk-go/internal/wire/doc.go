// Package wire connects the SDK to the sandbox: the interface's types, the host's functions, and HTTP.
package wire
