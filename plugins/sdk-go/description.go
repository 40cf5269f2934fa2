package sdk

// Description says what a driver is and accepts.
type Description struct {
	Name    string
	Version string
	// Protocols has any of "s3", "azure" and "gcs". The first is used when an access names none.
	Protocols []string
	// Features has what the store really enforces. The host refuses requests for anything else.
	Features []string
	// Inputs has every key that the driver accepts. The host refuses others.
	Inputs []Input
}

// Features that a driver may declare. Each key of package settings is one too.
const (
	FeatureReadOnly        = "read-only"
	FeatureWriteOnly       = "write-only"
	FeatureMultiBucket     = "multi-bucket"
	FeatureServiceAccount  = "service-account"
	FeatureConfigureBucket = "configure-bucket"
	// FeatureKeepVersions is also an entry of [Permission.Extras].
	FeatureKeepVersions = "keep-versions"
	// FeaturePrefix allows an entry of [Permission.Extras] that is [PrefixExtraStart] and then the prefix.
	FeaturePrefix = "prefix"
	// FeatureTags allows a setting for each tag.
	FeatureTags = "tags"
	// FeatureLifecycleUploads allows abortUploadsDays in a rule of the setting "lifecycle".
	FeatureLifecycleUploads = "lifecycle-uploads"
)

// Texts that go with those features. Package s3 acts on none of them, so a driver that declares one does that itself.
const (
	// PrefixExtraStart starts an entry of [Permission.Extras].
	PrefixExtraStart = "prefix:"
	// ObjectLockParameter is "true" in [Bucket.Parameters] if the bucket is to be made with object lock.
	ObjectLockParameter = "bucketwright.io/object-lock"
	// ReasonObjectLocked is the reason of a not-empty error while a retention or a legal hold protects something.
	ReasonObjectLocked = "ObjectLocked"
)

// Input is a key that the driver accepts.
type Input struct {
	Name string
	Kind InputKind
	// Help is one sentence for operators, with the default if there is one.
	Help     string
	Required bool
	// LocatesStore says that another value may mean another store.
	LocatesStore bool
}

// InputKind says where an input is given.
type InputKind uint8

const (
	// ConfigInput is read with [Config].
	ConfigInput InputKind = iota
	// SecretInput is read with [Secret].
	SecretInput
	// BucketParameter is found in [Bucket.Parameters].
	BucketParameter
	// AccountParameter is found in [Account.Parameters].
	AccountParameter
)
