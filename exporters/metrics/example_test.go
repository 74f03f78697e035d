package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/looptrace/looptrace/exporters/metrics"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/loop"
)

// An observer measures every turn, although the recorder keeps only slow ones.
func Example() {
	reader := sdkmetric.NewManualReader()
	measure, err := metrics.New(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	if err != nil {
		log.Fatal(err)
	}
	rec := instrument.New(instrument.WithObserver(measure), instrument.WithKeepSlow(0))

	l := loop.New(loop.Options{Recorder: rec})
	for range 3 {
		l.SetImmediate(func() {})
	}
	var collected metricdata.ResourceMetrics
	if err := errors.Join(l.Run(context.Background()), rec.Close(), reader.Collect(context.Background(), &collected)); err != nil {
		log.Fatal(err)
	}
	turns := collected.ScopeMetrics[0].Metrics[0]
	fmt.Println(turns.Name, turns.Data.(metricdata.Histogram[float64]).DataPoints[0].Count)
	// Output: eventloop.turn.duration 3
}
