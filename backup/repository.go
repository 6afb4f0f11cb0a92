// Package backup keeps Kafka topics in a repository: a folder or bucket of
// immutable data objects, and a catalog that commits them.
//
// It provides the `backup` sink and source, a [View] for reading a snapshot in
// place, and what looks after a repository: verify, prune and rebuild.
//
// Data is durable before the catalog names it, so a crash at any moment leaves
// only unnamed objects behind. An object is deleted only after the catalog has
// stopped naming it and a grace period has passed.
package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/store"
)

const (
	manifestKey = "lifeboat.json"
	dataFolder  = "data/"
	maxManifest = 1 << 20
)

// ErrNoRepository means that nothing has been backed up to a location.
var ErrNoRepository = errors.New("holds no Lifeboat backup")

// A Location says where a repository is and how to read it.
type Location struct {
	// URL is a folder path or a bucket's URL.
	URL string
	// Dir is where relative paths start.
	Dir string
	// IdentityFile holds the age private keys of an encrypted repository.
	IdentityFile string
	// Memory is the budget to work in. Nil means a default one.
	Memory *connectors.Memory
}

// A Repository is an open backup location. It is safe for concurrent use.
type Repository struct {
	name     string
	store    store.Store
	manifest manifest
	objects  object.Origin
}

// The manifest marks a location as a repository. It never changes.
type manifest struct {
	Version    int      `json:"version"`
	ID         string   `json:"id"`
	Recipients []string `json:"recipients,omitempty"`
	Checksum   uint32   `json:"checksum"`
}

func (m manifest) encode() []byte {
	m.Checksum = crc32.ChecksumIEEE(fmt.Append(nil, m.ID, m.Recipients))
	text, _ := json.MarshalIndent(m, "", "  ") // strings and numbers always encode
	return append(text, '\n')
}

// openStore is replaced by tests that inject faults.
var openStore = store.Open

// Open opens an existing repository.
func Open(ctx context.Context, at Location) (*Repository, error) {
	return connect(ctx, at, func(r *Repository) error { return r.readManifest(ctx) })
}

func connect(ctx context.Context, at Location, begin func(*Repository) error) (*Repository, error) {
	identities, err := readIdentities(at)
	if err != nil {
		return nil, err
	}
	s, err := openStore(ctx, at.URL, at.Dir)
	if err != nil {
		return nil, err
	}
	if at.Memory == nil {
		at.Memory = connectors.NewMemory(connectors.DefaultMemory)
	}
	r := &Repository{name: store.Display(at.URL), store: s, objects: object.Origin{Store: s, Identities: identities, Memory: at.Memory}}
	if err := begin(r); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return r, nil
}

// Close releases the repository's connections.
func (r *Repository) Close() error { return r.store.Close() }

func (r *Repository) readManifest(ctx context.Context) error {
	text, err := r.store.Get(ctx, manifestKey)
	if errors.Is(err, store.ErrNotFound) {
		return r.explainAbsence(ctx)
	} else if err != nil && !errors.Is(err, store.ErrTooLarge) {
		return err
	}
	if len(text) <= maxManifest {
		err = json.Unmarshal(text, &r.manifest)
	}
	switch {
	case r.manifest.Version > catalog.Version:
		return &object.NewerError{Name: r.name, Version: r.manifest.Version, Known: catalog.Version}
	case err != nil || r.manifest.Version < 1 || !sameJSON(text, r.manifest.encode()):
		return r.advise(fmt.Errorf("%w: %s is not as it was written", catalog.ErrCorrupt, manifestKey))
	}
	return nil
}

func sameJSON(a, b []byte) bool {
	var compactA, compactB bytes.Buffer
	return json.Compact(&compactA, a) == nil && json.Compact(&compactB, b) == nil && bytes.Equal(compactA.Bytes(), compactB.Bytes())
}

// explainAbsence tells a new location from a repository that lost its manifest.
func (r *Repository) explainAbsence(ctx context.Context) error {
	entries, err := catalog.Newest(ctx, r.store, catalog.Folder, 1)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		if err := r.checkNoData(ctx); err != nil {
			return err
		}
		return fmt.Errorf("%s %w", r.name, ErrNoRepository)
	}
	if _, err := r.store.Get(ctx, manifestKey); err == nil { // a first backup has just begun
		return r.readManifest(ctx)
	}
	return r.advise(fmt.Errorf("%w: %s is missing", catalog.ErrCorrupt, manifestKey))
}

// checkNoData guards a repository whose catalog looks empty: starting it afresh
// would make orphans of all its objects.
func (r *Repository) checkNoData(ctx context.Context) error {
	listed, err := r.store.List(ctx, dataFolder, 10)
	if err != nil || !slices.ContainsFunc(listed, func(e store.Entry) bool { _, _, ok := object.FormatOf(e.Key); return ok }) {
		return err
	}
	if entries, err := catalog.Newest(ctx, r.store, catalog.Folder, 1); err != nil || len(entries) > 0 {
		return err
	}
	return r.advise(fmt.Errorf("%w: there are data objects but no entries", catalog.ErrCorrupt))
}

// create makes a location a repository, unless someone else just has.
func (r *Repository) create(ctx context.Context, recipients []string) error {
	text := manifest{Version: catalog.Version, ID: rand.Text(), Recipients: recipients}.encode()
	if err := r.store.Create(ctx, manifestKey, text); err != nil && !errors.Is(err, store.ErrExists) {
		return fmt.Errorf("create a repository in %s: %w", r.name, err)
	}
	return r.readManifest(ctx)
}

// checkExclusive makes sure that the store honours create-if-absent. Some S3
// look-alikes ignore it, and two writers would then overwrite each other's commits.
func (r *Repository) checkExclusive(ctx context.Context) error {
	switch err := r.store.Create(ctx, manifestKey, r.manifest.encode()); {
	case err == nil:
		return fmt.Errorf("%s overwrote an object that it was told to keep; Lifeboat needs a store with conditional writes (If-None-Match)", r.name)
	case errors.Is(err, store.ErrExists):
		return nil
	default:
		return err
	}
}

// loadHead reads what a backup needs of the catalog.
func (r *Repository) loadHead(ctx context.Context) (*catalog.Log, error) {
	return r.load(ctx, catalog.Load)
}

// loadHistory reads all of the catalog.
func (r *Repository) loadHistory(ctx context.Context) (*catalog.Log, error) {
	return r.load(ctx, catalog.LoadHistory)
}

func (r *Repository) load(ctx context.Context, read func(context.Context, store.Store) (*catalog.Log, error)) (*catalog.Log, error) {
	log, err := read(ctx, r.store)
	if err != nil {
		return nil, r.advise(err)
	}
	if log.Seq == 0 {
		err = r.checkNoData(ctx)
	}
	return log, err
}

// advise says what to do about a damaged catalog.
func (r *Repository) advise(err error) error {
	if errors.Is(err, catalog.ErrCorrupt) {
		return fmt.Errorf("%s: %w; `lifeboat rebuild` makes a new catalog from the data objects", r.name, err)
	}
	return err
}

// remote reports whether each request costs a round trip.
func (r *Repository) remote() bool {
	_, local := r.store.(store.Spooler)
	return !local
}

// classify marks the errors that starting again may cure.
func classify(err error) error {
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, catalog.ErrConflict) {
		return connectors.Retriable(err)
	}
	return err
}
