// Hello over HTTP. Usage: hello.js [HOST:PORT]
const http = require('http');

const [host, port] = (process.argv[2] ?? '127.0.0.1:8000').split(':');

const server = http.createServer((req, res) => {
  res.setHeader('Content-Type', 'text/plain');
  res.end('Hello world!');
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
