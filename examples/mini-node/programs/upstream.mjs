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
    res.writeHead(502, { 'Content-Type': 'text/plain' });
    res.end(`The upstream failed: ${error.cause?.code ?? error.message}`);
  }
});

server.listen(port, host, () => console.log(`listening on ${host}:${server.address().port}`));
