import { once } from 'node:events';
import net from 'node:net';

const HOST = '127.0.0.1';

async function serve(onSocket, options = {}) {
  const server = net.createServer(options, (socket) => {
    server.close();
    onSocket(socket);
  });
  await once(server.listen(0, HOST), 'listening');
  return net.connect({ port: server.address().port, host: HOST });
}

async function readAll(socket) {
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk));
  await once(socket, 'close');
  return Buffer.concat(chunks);
}

{
  const client = await serve((socket) => socket.end('hi'));
  for (const event of ['connect', 'data', 'end', 'finish', 'close']) client.on(event, (...args) => console.log(event, args));
  await once(client, 'close');
  console.log(client.destroyed, client.writable);
}
{
  const sent = Buffer.concat(Array(16384).fill(Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))));
  const client = await serve((socket) => socket.pipe(socket));
  const echoed = await readAll(client.end(sent));
  console.log('4 MiB of every byte come back unchanged:', echoed.toString('base64') === sent.toString('base64'));
}
{
  // Each piece is sent when the one before has arrived, so a character is split across reads.
  const bytes = Buffer.from('a😀b');
  const client = await serve((socket) => {
    socket.write(bytes.subarray(0, 3));
    socket.once('data', () => socket.end(bytes.subarray(3)));
  });
  client.setEncoding('utf8').once('data', () => client.write('more'));
  client.on('data', (text) => console.log([text]));
  await once(client, 'close');
}
{
  let finished;
  const hasSent = new Promise((resolve) => (finished = resolve));
  const client = await serve((socket) => socket.end('kept for a late reader', finished));
  await hasSent;
  for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
  for await (const chunk of client) console.log(`${chunk}`);
}
{
  const answerLater = (socket) => socket.resume().on('end', () => setImmediate(() => socket.end('half open')));
  console.log(`${await readAll((await serve(answerLater, { allowHalfOpen: true })).end())}`);
}
{
  const client = await serve((socket) => socket.on('error', () => {}).resume());
  await once(client, 'connect');
  await new Promise((resolve) => client.write('x', resolve));
  await new Promise((resolve) => client.setTimeout(5, resolve));
  client.end().write('too late');
  console.log((await once(client, 'error'))[0].code);
}
{
  const client = await serve((socket) => socket.destroy());
  console.log('destroyed:', await readAll(client));
}
{
  const first = net.Server().listen(0, HOST);
  await once(first, 'listening');
  const { port, family } = first.address();
  const [busy] = await once(net.createServer().listen(port, HOST), 'error');
  console.log(family, busy.code, busy.syscall, busy.port === port);

  // A port that is in use by a client has no listener, and no other test can take it.
  const held = net.connect(port, HOST);
  await once(held, 'connect');
  const refused = net.connect(held.localPort, HOST).on('error', (error) => console.log(error.code));
  await new Promise((resolve) => refused.on('close', (hadError) => resolve(console.log('close', hadError))));
  held.destroy();
  await once(first.close(), 'close');
  console.log(first.address(), (await new Promise((resolve) => first.close(resolve))).code);
}

// Nobody reads these, and yet the program ends.
(await serve((socket) => socket.unref())).unref();
(await serve((socket) => socket.end('unread'))).end();
