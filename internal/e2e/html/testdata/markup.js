const name = '</script><b>x';
const named = {
  '</script><b>x'() { let sum = 0; for (let i = 0; i < 1e7; i++) sum += i; return sum; },
};
setTimeout(named[name], 400);
setTimeout(function victim() {}, 410);
setTimeout(function thrower() { Promise.reject(new Error('<img src=missing.png onerror=console.log(1)><!--')); }, 420);
