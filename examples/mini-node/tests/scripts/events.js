const EventEmitter = require('node:events');

class Bell extends EventEmitter {}
const bell = new Bell();
const second = () => console.log('second');
bell.on('ring', function (...args) {
  console.log('first', args, this === bell);
  bell.off('ring', second);
});
bell.on('ring', second).once('ring', () => console.log('once'));
bell.prependListener('ring', () => console.log('before'));
console.log(bell.listenerCount('ring'), bell.emit('ring', 1, 2), bell.emit('ring'), bell.emit('other'));

bell.once('gone', second).removeListener('gone', second);
bell.on('__proto__', second).emit('__proto__');
console.log(bell.eventNames(), bell.removeAllListeners().eventNames());

for (const attempt of [() => bell.emit('error', 'text'), () => bell.emit('error', new RangeError()), () => bell.on('x')]) {
  try {
    attempt();
  } catch (error) {
    console.log(error.name, error.code);
  }
}
EventEmitter.once(bell, 'done').then(console.log);
bell.emit('done', 'value');
console.log(EventEmitter.EventEmitter === EventEmitter);
