// There is one thread. After a request for /block, nobody is answered again. Usage: blocked.js [HOST:PORT]
const http = require('http');

const [host, port] = (process.argv[2] ?? '127.0.0.1:8000').split(':');

const server = http.createServer((req, res) => {
  if (req.url === '/block') {
    console.log('blocking');
    while (true) {
      // The loop cannot turn until this handler returns.
    }
  }
  res.end('Hello world!');
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
