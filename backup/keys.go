package backup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lifeboat/connectors"
)

func parseRecipients(keys []string) ([]age.Recipient, error) {
	var recipients []age.Recipient
	for _, key := range keys {
		parsed, err := age.ParseRecipients(strings.NewReader(key)) //nolint:staticcheck // classic keys are what most users have
		if err != nil {
			// The text is left out, since a likely mistake is to give the private key.
			return nil, errors.New("a recipient is not an age public key, which starts with age1; `age-keygen` makes one")
		}
		recipients = append(recipients, parsed...)
	}
	if len(recipients) > 1 {
		if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
			return nil, fmt.Errorf("the recipients cannot be used together: %w", err)
		}
	}
	return recipients, nil
}

// recipients returns whom new objects are encrypted to. They are fixed when the
// repository is made, so that one key is sure to restore all of it.
func (r *Repository) recipients(wanted []string) ([]age.Recipient, error) {
	have := r.manifest.Recipients
	switch {
	case len(wanted) == 0, slices.Equal(slices.Sorted(slices.Values(wanted)), slices.Sorted(slices.Values(have))):
		return parseRecipients(have)
	case len(have) == 0:
		return nil, fmt.Errorf("%s was made without encryption; back up to a new location to encrypt", r.name)
	}
	return nil, fmt.Errorf("%s is encrypted to other recipients (%s); give those, or back up to a new location", r.name, strings.Join(have, ", "))
}

func readIdentities(at Location) ([]age.Identity, error) {
	if at.IdentityFile == "" {
		return nil, nil
	}
	if strings.HasPrefix(at.IdentityFile, "AGE-SECRET-KEY-") {
		return nil, errors.New("the identity is a private key; give the path of a file that holds it")
	}
	file, err := os.Open((&connectors.Env{Dir: at.Dir}).Path(at.IdentityFile))
	if err != nil {
		return nil, fmt.Errorf("read the identity: %w", err)
	}
	defer file.Close()
	identities, err := age.ParseIdentities(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		// age's own message may quote the file.
		return nil, fmt.Errorf("%s is not an age identity file, whose lines are comments or start with AGE-SECRET-KEY-", at.IdentityFile)
	}
	return identities, nil
}
