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
