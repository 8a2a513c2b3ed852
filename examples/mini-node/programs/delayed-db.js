// Each request waits 3 s for a "database", and so do a thousand at once. Usage: delayed-db.js [HOST:PORT]
const http = require('http');

const [host, port] = (process.argv[2] ?? '127.0.0.1:8000').split(':');

/** @param {(row: string) => void} done */
function queryDatabase(done) {
  setTimeout(() => done('Hello world!'), 3000);
}

const server = http.createServer((req, res) => {
  queryDatabase((row) => {
    res.writeHead(200, { 'Content-Type': 'text/plain' });
    res.end(row);
  });
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
