package js_test

import (
	"os/exec"
	"testing"

	"github.com/looptrace/looptrace/loop/js"
)

var nodeRules = []rule{
	{name: "ticks, then jobs, then the ticks that jobs queued", want: "t1 t2 j1 j2 t3 j3", source: `
		queueMicrotask(() => { log('j1'); process.nextTick(() => { log('t3'); queueMicrotask(() => log('j3')); }); });
		queueMicrotask(() => log('j2'));
		process.nextTick(() => { log('t1'); process.nextTick(log, 't2'); });`},
	{name: "a checkpoint follows each immediate", want: "a tick job b c", source: `
		setImmediate(() => { log('a'); setImmediate(log, 'c'); Promise.resolve('job').then(log); process.nextTick(log, 'tick'); });
		setImmediate(log, 'b');`},
	{name: "an immediate comes between two passes of timers", want: "immediate timer", exact: true, source: `
		setTimeout(() => { setTimeout(log, 0, 'timer'); setImmediate(log, 'immediate'); });`},
	{name: "endless immediates let timers run", want: "timer", source: `
		const timer = setTimeout(log, 0, 'timer');
		(function spin(n) { if (n < 100) setImmediate(spin, n + 1); })(0);`},
	{name: "odd delays are 1 ms", want: "1 0 -1 NaN 1.9 undefined 2147483648", stderr: "TimeoutOverflowWarning", source: `
		for (const ms of [1, 0, -1, NaN, 1.9, undefined, 2 ** 31]) setTimeout(log, ms, ms);`},
	{name: "delays", want: "1 20 30", exact: true, source: `for (const ms of ['30', 0, 20.7]) setTimeout(() => log(now()), ms);`},
	{name: "a handler must be a function", want: "TypeError TypeError TypeError TypeError", source: `
		for (const f of [setTimeout, setImmediate, queueMicrotask, process.nextTick]) try { f('x'); } catch (e) { log(e.name); }`},
	{name: "this is the timer", want: "true", source: `const t = setTimeout(function () { log(this === t); });`},
	{name: "clearing by object, number and either function", want: "kept", source: `
		clearInterval(setTimeout(log, 1, 'a')); clearTimeout(+setInterval(log, 1, 'b')); clearTimeout(String(setTimeout(log, 1, 'c')));
		clearImmediate(setImmediate(log, 'd')); setTimeout(log, 1, 'e').close();
		for (const junk of [undefined, null, {}, 'x', 99999]) clearTimeout(junk);
		clearImmediate(undefined); setTimeout(log, 1, 'kept');`},
	{name: "an interval clears itself", want: "1 2 3", source: `let n = 0; const t = setInterval(() => { log(++n); if (n === 3) clearInterval(t); }, 1);`},
	{name: "a job clears the interval that queued it", want: "once", source: `
		const t = setInterval(async () => { log('once'); await null; clearInterval(t); }, 1);`},
	{name: "unref", want: "true false true early end", source: `
		const t = setTimeout(log, 10000, 'never'); log(t.hasRef(), t.unref().hasRef(), t.unref().ref().hasRef()); t.unref();
		setTimeout(log, 1, 'early').unref(); setTimeout(log, 30, 'end');`},
	{name: "refresh postpones", want: "15", exact: true, source: `const t = setTimeout(() => log(now()), 10); setTimeout(() => t.refresh(), 5);`},
	{name: "refresh revives a fired timer, but not a cleared one", want: "x 1 x 2 x 3", source: `
		let n = 0;
		const t = setTimeout(v => { log(v, ++n); if (n === 1) t.refresh(); if (n === 2) setImmediate(() => t.refresh()); }, 1, 'x');
		const u = setTimeout(log, 1, 'cleared'); clearTimeout(u); u.refresh();`},

	{name: "an uncaught exception ends the script", want: "exit 1", status: 1, stderr: "Error: boom", source: `
		process.on('exit', code => log('exit', code)); setTimeout(log, 50, 'timer');
		queueMicrotask(() => { throw new Error('boom'); }); queueMicrotask(() => log('job'));`},
	{name: "a listener keeps it going", want: "a uncaughtException job b uncaughtException timer", source: `
		process.on('uncaughtException', log); setTimeout(() => { throw 'b'; }, 1); setTimeout(log, 20, 'timer');
		queueMicrotask(() => { throw 'a'; }); queueMicrotask(() => log('job'));`},
	{name: "a listener that throws", status: 7, stderr: "again", source: `
		process.on('uncaughtException', () => { throw new Error('again'); }); process.on('exit', log); throw 1;`},
	{name: "once", want: "1", status: 1, stderr: "second", source: `
		process.once('uncaughtException', e => log(e)); setImmediate(() => { throw 'second'; }); throw 1;`},
	{name: "an unhandled rejection ends the script", status: 1, stderr: "TypeError: no", source: `
		setTimeout(log, 1, 'timer'); Promise.reject(new TypeError('no'));`},
	{name: "a rejection becomes an exception", want: "ERR_UNHANDLED_REJECTION unhandledRejection undefined unhandledRejection", source: `
		process.on('uncaughtException', (e, origin) => log(e.code, origin)); Promise.reject({}); Promise.reject(new Error());`},
	{name: "a tick queued by a job handles in time", want: "x", source: `
		const p = Promise.reject('x'); queueMicrotask(() => process.nextTick(() => p.catch(log)));`},
	{name: "handled late", want: "unhandled x true caught handled true unhandled y false", source: `
		const p = Promise.reject('x');
		process.on('unhandledRejection', (r, q) => log('unhandled', r, q === p)).on('rejectionHandled', q => log('handled', q === p));
		setTimeout(() => { Promise.reject('y'); p.catch(() => log('caught')); });`},
	{name: "a listener handles its own promise and the next", want: "a b handled", source: `
		const a = Promise.reject('a'), b = Promise.reject('b');
		process.on('unhandledRejection', r => { log(r); a.catch(() => {}); b.catch(() => {}); });
		process.on('rejectionHandled', () => log('handled'));`},
	{name: "listeners run before the jobs that they queue", want: "a b job job", source: `
		process.on('unhandledRejection', r => { log(r); queueMicrotask(() => log('job')); }); Promise.reject('a'); Promise.reject('b');`},
	{name: "a pending promise keeps nothing alive", source: `new Promise(() => {}).then(log);`},

	{name: "exit cannot be caught", want: "exit 3", status: 3, source: `
		process.on('exit', code => log('exit', code)); queueMicrotask(() => log('job'));
		try { process.exit(3); } catch (e) { log('catch'); } finally { log('finally'); }`},
	{name: "exit in a job", status: 4, source: `
		process.exitCode = 4; Promise.resolve().then(() => process.exit()).catch(log); Promise.resolve('next').then(log);`},
	{name: "exitCode", want: "2", status: 5, source: `process.exitCode = 2; process.on('exit', code => { log(code); process.exitCode = 5; });`},
	{name: "exit in an exit listener", want: "first", status: 6, source: `
		process.on('exit', () => { log('first'); process.exit(6); }).on('exit', () => log('second'));`},
	{name: "nothing but jobs runs after exit", want: "job", source: `
		process.on('exit', () => { setTimeout(log, 0, 'timer'); process.nextTick(log, 'tick'); Promise.resolve('job').then(log); });`},
	{name: "beforeExit may add work", want: "before 0 timer before 0 exit", source: `
		let more = true; process.on('exit', () => log('exit'));
		process.on('beforeExit', code => { log('before', code); if (more) setTimeout(log, 1, 'timer'); more = false; });`},
	{name: "off", want: "1 b", source: `
		const a = () => log('a'); process.on('exit', a).on('exit', () => log('b')).off('exit', a); log(process.listenerCount('exit'));`},
	{name: "endless recursion is an error", want: "true", source: `
		process.on('uncaughtException', e => log(e instanceof Error)); (function f() { f(); })();`},
	{name: "a script may replace a lazy global", want: "function 1", source: `log(typeof Headers); globalThis.Headers = 1; log(Headers);`},
}

func TestNodeRules(t *testing.T) { checkRules(t, js.Node, nodeRules) }

// The expectations are only worth something if Node meets them too.
func TestNodeRulesHoldOnNode(t *testing.T) {
	for _, r := range nodeRules {
		if r.exact {
			continue
		}
		if stdout, status := runNode(t, preamble+r.source); oneLine(stdout) != r.want || status != r.status {
			t.Errorf("%s: Node gives %q and status %d, want %q and %d", r.name, stdout, status, r.want, r.status)
		}
	}
}

func runNode(t *testing.T, source string) (stdout string, status int) {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip(err)
	}
	cmd := exec.CommandContext(t.Context(), "node", "-e", source)
	cmd.Env = []string{}
	out, _ := cmd.Output()
	return string(out), cmd.ProcessState.ExitCode()
}
