// Optimizes some functions, prints the size of V8's code space, and waits for its input to end.
for (let k = 0; k < 200; k++) {
  const step = new Function("n", `let a = ${k}; for (let i = 0; i < n; i++) a = (a * 31 + i) | 0; return a`);
  for (let i = 0; i < 200; i++) step(1000);
}
const code = require("v8").getHeapSpaceStatistics().find((s) => s.space_name === "code_space");
console.log("ready", process.pid, code.space_size);
process.stdin.resume();
