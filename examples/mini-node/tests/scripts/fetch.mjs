import { once } from 'node:events';
import { createServer } from 'node:http';

const COMPRESSED = {
  gzip: 'H4sIAAAAAAAAA8vITM9QKE8sSS0CANxWsIkKAAAA',
  deflate: 'eJzLyEzPUChPLEktAgAVCgPk',
  br: 'GwkA+KVBztDSxCrxQhs=',
};
const MIB = Buffer.alloc(1024 * 1024);
let streaming;

const server = createServer(async (req, res) => {
  const name = req.url.slice(1);
  if (name in COMPRESSED) res.setHeader('Content-Encoding', name).end(Buffer.from(COMPRESSED[name], 'base64'));
  if (name === 'method') res.end(req.method);
  if (name === 'latin1') res.setHeader('Content-Type', 'text/plain; charset=latin1').end(Buffer.from([0xe9]));
  if (name === 'stream') (streaming = res).write('first');
  if (name === 'large') {
    for (let count = 0; count < 70; count++) if (!res.write(MIB)) await once(res, 'drain');
    res.end();
  }
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const host = `127.0.0.1:${server.address().port}`;
const call = (path, options) => fetch(`http://${host}/${path}`, options);

for (const coding in COMPRESSED) console.log(coding, await (await call(coding)).text());
console.log(await (await call('method', { method: 'post' })).text());
console.log('always UTF-8:', (await (await call('latin1')).text()) === '\uFFFD');
console.log(await fetch(`http://user:word@${host}/method`).catch((error) => error.name));
console.log((await (await call('large')).arrayBuffer()).byteLength / MIB.length, 'MiB');

// Each piece arrives as it is sent.
for await (const chunk of (await call('stream')).body) {
  console.log(chunk instanceof Uint8Array, `${Buffer.from(chunk)}`);
  if (!streaming.writableEnded) streaming.end('second');
}

// Leaving the loop hangs up.
const endless = await call('stream');
const ticker = setInterval(() => streaming.write('tick'), 1);
const hungUp = once(streaming, 'close');
for await (const chunk of endless.body) if (chunk.length > 0) break;
await hungUp;
clearInterval(ticker);
console.log('hung up', endless.bodyUsed);

const cut = await call('stream');
streaming.destroy();
console.log(await cut.text().catch((error) => `${error.name}: ${error.message}`));
server.close();
