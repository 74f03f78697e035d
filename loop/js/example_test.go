package js_test

import (
	"context"
	"fmt"
	"log"

	"github.com/looptrace/looptrace/loop/js"
	"github.com/looptrace/looptrace/loop/js/quickjs"
)

func ExampleRun() {
	result, err := js.Run(context.Background(), quickjs.New(), js.Script{Name: "app.js", Source: `
		setTimeout(() => console.log('timer'));
		Promise.resolve({ kind: 'job' }).then(console.log);
		process.nextTick(console.log, 'tick');
		process.exitCode = 3;`}, js.Options{})
	fmt.Println(result.Reason, result.Status, err)
	// Output:
	// tick
	// { kind: 'job' }
	// timer
	// done 3 <nil>
}

func ExampleDefineAsync() {
	type user struct {
		Name string `json:"name"`
	}
	h, err := js.New(quickjs.New(), js.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = js.DefineAsync(h, "findUser", func(_ context.Context, id int) (user, error) {
		if id != 1 {
			return user{}, fmt.Errorf("no user %d", id)
		}
		return user{"Ann"}, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = h.Run(context.Background(), js.Script{Name: "app.js", Source: `
		findUser(1).then(console.log).then(() => findUser(2)).catch(e => console.log(e.message));`})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// { name: 'Ann' }
	// no user 2
}
