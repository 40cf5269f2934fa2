package sdk

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Account is an identity on the store, with its rights.
type Account struct {
	// Name is never granted again once it is revoked.
	Name string
	// ID and State come from an earlier reply, or from the provisioner that made an adopted account.
	ID         string
	State      map[string]string
	Parameters map[string]string
	Protocol   string
	// ServiceAccount is set if the application signs in with its token. Otherwise it needs a key.
	ServiceAccount *ServiceAccount
	// Permissions may name buckets that are gone, or be empty, on revoke.
	Permissions []Permission
}

// ServiceAccount is a Kubernetes ServiceAccount.
type ServiceAccount struct{ Namespace, Name string }

// Permission is what an account may do on one bucket.
type Permission struct {
	Bucket Bucket
	Mode   Mode
	// Extras widens or narrows the mode with what the driver declared, such as [FeatureConfigureBucket].
	Extras []string
}

// Mode says whether an account reads, writes or both.
type Mode uint8

const (
	ReadWrite Mode = iota
	ReadOnly
	WriteOnly
)

// Credentials is what an application gets.
type Credentials struct {
	// ID is the store's own identifier for the account, or its name where it has none.
	ID string
	// State is handed back on revoke. It is stored in the clear.
	State map[string]string
	// Secrets has keys such as "s3.accessKeyId".
	Secrets map[string]string
	// ExpiresAt is zero for credentials that last.
	ExpiresAt time.Time
}

// IDOrName is what to call the account on the store.
func (a Account) IDOrName() string { return cmp.Or(a.ID, a.Name) }

// S3Key is the credentials of an account with one access key.
func S3Key(accountID, accessKeyID, secretAccessKey string) Credentials {
	secrets := map[string]string{"s3.accessKeyId": accessKeyID, "s3.secretAccessKey": secretAccessKey}
	return Credentials{ID: accountID, Secrets: secrets}
}

// DeriveSecret returns 64 hex digits that only the holder of adminSecret can work out. Prefer it to a random secret:
// a grant that is repeated, or that lands late, then sets the key that was already published.
func DeriveSecret(adminSecret, account string) string {
	mac := hmac.New(sha256.New, []byte(adminSecret))
	mac.Write([]byte("bucketwright account " + account))
	return hex.EncodeToString(mac.Sum(nil))
}
