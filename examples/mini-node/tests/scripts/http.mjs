import { once } from 'node:events';
import { createServer } from 'node:http';
import net from 'node:net';

const code = (attempt) => {
  try {
    attempt();
  } catch (error) {
    return error.code;
  }
};
let clientLeft;

const routes = {
  '/head?q=1'(req, res) {
    res.statusCode = 201;
    res.setHeader('X-One', 'old').setHeader('x-one', 1).setHeader('X-Many', ['a', 'b']).setHeader('X-Gone', 'x');
    res.removeHeader('x-gone');
    console.log(req.method, req.httpVersion, req.headers['x-name'], req.socket.remoteAddress, res.getHeader('x-many'));
    console.log(code(() => res.setHeader('X-Bad', 'a\r\nb: c')), code(() => res.setHeader('a b', 'c')));
    res.setHeader('X-Name', req.headers['x-name']).end();
    console.log(code(() => res.setHeader('X-Late', '1')), res.headersSent, res.writableEnded);
  },
  '/text'(req, res) {
    let body = '';
    req.setEncoding('utf8').on('data', (text) => (body += text));
    req.on('end', () => res.writeHead(200, 'OK', { 'Content-Type': req.headers['content-type'] }).end(body));
  },
  '/pipe': (req, res) => req.pipe(res),
  async '/late'(req, res) {
    await new Promise((resolve) => setTimeout(resolve, 2));
    for await (const chunk of req) res.write(chunk);
    res.end('!');
  },
  '/events'(req, res) {
    req.on('end', () => console.log('request end'));
    res.on('finish', () => console.log('finish')).end('done');
    console.log(code(() => res.write(5)));
  },
  '/forever'(req, res) {
    const ticker = setInterval(() => res.write('tick'), 1);
    req.on('close', () => clientLeft(clearInterval(ticker)));
  },
  '/moved': (req, res) => res.writeHead(302, { Location: '/missing' }).end(),
  '/missing': (req, res) => res.writeHead(404).end('{'),
};

const server = createServer().on('request', (req, res) => routes[req.url](req, res));
server.once('connection', (socket) => console.log('connection', socket.remoteAddress));
await once(server.listen(0, '127.0.0.1'), 'listening');
const { port } = server.address();
const call = (path, options) => fetch(`http://127.0.0.1:${port}${path}`, options);
const post = (path, body, headers) => call(path, { method: 'POST', body, headers });

const head = await call('/head?q=1', { headers: { 'X-Name': 'Zoë' } });
console.log(head.status, head.statusText, head.ok, [...head.headers].filter(([name]) => name.startsWith('x-')));
console.log([await head.text()], head.headers.get('absent'), await head.text().catch((error) => error.name));

const json = await post('/text', JSON.stringify({ long: '€'.repeat(1e5) }), { 'Content-Type': 'application/json' });
console.log(json.headers.get('Content-Type'), (await json.json()).long === '€'.repeat(1e5));

const bytes = Buffer.concat(Array(4096).fill(Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))));
const piped = Buffer.from(await (await post('/pipe', bytes)).arrayBuffer());
console.log('bytes unchanged:', piped.toString('base64') === bytes.toString('base64'));
console.log(await (await post('/late', 'read late')).text());
console.log(await (await call('/events')).text());

const missing = await call('/moved');
console.log(missing.status, missing.ok, missing.url.endsWith('/missing'), await missing.json().catch((error) => error.name));

const leaver = net.connect(port, '127.0.0.1');
leaver.write('GET /forever HTTP/1.1\r\nHost: here\r\n\r\n');
await once(leaver, 'data');
const refused = await fetch(`http://127.0.0.1:${leaver.localPort}/`).catch((error) => error);
console.log(refused.name, refused.message, refused.cause.code, await fetch('nonsense').catch((error) => error.name));
leaver.destroy();
await new Promise((resolve) => (clientLeft = resolve));

globalThis.unread = await call('/missing');
server.close(() => console.log('closed'));
