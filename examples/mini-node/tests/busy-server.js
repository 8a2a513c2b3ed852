// Uses every binding that a request can reach, so that a leak in any of them shows.
const http = require('http');

const routes = {
  '/hello': (req, res) => res.end('done.'),
  '/headers': (req, res) => res.writeHead(200, { 'X-Host': req.headers.host }).end('done.'),
  '/body': (req, res) => req.on('data', () => {}).on('end', () => res.end(Buffer.from('done.'))),
  '/tick': (req, res) => process.nextTick(() => res.on('finish', () => req.url).end('done.')),
  '/immediate': (req, res) => setImmediate(() => res.end('done.')),
  '/timer': (req, res) => res.end('done.', clearTimeout.bind(null, +setTimeout(() => {}, 1e6))),
  '/caught': (req, res) => Promise.reject(req).catch(() => res.end('done.')),
  '/fetch': async (req, res) => res.end(await (await fetch(`http://${req.headers.host}/hello`)).text()),
};

const server = http.createServer((req, res) => routes[req.url](req, res));
server.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${server.address().port}`));
