const after = (start) => new Promise(start);

await after((done) => setTimeout((...args) => done(console.log('arguments', args)), '1', 'a', 'b'));
await after((done) => setImmediate((word) => done(console.log(word)), 'immediate'));
await after((done) => process.nextTick((word) => done(console.log(word)), 'tick'));

clearTimeout(setTimeout(() => console.log('cleared')));
clearTimeout(+setTimeout(() => console.log('cleared by number')));
clearInterval(setTimeout(() => console.log('cleared as an interval')));
clearImmediate(setImmediate(() => console.log('cleared immediate')));
clearTimeout(undefined);

await after((done) => {
  let count = 0;
  setInterval(function () {
    console.log('interval', ++count);
    if (count === 3) done(clearInterval(this));
  }, -5);
});
await after((done) => {
  let count = 0;
  const timer = setTimeout(() => (++count === 2 ? done(console.log('refreshed')) : timer.refresh()));
});
try {
  setTimeout('code');
} catch (error) {
  console.log(error.code);
}

console.log(setInterval(() => console.log('never'), 1e6).unref().hasRef());
console.log(setTimeout(() => console.log('referenced again'), 5).unref().ref().hasRef());
process.on('exit', (code) => console.log('exit', code));
