// What the tests start, all on loopback: the server, Redis, nginx, a faulty network and Chromium.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';

/** @import { TestContext } from 'node:test' */

/** How long a test waits for what should happen, on a machine that is very busy. */
export const PATIENCE_MS = 60_000;
const HOST = '127.0.0.1';
const PROGRAM = process.env.CHAT_ROOMS ?? fileURLToPath(new URL('../../../../target/debug/chat-rooms', import.meta.url));

/** The path of a program, if it is installed. @param {string} name */
export function find(name) {
  const folders = [...(process.env.PATH ?? '').split(path.delimiter), '/usr/sbin'];
  return folders.map((folder) => path.join(folder, name)).find((file) => fs.existsSync(file));
}

export const CHROMIUM = process.env.CHROMIUM ?? find('chromium');

export function launchBrowser() {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  // Chromium's sandbox cannot run as root.
  return chromium.launch({ executablePath: CHROMIUM, args, chromiumSandbox: process.getuid?.() !== 0 });
}

/** @param {string} what @param {() => unknown} isSo */
export async function waitUntil(what, isSo) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await isSo()); await sleep(25)) {
    if (Date.now() > deadline) throw new Error(`it never came about that ${what}`);
  }
}

/** @param {net.Server} server */
async function listen(server) {
  await once(server.listen(0, HOST), 'listening');
  return /** @type {net.AddressInfo} */ (server.address()).port;
}

/** For a server that must come back on the same port, or cannot be given port 0. */
async function freePort() {
  const server = net.createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

/** Starts a server that ends with the test. @param {TestContext} t @param {number} port @param {string[]} command */
async function startProcess(t, port, [program, ...args]) {
  /** @type {import('node:child_process').ChildProcess} */
  let child;
  const server = {
    port,
    async start() {
      child = spawn(program, args, { stdio: ['ignore', 'ignore', 'inherit'], env: { RUST_LOG: 'error' } });
      await waitUntil(`${program} listens`, () => {
        const probe = net.connect(port, HOST);
        return once(probe, 'connect').then(() => probe.destroy(), () => false);
      });
    },
    /** @param {NodeJS.Signals} signal */
    async stop(signal = 'SIGKILL') {
      if (child.kill(signal)) await once(child, 'exit');
    },
  };
  t.after(() => server.stop());
  await server.start();
  return server;
}

/** @param {string} password */
export function passwordOptions(password) {
  return ['--password-hash', execFileSync(PROGRAM, ['--hash-password'], { input: password }).toString()];
}

/** @param {TestContext} t @param {string[]} options */
export async function startChat(t, options = []) {
  const [terminalPort, port] = [await freePort(), await freePort()];
  const server = await startProcess(t, port, [PROGRAM, `${HOST}:${terminalPort}`, '--web', `${HOST}:${port}`, ...options]);
  return {
    ...server,
    /** A user on a terminal, who has answered the prompts with these. @param {string[]} answers */
    async terminal(...answers) {
      const socket = net.connect(terminalPort, HOST);
      /** @type {string[]} */
      const lines = [];
      readline.createInterface(socket).on('line', (line) => lines.push(line)).on('error', () => {});
      t.after(() => socket.destroy());
      const say = (/** @type {string} */ line) => socket.write(`${line}\n`);
      const hears = (/** @type {string} */ line) => waitUntil(`a terminal hears ${line}`, () => lines.includes(line));
      answers.forEach(say);
      await hears('* You are in lobby.');
      return { lines, say, hears };
    },
  };
}

/** @param {TestContext} t */
export async function startRedis(t) {
  const port = await freePort();
  return startProcess(t, port, [find('redis-server') ?? '', '--bind', HOST, '--port', `${port}`, '--save', '']);
}

/** Serves the chat over TLS under /chat/, with the README's `location`. @param {TestContext} t @param {number} upstream */
export async function startProxy(t, upstream) {
  const [folder, port] = [fs.mkdtempSync(path.join(os.tmpdir(), 'chat-proxy-')), await freePort()];
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost';
  execFileSync('openssl', request.split(' '), { cwd: folder, stdio: 'ignore' });
  const readme = fs.readFileSync(new URL('../../README.md', import.meta.url), 'utf8');
  fs.writeFileSync(path.join(folder, 'nginx.conf'), `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
      server {
        listen ${HOST}:${port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        ${readme.match(/```nginx\n([^`]*)```/)?.[1].replace(':8081', `:${upstream}`)}
      }
    }`);
  return startProcess(t, port, [find('nginx') ?? '', '-p', folder, '-c', 'nginx.conf', '-e', 'error.log']);
}

/** A relay that stands for the network between a browser and `upstream`. @param {TestContext} t @param {number} upstream */
export async function startNetwork(t, upstream) {
  /** @type {{from: net.Socket, to: net.Socket}[]} */
  let flows = [];
  /** @type {net.Socket[]} */
  const sockets = [];
  let isHolding = false;
  const server = net.createServer((near) => {
    const far = net.connect(upstream, HOST);
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.push(from.on('error', () => to.destroy()));
      flows.push({ from, to });
      if (!isHolding) from.pipe(to);
    }
  });
  t.after(() => {
    server.close();
    sockets.forEach((socket) => socket.destroy());
  });
  return {
    port: await listen(server),
    /** Lets nothing through, and tells nobody. */
    hold() {
      isHolding = true;
      flows.forEach(({ from, to }) => from.unpipe(to));
    },
    /** Lets through what has waited. */
    release() {
      isHolding = false;
      flows.forEach(({ from, to }) => from.pipe(to));
    },
    /** What is being held never arrives, as when a phone changes networks. */
    forget() {
      flows = [];
    },
  };
}
