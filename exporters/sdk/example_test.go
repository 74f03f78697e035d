package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/looptrace/looptrace/exporters/sdk"
	"github.com/looptrace/looptrace/instrument"
	"github.com/looptrace/looptrace/loop"
)

// A task that is posted with a request's context appears in the request's trace.
func Example() {
	// What the service already has. Any SpanExporter will do.
	spans := tracetest.NewInMemoryExporter()
	res := resource.NewSchemaless(attribute.String("service.name", "shop"))
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans), sdktrace.WithResource(res)).Tracer("shop")

	rec := instrument.New(instrument.WithExporter(sdk.New(spans, res)))
	l := loop.New(loop.Options{Recorder: rec})

	ctx, request := tracer.Start(context.Background(), "checkout")
	l.Post(ctx, func() {
		_, query := tracer.Start(l.Context(), "query")
		query.End()
	})
	err := l.Run(context.Background())
	request.End()
	if err := errors.Join(err, rec.Close()); err != nil {
		log.Fatal(err)
	}

	kinds := map[trace.SpanID]string{}
	for _, s := range spans.GetSpans() {
		kinds[s.SpanContext.SpanID()], _, _ = strings.Cut(s.Name, " ")
	}
	for _, s := range spans.GetSpans() {
		if kind := kinds[s.SpanContext.SpanID()]; kind == "query" || kind == "eventloop.task" {
			fmt.Println(kind, "is a child of", kinds[s.Parent.SpanID()])
		}
	}
	// Unordered output:
	// eventloop.task is a child of checkout
	// query is a child of eventloop.task
}
