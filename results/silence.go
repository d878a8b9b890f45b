package results

import "math"

// steady returns the latency that the stalls alone would have given a steady
// client at a percentile. A closed loop sends nothing in a stall, so its own
// percentiles hide it; a client that keeps asking waits for the rest of the stall.
func (t Totals) steady(percent float64) int64 {
	stalls, err := t.Stalls.Recording()
	if err != nil || t.Stalls.Count == 0 {
		return 0
	}
	bars := stalls.buckets.Distribution()
	allowed := (1 - percent/100) * float64(t.WorkerNS)
	// From the longest stall down, until the time in which a request would wait longer uses up what is allowed.
	var count, sum float64
	for i := len(bars) - 1; i >= 0; i-- {
		if bars[i].Count == 0 {
			continue
		}
		length := float64(min(bars[i].To, t.Stalls.Max))
		if count > 0 && sum-count*length >= allowed {
			break
		}
		count, sum = count+float64(bars[i].Count), sum+float64(bars[i].Count)*length
	}
	return int64(math.Max(sum-allowed, 0) / count)
}
