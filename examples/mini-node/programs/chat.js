// Whatever one client sends, all the others get. Usage: chat.js [HOST:PORT]
const net = require('net');

const [host, port] = (process.argv[2] ?? '127.0.0.1:8080').split(':');
const clients = new Set();

const server = net.createServer((socket) => {
  clients.add(socket);
  console.log(`${clients.size} here`);

  socket.on('data', (data) => {
    for (const client of clients) {
      if (client !== socket && client.writable) client.write(data);
    }
  });
  socket.on('error', (error) => console.error(error.message));
  socket.on('close', () => {
    clients.delete(socket);
    console.log(`${clients.size} here`);
  });
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
