package wire

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"slices"
	"strings"
)

// Credentials sign requests, the same way for ACL 1.0 and 2.0. The zero value signs nothing.
type Credentials struct{ AccessKey, SecretKey, SecurityToken string }

func (c Credentials) sign(f *Frame) {
	if c.AccessKey == "" {
		return
	}
	f.Fields = slices.Concat(f.Fields, Fields{{"AccessKey", c.AccessKey}, {"SecurityToken", c.SecurityToken}})
	f.Fields = append(f.Fields, Field{"Signature", Signature(f, c.SecretKey)})
}

// Signature is what the frame's Signature field must hold under a secret key.
func Signature(f *Frame, secretKey string) string {
	mac := hmac.New(sha1.New, []byte(secretKey))
	byName := func(a, b Field) int { return strings.Compare(a.Name, b.Name) }
	for _, field := range slices.SortedFunc(slices.Values(f.Fields), byName) {
		if field.Name != "Signature" {
			mac.Write([]byte(field.Value))
		}
	}
	mac.Write(f.Body)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
