package sdk

import (
	"cmp"
	"fmt"
)

// Bucket is a bucket as the host knows it.
type Bucket struct {
	Name string
	// Mark is the proof of ownership, to keep on the bucket as a tag or the like. Compare it whole.
	Mark  string
	Title Title
	// ID and State come from an earlier reply. They are empty if that reply was lost.
	ID         string
	State      map[string]string
	Parameters map[string]string
}

// Title is the host's grounds for treating an existing bucket as its own.
type Title uint8

const (
	// Marked covers a bucket that carries the mark.
	Marked Title = iota
	// Reserved also covers an empty bucket with no mark: the remains of a create that was cut off.
	Reserved
	// Adopted covers any bucket, because an admin has said so.
	Adopted
)

// BucketInfo says how to find a bucket.
type BucketInfo struct {
	// ID is the store's own identifier, or the name where it has none.
	ID string
	// State is handed back on later calls. It is stored in the clear.
	State map[string]string
	// Details says how applications reach the bucket, with keys such as "s3.endpoint".
	Details map[string]string
}

// Found is a bucket that exists.
type Found struct {
	Info BucketInfo
	// Mark is the mark that it carries, or empty if it has none.
	Mark string
}

// IDOrName is what to call the bucket on the store.
func (b Bucket) IDOrName() string { return cmp.Or(b.ID, b.Name) }

// CheckTitle returns a conflict unless the title covers a bucket that carries the mark found.
func (b Bucket) CheckTitle(found string, isEmpty func() (bool, error)) error {
	switch {
	case b.Title == Adopted, found != "" && found == b.Mark:
		return nil
	case found != "":
		return b.conflict("belongs to another claim")
	case b.Title == Marked:
		return b.conflict("carries no mark of ours")
	}
	empty, err := isEmpty()
	if err == nil && !empty {
		return b.conflict("holds someone else's data")
	}
	return err
}

// NotFound is the error for a call that needs this bucket, when it is absent.
func (b Bucket) NotFound() error {
	return Errorf(NotFound, "NoSuchBucket", "the bucket %q does not exist", b.IDOrName())
}

// NotEmpty is the error for a delete without purge, when the bucket has content.
func (b Bucket) NotEmpty() error {
	return Errorf(NotEmpty, "BucketNotEmpty", "the bucket %q is not empty", b.IDOrName())
}

func (b Bucket) conflict(why string) error {
	return &Error{Kind: Conflict, Reason: "BucketConflict", Message: fmt.Sprintf("the bucket %q %s", b.IDOrName(), why)}
}
