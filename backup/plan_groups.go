package backup

import (
	"maps"
	"slices"
	"strings"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// addGroups takes commits from the last snapshot up to the selection's until, if there is one.
func (p *plan) addGroups(origins map[string]*catalog.Snapshot) error {
	sources := map[*catalog.Snapshot]map[string]bool{}
	for name, from := range origins {
		if then := p.past.then; then != nil && then.Topics[name] != nil && then.Topics[name].ID == from.Topics[name].ID {
			from = then
		}
		if sources[from] == nil {
			sources[from] = map[string]bool{}
		}
		sources[from][name] = true
	}
	groups := map[string]map[connectors.Partition]connectors.Commit{}
	for from, topics := range sources {
		for key, c := range from.Commits {
			id, group, err := catalog.ParseKey(key)
			if err != nil {
				return err
			}
			if s := p.slices[id]; s != nil && topics[id.Topic] && p.sel.wantsGroup(group) {
				if groups[group] == nil {
					groups[group] = map[connectors.Partition]connectors.Commit{}
				}
				groups[group][id] = connectors.Commit{Offset: min(max(c.Offset, s.offsets.From), s.offsets.To), Metadata: c.Metadata}
			}
		}
	}
	names := slices.Sorted(maps.Keys(groups))
	for _, name := range names {
		p.inventory.Groups = append(p.inventory.Groups, connectors.Group{Name: name, Commits: groups[name]})
	}
	if unmatched := p.sel.Groups.Unmatched(names); len(unmatched) > 0 && !p.sel.noGroups() {
		p.report.Addf(connectors.Failed, "no group with commits on the selected topics matches %s", strings.Join(unmatched, ", "))
	}
	return nil
}

func (p *plan) addACLs() {
	if !p.sel.ACLs {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(p.snapshot.ACLs)) {
		p.inventory.ACLs = append(p.inventory.ACLs, *p.snapshot.ACLs[key])
	}
	if len(p.inventory.ACLs) == 0 {
		p.report.Addf(connectors.Note, "snapshot %s holds no ACLs", p.snapshot.ID)
	}
}
