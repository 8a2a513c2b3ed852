// The page in Chromium, served by the real program on SQLite. Requests to the CDN never leave the
// browser: they are answered from the same versions in node_modules, or made to fail.
//
// It uses the debug build, or the program that COMMENTS names, and the chromium on PATH or in CHROMIUM.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import process from 'node:process';
import { createInterface } from 'node:readline';
import { after, test } from 'node:test';

import { chromium } from 'playwright-core';

/** @typedef {import('playwright-core').Route} Route */
/** @typedef {import('playwright-core').Page} Page */

const HERE = import.meta.dirname;
const PROGRAM = path.resolve(process.env.COMMENTS ?? path.join(HERE, '../../../../target/debug/comments'));
const CDN_FILE = /^https:\/\/cdn\.jsdelivr\.net\/npm\/(.+)@([\d.]+)\/(.+)$/;
/** A page that showed this as HTML would lose the tags. */
const COMMENT = '<b>high</b> tide';

const folders = (process.env.PATH ?? '').split(path.delimiter);
const executablePath = process.env.CHROMIUM ?? folders.map((it) => path.join(it, 'chromium')).find(existsSync);
assert(executablePath, 'install chromium, or name a browser in CHROMIUM');
const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid?.() !== 0, // As root, it does not start with one.
  args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
});
after(() => browser.close());

/** Answers as the CDN would. @type {(route: Route, addition?: string) => Promise<void>} */
function fromNodeModules(route, addition = '') {
  const [, name, version, file] = CDN_FILE.exec(route.request().url()) ?? assert.fail(route.request().url());
  const read = (/** @type {string} */ part) => readFileSync(path.join(HERE, 'node_modules', name, part), 'utf8');
  assert.equal(JSON.parse(read('package.json')).version, version);
  const contentType = `text/${file.endsWith('.css') ? 'css' : 'javascript'}; charset=utf-8`;
  return route.fulfill({ body: read(file) + addition, contentType, headers: { 'Access-Control-Allow-Origin': '*' } });
}

/**
 * Starts a server with one comment, and opens its page.
 * @param {import('node:test').TestContext} context
 * @param {(route: Route) => unknown} cdn Gets every request for another site.
 * @param {import('playwright-core').BrowserContextOptions} [options]
 */
async function open(context, cdn, options) {
  const cwd = mkdtempSync(path.join(tmpdir(), 'comments-'));
  const server = spawn(PROGRAM, { cwd, env: { APP_PORT: '0' }, stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(server, 'exit');
  const stop = () => (server.kill('SIGKILL'), exited);
  context.after(() => stop().finally(() => rmSync(cwd, { recursive: true })));
  const started = once(createInterface(server.stdout), 'line');
  const origin = `${(await Promise.race([started, exited]))[0]}`.replace('listening on ', '');

  const page = await browser.newPage(options);
  const errors = /** @type {Error[]} */ ([]);
  context.after(() => page.close());
  page.on('pageerror', (error) => errors.push(error));
  await page.request.post(`${origin}/comments`, { data: { content: COMMENT } });
  await page.route((url) => url.origin !== origin, cdn);
  await page.goto(origin, { waitUntil: 'commit' });
  return { page, origin, errors, stop };
}

/** @type {(page: Page, selector: string, text: string) => Promise<void>} */
const shows = (page, selector, text) => page.locator(selector).filter({ hasText: text }).waitFor();

/** @type {(page: Page, expected: string) => Promise<void>} */
async function runInTheForm(page, expected) {
  await page.getByRole('button', { name: 'Run' }).click();
  await shows(page, '#reply', expected);
}

test('with its scripts, GraphiQL runs the first query as it stands and knows the schema', async (context) => {
  const { page, errors } = await open(context, (route) => fromNodeModules(route));
  await shows(page, '.graphiql-query-editor', 'createdAt');
  await page.locator('.graphiql-execute-button').click();
  await shows(page, '.result-window', COMMENT);

  await page.getByRole('button', { name: 'Headers' }).click();
  await page.locator('.graphiql-editor-tool .CodeMirror:visible').click();
  await page.keyboard.insertText('{"X-Tide": "high"}');
  const sent = page.waitForRequest((request) => request.headers()['x-tide'] === 'high');
  await page.locator('.graphiql-execute-button').click();
  await sent;

  await page.getByRole('button', { name: 'Show Documentation Explorer' }).click();
  await shows(page, '.graphiql-doc-explorer', 'Mutation');
  await page.getByRole('button', { name: 'Show GraphiQL Explorer' }).click();
  await shows(page, '.graphiql-explorer-root', 'cursor');
  assert(await page.locator('#plain').isHidden());
  assert.deepEqual(errors, []);
});

test('with no internet, it says why and what to do, and the form works', async (context) => {
  const phone = { viewport: { width: 360, height: 640 } };
  const { page, errors, stop } = await open(context, (route) => route.abort('internetdisconnected'), phone);
  await shows(page, '#status', 'Check your internet connection, and reload');
  await runInTheForm(page, COMMENT);
  assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 360);
  await page.getByLabel('GraphQL query').fill('mutation { addComment(content: "offline") { id } }');
  await runInTheForm(page, '"id": "2"');
  await page.getByLabel('GraphQL query').fill('{ author }');
  await runInTheForm(page, 'Unknown field');
  await stop();
  await runInTheForm(page, 'see that the server is running');
  assert.deepEqual(errors, []);
});

test('with a CDN that hangs, it says so, and a late GraphiQL does not replace what was typed', async (context) => {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(undefined)));
  const { page } = await open(context, (route) => released.then(() => fromNodeModules(route)));
  await page.getByLabel('GraphQL query').fill('{ comment { content } }');
  await runInTheForm(page, COMMENT);
  await shows(page, '#status', 'check your internet connection');
  release();
  await shows(page, '#status', 'GraphiQL has arrived');
  assert.equal(await page.getByLabel('GraphQL query').inputValue(), '{ comment { content } }');
  await page.reload();
  await shows(page, '.graphiql-query-editor', 'comment');
});

test('each file from the CDN is refused if it has changed', async (context) => {
  const files = new Set(/** @type {string[]} */ ([]));
  let changed = '';
  const { page } = await open(context, (route) => {
    const url = route.request().url();
    files.add(url);
    return fromNodeModules(route, url === changed ? '\n;window.hasRun = true' : '');
  });
  await shows(page, '.graphiql-query-editor', 'comment');
  assert.equal(files.size, 6);
  for (changed of files) {
    await page.reload();
    await shows(page, '#status', 'integrity check');
    assert.equal(await page.evaluate('window.hasRun'), undefined, changed);
  }
  await runInTheForm(page, COMMENT);
});

test('with JavaScript off, it gives a request that works', async (context) => {
  const { page, origin } = await open(context, (route) => route.abort(), { javaScriptEnabled: false });
  await shows(page, '#status', 'needs JavaScript');
  const [, data] = (await page.getByText('curl').innerText()).split("'");
  const reply = await page.request.post(`${origin}/graphql`, { data });
  assert.equal((await reply.json()).data.comment[0].content, COMMENT);
});
