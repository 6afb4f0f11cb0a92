package generate

import (
	"math/rand/v2"
	"strconv"
)

var (
	statuses = []string{"new", "paid", "shipped", "cancelled"}
	cities   = []string{"Lisbon", "Oslo", "Nairobi", "Osaka", "Lima", "Toronto", "Pune", "Perth"}
	products = []string{"anchor", "buoy", "compass", "flare", "lantern", "oar", "rope", "whistle"}
)

// order appends the key and the value of the order with the given id.
func order(key, value []byte, seed uint64, id int64) (_, _ []byte) {
	var random rand.PCG
	random.Seed(seed, uint64(id))
	below := func(n int) int64 { return int64(random.Uint64() % uint64(n)) }
	number := func(before string, n int64) { value = strconv.AppendInt(append(value, before...), n, 10) }
	word := func(before string, words []string) {
		value = append(append(value, before...), words[below(len(words))]...)
	}
	customer := below(10_000)
	number(`{"id":`, id)
	number(`,"customer":"customer-`, customer)
	number(`","email":"customer-`, customer)
	word(`@example.com","status":"`, statuses)
	word(`","address":{"city":"`, cities)
	number(`","postcode":"`, 10_000+below(90_000))
	word(`"},"item":"`, products)
	number(`","quantity":`, 1+below(9))
	number(`,"total":`, below(500))
	number(`.`, 10+below(90))
	return strconv.AppendInt(append(key, "customer-"...), customer, 10), append(value, '}')
}
