// `GET /comments/:id` in plain Node, with the same settings: no framework, cache-aside, and a hit
// sent as it is stored. It does none of the work that keeps a deleted comment from coming back.

import { createServer } from 'node:http';
import { env } from 'node:process';
import { Redis } from 'ioredis';
import { createPool } from 'mysql2/promise';

const redis = new Redis({
  host: env.REDIS_HOST,
  port: Number(env.REDIS_PORT),
  enableAutoPipelining: env.AUTO_PIPELINING === 'yes',
});
const database = createPool({
  host: env.DB_HOST,
  port: Number(env.DB_PORT),
  user: env.DB_USERNAME,
  password: env.DB_PASSWORD,
  database: env.DB_NAME,
});

/**
 * @param {string} id
 * @returns {Promise<string | null>} The comment as JSON.
 */
async function find(id) {
  const cached = await redis.get(`peer:${id}`);
  if (cached) return cached;
  const [rows] = await database.execute('SELECT id, content, created_at FROM comments WHERE id = ?', [id]);
  const [row] = /** @type {import('mysql2').RowDataPacket[]} */ (rows);
  if (!row) return null;
  const json = JSON.stringify({ ...row, created_at: new Date(row.created_at) });
  await redis.set(`peer:${id}`, json, 'EX', 60);
  return json;
}

createServer(async (req, res) => {
  const id = /^\/comments\/(\d+)$/.exec(req.url ?? '')?.[1];
  const json = id ? await find(id) : null;
  res.statusCode = json ? 200 : 404;
  res.setHeader('Content-Type', 'application/json; charset=utf-8');
  res.end(json ?? '{"error":"not found"}');
}).listen(Number(env.APP_PORT), '127.0.0.1');
