package connectors

// Merge takes in the positions that moved. A zero Position is a source's word
// that the partition is gone for good, and removes it.
func (ps Positions) Merge(moved Positions) {
	for p, at := range moved {
		if ps[p] = at; at == (Position{}) {
			delete(ps, p)
		}
	}
}
