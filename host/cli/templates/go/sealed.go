package main

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
)

const (
	// PBKDF2 with AES-256-GCM. The other two algorithms use Argon2id, which needs 64 MiB on either side.
	algorithm    = 2
	rounds       = 8192
	lastFragment = 0x80
)

// seal encrypts a small document, as MinIO's admin API demands of a body that holds a secret.
func seal(password string, document any) ([]byte, error) {
	message, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	salt, nonce := make([]byte, 32), make([]byte, 8)
	rand.Read(salt)
	rand.Read(nonce)
	key, err := pbkdf2.Key(sha256.New, password, salt, rounds, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	fragment := func(number uint32, message, associated []byte) []byte {
		return gcm.Seal(nil, binary.LittleEndian.AppendUint32(slices.Clone(nonce), number), message, associated)
	}
	// Fragment 0 is never sent. Its tag binds the others to the stream.
	sealed := fragment(1, message, append([]byte{lastFragment}, fragment(0, nil, nil)...))
	return slices.Concat(salt, []byte{algorithm}, nonce, sealed), nil
}
