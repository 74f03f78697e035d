package loop_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/looptrace/looptrace/loop"
)

func Example() {
	l := loop.New(loop.Options{})
	l.SetTimeout(time.Millisecond, func() {
		l.SetImmediate(func() { fmt.Println("next task") })
		l.QueueJob(func() { fmt.Println("job") })
		fmt.Println("timer")
	})
	fmt.Println(l.Run(context.Background()))
	// Output:
	// timer
	// job
	// next task
	// <nil>
}

func ExampleGo() {
	l := loop.New(loop.Options{})
	lookUp := func(name string) *loop.Promise[string] {
		return loop.Go(l, func(context.Context) (string, error) { return strings.ToUpper(name), nil })
	}
	loop.Then(loop.All(l, lookUp("ann"), lookUp("bob")), func(names []string) (int, error) { return fmt.Println(names) })
	fmt.Println(l.Run(context.Background()))
	// Output:
	// [ANN BOB]
	// <nil>
}

func ExampleLoop_Post() {
	l := loop.New(loop.Options{})
	release := l.Hold()
	go func() {
		defer release()
		l.Post(context.Background(), func() { fmt.Println("on the loop") })
	}()
	fmt.Println(l.Run(context.Background()))
	// Output:
	// on the loop
	// <nil>
}
