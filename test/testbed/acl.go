package testbed

import (
	"fmt"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
)

// Account is the access key of an account on a cluster started with ACL.
type Account string

// The accounts of a cluster started with ACL.
const (
	// Admin may do everything. The helpers and Cluster.Config use it.
	Admin Account = "admin-user"
	// Operator may read, subscribe, send and move offsets, but create nothing.
	Operator Account = "operator-user"
	// Consumer may subscribe to every topic with every group, and nothing else.
	Consumer Account = "consumer-user"
	// ReadOnly may get and list on 5.x. On 4.x it has valid keys and no right on any topic or group.
	ReadOnly Account = "reader-user"
)

// Secret is the account's secret key.
func (a Account) Secret() string { return string(a) + "-secret" }

// As returns the cluster's config with an account's keys.
func (c *Cluster) As(account Account) config.Cluster {
	settings := c.Config
	account += c.accountSuffix
	settings.AccessKey, settings.SecretKey = config.Secret(account), config.Secret(account.Secret())
	return settings
}

func (c *Cluster) plainACL() string {
	text := "accounts:\n"
	for account, permission := range map[Account]string{Admin: "PUB|SUB", Operator: "PUB|SUB", Consumer: "SUB", ReadOnly: "DENY"} {
		text += fmt.Sprintf("- {accessKey: %s, secretKey: %s, admin: %t, defaultTopicPerm: %s, defaultGroupPerm: %[4]s}\n",
			account+c.accountSuffix, (account + c.accountSuffix).Secret(), account == Admin, permission)
	}
	return text
}

func (c *Cluster) aclProperties() map[string]string {
	if !c.Is5() {
		return map[string]string{"aclEnable": "true"}
	}
	admin := Admin + c.accountSuffix
	return map[string]string{
		"authenticationEnabled":                "true",
		"authorizationEnabled":                 "true",
		"authenticationMetadataProvider":       "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":        "org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider",
		"initAuthenticationUser":               fmt.Sprintf(`{"username":%q,"password":%q}`, admin, admin.Secret()),
		"innerClientAuthenticationCredentials": fmt.Sprintf(`{"accessKey":%q,"secretKey":%q}`, admin, admin.Secret()),
	}
}

// createAccounts adds the ordinary accounts under ACL 2.0, which reads none from files.
func (c *Cluster) createAccounts() error {
	const createUser, createACL = 3001, 3006
	grants := map[Account]string{
		Operator: `{"resource":"Topic:*","actions":["Get","List","Sub","Pub","Update"],"decision":"Allow"},` +
			`{"resource":"Group:*","actions":["Get","List","Sub","Update"],"decision":"Allow"},` +
			`{"resource":"Cluster:*","actions":["Get","List"],"decision":"Allow"}`,
		Consumer: `{"resource":"Topic:*","actions":["Sub"],"decision":"Allow"},{"resource":"Group:*","actions":["Sub"],"decision":"Allow"}`,
		ReadOnly: `{"resource":"Topic:*","actions":["Get","List"],"decision":"Allow"},` +
			`{"resource":"Group:*","actions":["Get","List"],"decision":"Allow"},` +
			`{"resource":"Cluster:*","actions":["Get","List"],"decision":"Allow"}`,
	}
	for _, broker := range c.Brokers {
		for account, entries := range grants {
			account += c.accountSuffix
			subject := "User:" + string(account)
			for _, request := range []wire.Frame{{
				Code: createUser, Fields: wire.Fields{wire.Text("username", string(account))},
				Body: fmt.Appendf(nil, `{"username":%q,"password":%q,"userType":"Normal"}`, account, account.Secret()),
			}, {
				Code: createACL, Fields: wire.Fields{wire.Text("subject", subject)},
				Body: fmt.Appendf(nil, `{"subject":%q,"policies":[{"entries":[%s]}]}`, subject, entries),
			}} {
				if _, err := c.call(broker.Address, request); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
