// Package ratelimit limits how often each of many callers may do something.
package ratelimit

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Off is the text of the zero Rate.
const Off = "off"

// A Rate allows Count events at once, and gives them back evenly over Per. The
// zero Rate allows everything.
type Rate struct {
	Count int
	Per   time.Duration
}

var units = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

// ParseRate reads "10/s", "60/m", "500/h", "1000/d", "5/30s" or "off".
func ParseRate(text string) (Rate, error) {
	if text == Off {
		return Rate{}, nil
	}
	number, period, _ := strings.Cut(text, "/")
	count, _ := strconv.Atoi(number)
	per, isUnit := units[period]
	if !isUnit {
		per, _ = time.ParseDuration(period)
	}
	// What cannot be read is zero by now, and what overflows is too large.
	if count <= 0 || count > 1e9 || per <= 0 {
		return Rate{}, fmt.Errorf("%.40q is not a rate such as 10/s, 60/m, 500/h, 1000/d or 5/30s, or %s", text, Off)
	}
	return Rate{count, per}, nil
}

// IsZero reports whether r sets no limit.
func (r Rate) IsZero() bool { return r == Rate{} }

// String returns the text that ParseRate reads.
func (r Rate) String() string {
	if r.IsZero() {
		return Off
	}
	for unit, per := range units {
		if r.Per == per {
			return fmt.Sprintf("%d/%s", r.Count, unit)
		}
	}
	return fmt.Sprintf("%d/%v", r.Count, r.Per)
}
