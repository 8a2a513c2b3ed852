process.on('unhandledRejection', (reason) => console.log('unhandled', reason));
process.on('uncaughtException', (error) => console.log('uncaught', error.message));

const byTick = Promise.reject('handled by a tick that a promise queued');
Promise.resolve().then(() => process.nextTick(() => byTick.catch(console.log)));
console.log(Promise.reject('printed, but never handled'));
(async () => {
  await null;
  throw 'from an async function';
})();
setImmediate(() => {
  queueMicrotask(() => {
    throw new Error('from a microtask');
  });
});
