// Checks notes and proofs with golang.org/x/mod/sumdb, the code behind Go's checksum database.
// It reads a list of checks as JSON, and prints each one's error, or "".
package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type check struct {
	Kind, Note, Key, Leaf string
	Index, Size, OldSize  int64
	Root, OldRoot         tlog.Hash
	Proof                 []tlog.Hash
}

// sumdb has no cosignature support, so this verifies C2SP's tlog-cosignature message for note.Open.
type cosigner struct {
	name string
	key  []byte
}

func (c cosigner) Name() string { return c.name }

func (c cosigner) KeyHash() uint32 {
	sum := sha256.Sum256(append([]byte(c.name+"\n"), c.key...))
	return binary.BigEndian.Uint32(sum[:])
}

func (c cosigner) Verify(body, signature []byte) bool {
	message := fmt.Sprintf("cosignature/v1\ntime %d\n%s", binary.BigEndian.Uint64(signature), body)
	return c.key[0] == 4 && ed25519.Verify(c.key[1:], []byte(message), signature[8:])
}

func (c check) newVerifier() (note.Verifier, error) {
	if c.Kind == "note" {
		return note.NewVerifier(c.Key)
	}
	parts := strings.SplitN(c.Key, "+", 3)
	key, err := base64.StdEncoding.DecodeString(parts[2])
	return cosigner{parts[0], key}, err
}

func (c check) run() error {
	switch c.Kind {
	case "inclusion":
		return tlog.CheckRecord(c.Proof, c.Size, c.Root, c.Index, tlog.RecordHash([]byte(c.Leaf)))
	case "consistency":
		return tlog.CheckTree(c.Proof, c.Size, c.Root, c.OldSize, c.OldRoot)
	}
	verifier, err := c.newVerifier()
	if err == nil {
		_, err = note.Open([]byte(c.Note), note.VerifierList(verifier))
	}
	return err
}

func main() {
	var checks []check
	if err := json.NewDecoder(os.Stdin).Decode(&checks); err != nil {
		panic(err)
	}
	errors := make([]string, len(checks))
	for index, c := range checks {
		if err := c.run(); err != nil {
			errors[index] = err.Error()
		}
	}
	json.NewEncoder(os.Stdout).Encode(errors)
}
