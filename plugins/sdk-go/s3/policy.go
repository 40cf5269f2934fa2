package s3

import (
	"slices"
	"strings"

	"bucketwright.io/sdk"
)

// Policy is a document in the IAM language, ready for encoding/json.
type Policy struct {
	Version   string
	Statement []Statement
}

// Statement is one rule of a policy.
type Statement struct {
	Effect   string
	Action   []string
	Resource []string `json:",omitempty"`
}

// Actions returns the S3 actions that a permission stands for.
func Actions(permission sdk.Permission) []string {
	// Clients ask for the region before anything else.
	actions := []string{"s3:GetBucketLocation"}
	if permission.Mode != sdk.WriteOnly {
		actions = append(actions, "s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectTagging", "s3:ListBucket",
			"s3:ListBucketVersions", "s3:GetBucketVersioning")
	}
	if permission.Mode != sdk.ReadOnly {
		actions = append(actions, "s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts")
	}
	if permission.Mode == sdk.ReadWrite {
		actions = append(actions, "s3:DeleteObject", "s3:DeleteObjectVersion", "s3:PutObjectTagging",
			"s3:DeleteObjectTagging", "s3:ListBucketMultipartUploads")
	}
	if slices.Contains(permission.Extras, sdk.FeatureConfigureBucket) {
		actions = append(actions, "s3:GetBucketCORS", "s3:PutBucketCORS", "s3:GetLifecycleConfiguration",
			"s3:PutLifecycleConfiguration")
	}
	return actions
}

// An adopted bucket may have any name, and a policy would read these characters as wildcards or variables.
var literal = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")

// Allow returns a policy that allows exactly these permissions, and has the further statements.
func Allow(permissions []sdk.Permission, further ...Statement) Policy {
	var statements []Statement
	for _, permission := range permissions {
		actions, bucket := Actions(permission), "arn:aws:s3:::"+literal.Replace(permission.Bucket.IDOrName())
		// Buckets with the same rights share a statement, because stores limit a policy's size.
		at := slices.IndexFunc(statements, func(s Statement) bool { return slices.Equal(s.Action, actions) })
		if at < 0 {
			at, statements = len(statements), append(statements, Statement{Effect: "Allow", Action: actions})
		}
		statements[at].Resource = append(statements[at].Resource, bucket, bucket+"/*")
	}
	return Policy{Version: "2012-10-17", Statement: append(statements, further...)}
}
