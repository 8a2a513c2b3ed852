class Point { constructor() { this.x = 1; this.y = 2; } }
class Pixel extends Point {}
const loop = { name: 'loop' };
loop.self = loop;
const range = (length) => Array.from({ length }, (_, index) => index);
const bare = (error) => Object.assign(error, { stack: `${error.name}: ${error.message}` });
const sparse = [1];
sparse[4] = 2;

console.log();
console.log('text', 1, -0, 1.5e300, 10n, NaN, true, null, undefined, Symbol('s'));
console.log([], {}, [1, 'a', [2, [3, [4]]]], { a: { b: { c: { d: 1 }, e: {} } } }, sparse);
console.log(["it's", 'a "b"', `'"`, '\'"`', 'a\nb\t\\\0\x1b', 'é😀', '\ud800'], 'lone \ud800');
console.log({ 'a-b': 1, 2: 2, [Symbol('k')]: 3, get g() { return 1; }, set s(_) {}, $x: 1 });
console.log(new Point(), new Pixel(), Point, Pixel, class {}, Object.create(null), loop);
console.log(range, () => {}, async function run() {}, function* all() {}, Object.assign(() => {}, { a: 1 }));
console.log(new Map([['a', { b: 1 }]]), new Set([1, 'x']), new Map(), new WeakMap());
console.log(new Date(0), new Date(NaN), /a+/gi, new Number(1), new String('ab'));
console.log(Promise.resolve(4), new Promise(() => {}), Object.assign([1], { extra: true }));
console.log(Buffer.from('hé'), Buffer.alloc(0), Buffer.alloc(52, 1), new Uint8Array([1, 2]));
console.log(bare(new TypeError('bad')), [bare(Object.assign(new Error('x', { cause: 1 }), { code: 'E' }))]);
console.log(new ArrayBuffer(2), Object(1n), Object(Symbol('a')));
console.log(range(6), range(7), range(30), range(120));
console.log(range(26).map((n) => 'word'.repeat(n % 3)), range(8).map((id) => ({ id })));
console.log({ text: `${'long '.repeat(16)}\nsecond line`, nested: { list: range(20) } });
for (const width of range(8)) {
  const text = 'x'.repeat(58 + width);
  console.log({ a: text }, [{ a: text.slice(2) }], new Set([text.slice(2)]));
  console.log(Object.assign(function f() {}, { a: text.slice(14) }));
}
console.log('%s is %d, %i%% %f %j %O%c!', 'n', '4', 5.9, '1.5', { a: 1 }, [1], 'color: red', 'more');
console.log('%s %s %s %s', { a: { b: 1 } }, null, { toString: () => 'own' });
console.log('100%', '%d', 5);
console.log({ [Symbol.for('nodejs.util.inspect.custom')]: () => 'custom' });
console.dir({ a: { b: { c: { d: 1 } } } }, { depth: 0 });
process.stdout.write('no newline, ');
process.stdout.write(Buffer.from('then bytes\n'));
