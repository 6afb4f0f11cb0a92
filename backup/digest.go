package backup

import (
	"context"

	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A Digest sums up the batches whose last offsets lie from From up to Next. A
// faithful copy at the original offsets has the same digests as its backup.
type Digest struct {
	From, Next int64
	Records    int64
	Sum        uint64
	// Opened is set if the sum is of the batches decompressed, because a restore compresses them anew.
	Opened bool
}

// Blank returns a digest of the same offsets with nothing added, which equals
// d once the right batches are.
func (d Digest) Blank() Digest { return Digest{From: d.From, Next: d.Next, Opened: d.Opened} }

// Add takes in a batch whose CRC has been verified. An empty one changes nothing.
func (d *Digest) Add(b batch.Batch) (err error) {
	if b.Count() == 0 {
		return nil
	}
	if d.Opened && b.Codec() != batch.None {
		decoder := decoders.Get().(*batch.Decoder)
		defer decoders.Put(decoder)
		if b, err = decoder.Recode(nil, b, batch.None); err != nil {
			return err
		}
	}
	d.Records += int64(b.Count())
	d.Sum += object.Digest(b)
	return nil
}

// Digests returns, in order, the digests of a partition that were taken at
// backup time. Only a member that the view takes part of is read, checked
// against its digest, and summed up again.
func (v *View) Digests(ctx context.Context, p connectors.Partition) ([]Digest, error) {
	var digests []Digest
	for offset := int64(0); ; {
		b, err := v.Locate(ctx, p, offset, 0)
		if b == nil || err != nil {
			return digests, err
		}
		m := &b.members[0]
		d := Digest{From: b.From, Next: b.Next, Records: m.Records, Sum: m.Digest, Opened: m.Codec != batch.None}
		if !b.holdsAll(m) {
			if d, err = b.digest(ctx, d.Blank()); err != nil {
				return nil, err
			}
		}
		digests, offset = append(digests, d), b.Next
	}
}

func (b *Block) digest(ctx context.Context, d Digest) (Digest, error) {
	c, err := b.read(ctx, b.view.repo.objects.Memory.Take(b.Bytes), asProduced) // a caller that holds chunks must not wait
	if err != nil {
		return d, err
	}
	defer c.Release()
	for one := range batch.All(c.Data) {
		if err := d.Add(one); err != nil {
			return d, err
		}
	}
	return d, nil
}
