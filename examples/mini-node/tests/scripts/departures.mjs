// Clients that end their side of the connection before they have been answered.
import { once } from 'node:events';
import { createServer } from 'node:http';
import net from 'node:net';

let sawClose;
const routes = {
  async '/poll'(req, res) {
    req.on('error', (error) => console.log('request', error.code));
    res.on('finish', () => console.log('never'));
    await Promise.all([req, res].map((each) => new Promise((resolve) => each.on('close', resolve))));
    console.log('both closed; ended:', res.writableEnded);
    res.end('too late');
    sawClose();
  },
  '/now': (req, res) => res.end('at once'),
  '/echo'(req, res) {
    let body = '';
    req.on('data', (chunk) => (body += chunk)).on('end', () => res.end(body));
  },
};
const server = createServer((req, res) => routes[req.url](req, res));
await once(server.listen(0, 'localhost'), 'listening');

async function sendAndEnd(line, body = '') {
  const { address, port } = server.address();
  const request = `${line} HTTP/1.1\r\nHost: here\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  let reply = '';
  for await (const chunk of net.connect(port, address).end(request)) reply += chunk;
  return reply.split('\r\n').at(-1);
}

console.log(await Promise.all([sendAndEnd('GET /poll'), new Promise((resolve) => (sawClose = resolve))]));
console.log(await sendAndEnd('GET /now'));
console.log(await sendAndEnd('POST /echo', 'sent with the FIN'));
server.close(() => console.log('closed'));
