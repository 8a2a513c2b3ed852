// Answers with a to-do that it fetches from another server. Usage: upstream.mjs HOST:PORT URL
import http from 'node:http';

const [address, url] = process.argv.slice(2);
if (!url) {
  console.error('Usage: upstream.mjs HOST:PORT URL');
  process.exit(2);
}
const [host, port] = address.split(':');

const server = http.createServer(async (req, res) => {
  try {
    const answer = await fetch(url);
    if (!answer.ok) throw new Error(`status ${answer.status}`);
    const todo = await answer.json();
    res.writeHead(200, { 'Content-Type': 'application/json' });
    res.end(JSON.stringify({ title: todo.title }));
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    res.writeHead(502, { 'Content-Type': 'text/plain' });
    res.end(`The upstream failed: ${message}`);
  }
});

server.listen(Number(port), host, () => {
  const bound = /** @type {import('net').AddressInfo} */ (server.address());
  console.log(`listening on ${host}:${bound.port}`);
});
