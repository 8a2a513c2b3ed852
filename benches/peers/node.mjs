// The same servers in Node. Usage: node node.mjs MODE ADDR [UPSTREAM]
import http from 'node:http';
import net from 'node:net';
import process from 'node:process';
import { setTimeout } from 'node:timers';
import { WebSocketServer } from 'ws';

const [mode, address, upstream] = process.argv.slice(2);
const ignore = () => {};

/** @param {http.ServerResponse} res */
function hello(res) {
  res.writeHead(200, { 'Content-Type': 'text/plain', 'Content-Length': '12' }).end('Hello world!');
}

/** @returns {net.Server} */
function chat() {
  /** @type {Set<net.Socket>} */
  const clients = new Set();
  return net.createServer({ noDelay: true }, (socket) => {
    clients.add(socket);
    socket.on('error', ignore).on('close', () => clients.delete(socket));
    socket.on('data', (chunk) => {
      for (const client of clients) if (client !== socket) client.write(chunk);
    });
  });
}

/** @param {http.ServerResponse} res */
async function relay(res) {
  const body = await (await globalThis.fetch(upstream)).arrayBuffer();
  res.setHeader('Content-Type', 'application/json').end(new Uint8Array(body));
}

/** @returns {net.Server} */
function wsEcho() {
  const server = http.createServer((_req, res) => hello(res));
  new WebSocketServer({ server }).on('connection', (peer) => {
    peer.on('error', ignore).on('message', (data, binary) => peer.send(data, { binary }));
  });
  return server;
}

/** @returns {net.Server} */
function wsRoom() {
  const server = http.createServer((_req, res) => hello(res));
  const room = new WebSocketServer({ server });
  room.on('connection', (peer) => {
    peer.on('error', ignore).on('message', (data, binary) => {
      for (const other of room.clients) if (other !== peer) other.send(data, { binary });
    });
  });
  return server;
}

/** @type {Record<string, () => net.Server>} */
const servers = {
  http: () => http.createServer({ keepAliveTimeout: 120000 }, (_req, res) => hello(res)),
  delayed: () => http.createServer((_req, res) => setTimeout(hello, 3000, res)),
  echo: () => net.createServer({ noDelay: true }, (socket) => socket.on('error', ignore).pipe(socket)),
  chat,
  upstream: () => http.createServer((_req, res) => relay(res)),
  ws: wsEcho,
  'ws-room': wsRoom,
};

const [host, port] = address.split(':');
servers[mode]().listen({ host, port: Number(port), backlog: 4096 });
