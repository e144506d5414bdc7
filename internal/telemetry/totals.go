package telemetry

import "github.com/prometheus/client_golang/prometheus"

// These hold one metric each, so that reading it costs no whole scrape.
var callsAlone, streamsAlone = alone(calls), alone(OpenStreams)

func alone(metric prometheus.Collector) prometheus.Gatherer {
	r := prometheus.NewRegistry()
	r.MustRegister(metric)
	return r
}

// CountCalls returns how many calls this process has ended, and how many of
// them in an error or a tool's error.
func CountCalls() (all, failures uint64) {
	families, _ := callsAlone.Gather() // fails only for metrics that contradict each other
	for _, family := range families {
		for _, series := range family.GetMetric() {
			count := series.GetHistogram().GetSampleCount()
			all += count
			for _, label := range series.GetLabel() {
				if result := outcome(label.GetValue()); label.GetName() == "outcome" && (result == failed || result == toolFailed) {
					failures += count
				}
			}
		}
	}
	return all, failures
}

// CountOpenStreams reads OpenStreams.
func CountOpenStreams() uint32 {
	families, _ := streamsAlone.Gather() // a lone gauge is always there
	return uint32(families[0].GetMetric()[0].GetGauge().GetValue())
}
