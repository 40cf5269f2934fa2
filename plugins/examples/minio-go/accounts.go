package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/s3"
	"github.com/minio/madmin-go/v4"
)

const noSuchUser = "XMinioAdminNoSuchUser"

func (d driver) Check(ctx context.Context) error {
	_, err := d.admin.GetUserInfo(ctx, "anyone")
	return sdk.Tolerate(explain(err), noSuchUser)
}

func (d driver) Grant(ctx context.Context, account sdk.Account) (none sdk.Credentials, err error) {
	user, err := d.user(account)
	if err != nil {
		return none, err
	}
	// Otherwise the user could make further keys.
	policy, err := json.Marshal(s3.Allow(account.Permissions, s3.Statement{Effect: "Deny", Action: []string{"admin:*"}}))
	if err != nil {
		return none, err
	}
	if err := d.admin.AddCannedPolicy(ctx, user, policy); err != nil {
		return none, explain(err)
	}
	secret := sdk.DeriveSecret(d.config.Key.Secret, user)[:40]
	if err := d.admin.AddUser(ctx, user, secret); err != nil {
		return none, explain(err)
	}
	return sdk.S3Key(user, user, secret), d.attachPolicy(ctx, user)
}

// madmin takes 64 MiB for each body that it encrypts or decrypts, and a call has 128 MiB by default. AddUser has one
// such body. AttachPolicy would add two, so this makes the older call, which has none.
func (d driver) attachPolicy(ctx context.Context, user string) error {
	query := url.Values{"policyName": {user}, "userOrGroup": {user}, "isGroup": {"false"}}
	request := madmin.RequestData{RelPath: "/v3/set-user-or-group-policy", QueryValues: query}
	response, err := d.admin.ExecuteMethod(ctx, http.MethodPut, request)
	if err != nil {
		return explain(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return sdk.StoreError(response.StatusCode, "", "attaching the policy was answered with "+response.Status)
	}
	return nil
}

func (d driver) Revoke(ctx context.Context, account sdk.Account) error {
	user, err := d.user(account)
	if err == nil {
		err = sdk.Tolerate(explain(d.admin.RemoveUser(ctx, user)), noSuchUser)
	}
	if err != nil {
		return err
	}
	return sdk.Tolerate(explain(d.admin.RemoveCannedPolicy(ctx, user)), "XMinioAdminNoSuchPolicy")
}

// An adopted account may have any id.
func (d driver) user(account sdk.Account) (string, error) {
	if account.IDOrName() == d.config.Key.ID {
		return "", sdk.Errorf(sdk.NeedsChange, "ProtectedAccount", "the account %q is the driver's own admin", account.Name)
	}
	return account.IDOrName(), nil
}
