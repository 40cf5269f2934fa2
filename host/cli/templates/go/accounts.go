package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"bucketwright.io/sdk"
	"bucketwright.io/sdk/rest"
	"bucketwright.io/sdk/s3"
)

// This is MinIO's admin API. An account is a user, whose name is its key's id, and a policy of the same name.

const noSuchUser = "XMinioAdminNoSuchUser"

func (d driver) Check(ctx context.Context) error {
	return sdk.Tolerate(d.admin(ctx, http.MethodGet, "user-info", url.Values{"accessKey": {"anyone"}}, nil), noSuchUser)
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
	if err := d.admin(ctx, http.MethodPut, "add-canned-policy", url.Values{"name": {user}}, policy); err != nil {
		return none, err
	}

	// Derived and not random, so that a request that lands late sets the very key that was published.
	secret := sdk.DeriveSecret(d.Key.Secret, user)[:40]
	sealed, err := seal(d.Key.Secret, map[string]string{"secretKey": secret, "status": "enabled"})
	if err != nil {
		return none, err
	}
	if err := d.admin(ctx, http.MethodPut, "add-user", url.Values{"accessKey": {user}}, sealed); err != nil {
		return none, err
	}
	attach := url.Values{"policyName": {user}, "userOrGroup": {user}, "isGroup": {"false"}}
	return sdk.S3Key(user, user, secret), d.admin(ctx, http.MethodPut, "set-user-or-group-policy", attach, nil)
}

func (d driver) Revoke(ctx context.Context, account sdk.Account) error {
	user, err := d.user(account)
	if err != nil {
		return err
	}
	err = d.admin(ctx, http.MethodDelete, "remove-user", url.Values{"accessKey": {user}}, nil)
	if sdk.Tolerate(err, noSuchUser) != nil {
		return err
	}
	err = d.admin(ctx, http.MethodDelete, "remove-canned-policy", url.Values{"name": {user}}, nil)
	return sdk.Tolerate(err, "XMinioAdminNoSuchPolicy")
}

// An adopted account may have any id.
func (d driver) user(account sdk.Account) (string, error) {
	if account.IDOrName() == d.Key.ID {
		return "", sdk.Errorf(sdk.NeedsChange, "ProtectedAccount", "the account %q is the driver's own admin", account.Name)
	}
	return account.IDOrName(), nil
}

func (d driver) admin(ctx context.Context, method, call string, query url.Values, body []byte) error {
	_, err := d.API.Send(ctx, rest.Request{Method: method, Path: []string{"minio", "admin", "v3", call}, Query: query, Body: body})
	return err
}
