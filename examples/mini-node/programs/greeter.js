// Greets each TCP client, and hangs up. Usage: greeter.js [HOST:PORT]
const net = require('net');

const [host, port] = (process.argv[2] ?? '127.0.0.1:8000').split(':');

const server = net.createServer((socket) => {
  socket.on('error', (error) => console.error(error.message));
  socket.resume();
  socket.write('hello\n');
  socket.end('world\n');
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
