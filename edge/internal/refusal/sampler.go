package refusal

import (
	"sync"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
)

const summaryDelay = 5 * time.Second

// A sampler lets refusals be written down at a bounded rate, and has the rest
// summarized. Each reason has its own allowance, so a flood of one cannot hide another.
type sampler struct {
	rate      ratelimit.Rate
	summarize func(reason Reason, suppressed int)

	allowances ratelimit.Limiter[Reason]
	mu         sync.Mutex
	suppressed map[Reason]int
}

func newSampler(rate ratelimit.Rate, summarize func(Reason, int)) *sampler {
	return &sampler{rate: rate, summarize: summarize, suppressed: make(map[Reason]int)}
}

func (s *sampler) admit(reason Reason) bool {
	if s.allowances.Take(reason, s.rate, 1) == 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.suppressed[reason]++; s.suppressed[reason] == 1 {
		time.AfterFunc(summaryDelay, func() { s.summarize(reason, s.reset(reason)) })
	}
	return false
}

func (s *sampler) reset(reason Reason) (suppressed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	suppressed, s.suppressed[reason] = s.suppressed[reason], 0
	return suppressed
}
