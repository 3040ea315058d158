package shop

import (
	"errors"
	"sort"
)

const query = `
SELECT name FROM items
WHERE owner = ?`

type Item struct {
	Name  string `json:"name"`
	Cents int
}

// Cheapest doesn't keep the order of its argument.
func Cheapest(items []Item) (Item, error) {
	switch len(items) {
	case 0:
		return Item{}, errors.New("no items")
	default:
		sort.Slice(items, func(i, j int) bool {
			return items[i].Cents < items[j].Cents
		})
	}
	return items[0], nil
}
