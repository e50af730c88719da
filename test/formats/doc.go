// Package formats opens the samples in testdata/formats that several packages share: the marks on
// copies of messages, and the state folder.
package formats
