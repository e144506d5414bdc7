//go:build faults && linux

package faults

import (
	"math/rand/v2"
	"time"
)

type weighted[T any] struct {
	weight int
	value  T
}

func pickWeighted[T any](random *rand.Rand, choices []weighted[T]) T {
	var tickets []T
	for _, choice := range choices {
		for range choice.weight {
			tickets = append(tickets, choice.value)
		}
	}
	return pick(random, tickets)
}

func pick[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
